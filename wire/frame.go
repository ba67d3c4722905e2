// Package wire implements version 1 of the supervisor's protocol: frames on a
// Unix stream socket, the descriptors that travel with them, and the messages
// whose bytes are fixed. docs/protocol.md is the specification.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

// Sizes, in bytes.
const (
	// MaxData is the largest payload of an Input or Output frame.
	MaxData = 32768

	headerSize = 12
	maxPayload = 65536 - headerSize
	maxText    = 4096
	maxMessage = 16 << 20
)

const (
	magic   = "OPTY"
	version = 1

	// flagMore says that the payload continues in the next frame.
	flagMore = 1
)

// ErrMalformed is wrapped by every error about bytes that break the protocol.
var ErrMalformed = errors.New("protocol error")

// A Type says what a frame's payload means.
type Type uint8

// The frame types.
const (
	TypeStart Type = iota + 1
	TypeInput
	TypeOutput
	TypeExit
	TypeError
	TypeRequest
	TypeReply
	TypeResize
	TypeSignal
	TypeStopped
)

var types = [...]struct {
	name  string
	limit int // above maxPayload, the message may span frames
}{
	TypeStart:   {"Start", maxPayload},
	TypeInput:   {"Input", MaxData},
	TypeOutput:  {"Output", MaxData},
	TypeExit:    {"Exit", maxText},
	TypeError:   {"Error", maxText},
	TypeRequest: {"Request", maxMessage},
	TypeReply:   {"Reply", maxMessage},
	TypeResize:  {"Resize", 4},
	TypeSignal:  {"Signal", 1},
	TypeStopped: {"Stopped", 1},
}

func (t Type) known() bool { return t >= TypeStart && int(t) < len(types) }

func (t Type) String() string {
	if !t.known() {
		return fmt.Sprintf("type %d", uint8(t))
	}
	return types[t].name
}

// A Frame is one message, joined again if it travelled in parts.
type Frame struct {
	Type    Type
	Payload []byte
	// Files are the descriptors that came with the frame, all close-on-exec.
	Files []*os.File
}

// CloseFiles closes the descriptors that came with the frame.
func (f Frame) CloseFiles() {
	for _, file := range f.Files {
		_ = file.Close()
	}
}

type header struct {
	typ    Type
	more   bool
	length int
}

func (h header) append(b []byte) []byte {
	var flags uint16
	if h.more {
		flags = flagMore
	}
	b = append(append(b, magic...), version, byte(h.typ))
	b = binary.BigEndian.AppendUint16(b, flags)
	return binary.BigEndian.AppendUint32(b, uint32(h.length))
}

func parseHeader(b *[headerSize]byte) (header, error) {
	typ, flags, length := Type(b[5]), binary.BigEndian.Uint16(b[6:]), binary.BigEndian.Uint32(b[8:])
	switch {
	case string(b[:4]) != magic:
		return header{}, malformed("a frame must begin with %q", magic)
	case b[4] != version:
		return header{}, malformed("unsupported version %d; this side speaks version %d", b[4], version)
	case !typ.known():
		return header{}, malformed("unknown frame %v", typ)
	case flags > flagMore, flags == flagMore && types[typ].limit <= maxPayload:
		return header{}, malformed("unknown flags %#x on %v", flags, typ)
	case length > uint32(min(types[typ].limit, maxPayload)):
		return header{}, malformed("%v of %d bytes is over the limit of %d", typ, length, min(types[typ].limit, maxPayload))
	}
	return header{typ, flags == flagMore, int(length)}, nil
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}
