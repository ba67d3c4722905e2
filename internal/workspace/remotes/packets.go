package remotes

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
)

// This file has git's packets: four hex digits for the length, which counts them too, and the data.

const (
	maxPacket = 65520
	flush     = "0000"
)

// The bands, which the first byte of a packet's data names where several streams share one.
const dataBand, progressBand, errorBand = 1, 2, 3

var errMalformed = errors.New("this is not git's protocol")

// readPacket returns nil for a flush, and reads no byte beyond the packet.
func readPacket(r io.Reader) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size, err := strconv.ParseUint(string(header[:]), 16, 16)
	if err != nil || size > maxPacket || size != 0 && size < 4 {
		return nil, errMalformed
	}
	if size == 0 {
		return nil, nil
	}
	data := make([]byte, size-4)
	if _, err = io.ReadFull(r, data); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return data, err
}

// eachPacket reads up to a flush.
func eachPacket(r io.Reader, visit func(data []byte) error) error {
	for {
		data, err := readPacket(r)
		if err != nil || data == nil {
			return err
		}
		if err := visit(data); err != nil {
			return err
		}
	}
}

func packet(data string) string { return fmt.Sprintf("%04x%s", len(data)+4, data) }

// A band writes packets with its number. Bands that share a writer share the lock.
type band struct {
	mu     *sync.Mutex
	out    io.Writer
	number byte
}

func newBand(out io.Writer, number byte) band { return band{new(sync.Mutex), out, number} }

func (b band) other(number byte) band { return band{b.mu, b.out, number} }

func (b band) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for part := range slices.Chunk(data, maxPacket-5) {
		if _, err := b.out.Write(append(fmt.Appendf(make([]byte, 0, len(part)+5), "%04x%c", len(part)+5, b.number), part...)); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
