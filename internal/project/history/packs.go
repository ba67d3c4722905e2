package history

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

const (
	// chunkSize is part of the stored format. A file that grows shares all but its last chunk.
	chunkSize = 1 << 20
	// packSize bounds what has to be copied to free a chunk.
	packSize = 16 << 20
)

// A place says where a chunk is, as one block of S2. It is stored as three big-endian numbers.
type place struct{ pack, offset, length uint32 }

func readPlace(data []byte) place {
	return place{binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])}
}

func (p place) encode() []byte {
	data := binary.BigEndian.AppendUint32(make([]byte, 0, 16), p.pack)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(data, p.offset), p.length)
}

// packs is one transaction's access to content. Only find and add are for several goroutines.
type packs struct {
	*index

	mu sync.Mutex
	// fresh are the chunks that the index does not have yet.
	fresh  map[sum]place
	file   *os.File
	writer *bufio.Writer
	// grown has the committed length of each pack that has been added to.
	grown map[uint32]int64

	// reading is the pack that was read last.
	reading *os.File
}

func (p *packs) path(pack uint32) string { return fmt.Sprintf("%s/packs/%d", p.dir, pack) }

func (p *packs) find(s sum) (place, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if found, ok := p.fresh[s]; ok {
		return found, true
	}
	if data := p.get(chunksBucket, s[:]); data != nil {
		return readPlace(data), true
	}
	return place{}, false
}

// add appends a compressed chunk. It replaces any place that the index has for it.
func (p *packs) add(s sum, block []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.fresh[s]; known {
		return nil
	}
	if p.file == nil || p.Packs[p.LastPack] >= packSize {
		if err := p.startWriting(); err != nil {
			return err
		}
	}
	p.fresh[s] = place{p.LastPack, uint32(p.Packs[p.LastPack]), uint32(len(block))}
	p.Packs[p.LastPack] += int64(len(block))
	_, err := p.writer.Write(block)
	return err
}

// startWriting cuts off what a killed supervisor has left at the pack's end.
func (p *packs) startWriting() (err error) {
	if err := p.stopWriting(); err != nil {
		return err
	}
	if p.Packs[p.LastPack] >= packSize {
		p.LastPack++
	}
	if p.fresh == nil {
		p.fresh, p.grown = map[sum]place{}, map[uint32]int64{}
	}
	if p.file, err = os.OpenFile(p.path(p.LastPack), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	if _, known := p.grown[p.LastPack]; !known {
		p.grown[p.LastPack] = p.Packs[p.LastPack]
	}
	p.writer = bufio.NewWriterSize(p.file, 64<<10)
	if info, err := p.file.Stat(); err != nil || info.Size() == p.Packs[p.LastPack] {
		return err
	}
	return p.file.Truncate(p.Packs[p.LastPack])
}

func (p *packs) stopWriting() error {
	if p.file == nil {
		return nil
	}
	defer func() { p.file = nil }()
	return cmp.Or(p.writer.Flush(), p.file.Close())
}

// finish writes out the fresh chunks, and enters them in the index.
func (p *packs) finish() error {
	if err := p.stopWriting(); err != nil {
		return err
	}
	for _, s := range slices.SortedFunc(maps.Keys(p.fresh), func(a, b sum) int { return bytes.Compare(a[:], b[:]) }) {
		p.put(chunksBucket, s[:], p.fresh[s].encode())
	}
	clear(p.fresh)
	return nil
}

// committed returns the paths of the packs that have grown, which now keep their length.
func (p *packs) committed() (paths []string) {
	for pack := range p.grown {
		paths = append(paths, p.path(pack))
	}
	clear(p.grown)
	return paths
}

// close gives back the space of what was not committed, which may be why the disk is full.
func (p *packs) close() {
	_, _ = p.file.Close(), p.reading.Close()
	for pack, length := range p.grown {
		_ = os.Truncate(p.path(pack), length)
	}
}

// block returns a chunk as it is stored.
func (p *packs) block(at place) (block []byte, err error) {
	if p.reading == nil || p.reading.Name() != p.path(at.pack) {
		_ = p.reading.Close()
		p.reading, err = os.Open(p.path(at.pack))
	}
	if block = make([]byte, at.length); err == nil {
		_, err = p.reading.ReadAt(block, int64(at.offset))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w (a pack is missing or cut short)", errDamaged)
	}
	return block, err
}

// copy writes a node's content, each chunk once its sum has been checked.
func (p *packs) copy(to io.Writer, n node) error {
	if n.isLink() {
		_, err := io.WriteString(to, n.content)
		return err
	}
	for s := range n.chunks() {
		found, _ := p.find(s)
		block, err := p.block(found)
		if err != nil {
			return err
		}
		var chunk []byte
		if size, err := s2.DecodedLen(block); err == nil && size <= chunkSize {
			chunk, _ = s2.Decode(nil, block)
		}
		if sha256.Sum256(chunk) != s {
			return fmt.Errorf("%w (saved content has a wrong checksum)", errDamaged)
		}
		if _, err := to.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (p *packs) read(n node) ([]byte, error) {
	var content bytes.Buffer
	err := p.copy(&content, n)
	return content.Bytes(), err
}
