package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"
)

const (
	maxCommand  = 4096
	maxArgs     = 128
	maxArg      = 16384
	maxRuntime  = 3600
	startPrefix = 8 + 8 + 4 + 2
)

// Start asks for a command on a terminal. One descriptor travels with it: the
// directory to run in.
type Start struct {
	// Device and Inode identify the directory, as fstat reports them.
	Device, Inode uint64
	// RuntimeSeconds limits the session's life; 0 means no limit.
	RuntimeSeconds uint32
	// Argv is the command and its arguments.
	Argv []string
}

// Validate reports the first of Start's limits that s breaks.
func (s Start) Validate() error {
	switch {
	case len(s.Argv) == 0 || s.Argv[0] == "":
		return errors.New("the command is empty")
	case len(s.Argv[0]) > maxCommand:
		return fmt.Errorf("the command is over the limit of %d bytes", maxCommand)
	case !utf8.ValidString(s.Argv[0]):
		return errors.New("the command is not valid UTF-8")
	case len(s.Argv)-1 > maxArgs:
		return fmt.Errorf("%d arguments are over the limit of %d", len(s.Argv)-1, maxArgs)
	case s.RuntimeSeconds > maxRuntime:
		return fmt.Errorf("the runtime is over the limit of %d seconds", maxRuntime)
	}
	size := startPrefix
	for i, arg := range s.Argv {
		if len(arg) > maxArg {
			return fmt.Errorf("argument %d is over the limit of %d bytes", i, maxArg)
		}
		if strings.Contains(arg, "\x00") {
			return fmt.Errorf("argument %d contains a NUL byte", i)
		}
		size += 4 + len(arg)
	}
	if size > maxPayload {
		return fmt.Errorf("the command and its arguments together are over the limit of %d bytes", maxPayload)
	}
	return nil
}

// MarshalBinary returns the payload of a Start frame.
func (s Start) MarshalBinary() ([]byte, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	b := binary.BigEndian.AppendUint64(nil, s.Device)
	b = binary.BigEndian.AppendUint64(b, s.Inode)
	b = binary.BigEndian.AppendUint32(b, s.RuntimeSeconds)
	b = binary.BigEndian.AppendUint16(b, uint16(len(s.Argv)))
	for _, arg := range s.Argv {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(arg))), arg...)
	}
	return b, nil
}

// UnmarshalBinary parses and validates the payload of a Start frame.
func (s *Start) UnmarshalBinary(b []byte) error {
	if len(b) < startPrefix {
		return malformed("Start is missing bytes")
	}
	*s = Start{
		Device:         binary.BigEndian.Uint64(b),
		Inode:          binary.BigEndian.Uint64(b[8:]),
		RuntimeSeconds: binary.BigEndian.Uint32(b[16:]),
	}
	count, b := binary.BigEndian.Uint16(b[20:]), b[startPrefix:]
	for range count {
		if len(b) < 4 || binary.BigEndian.Uint32(b) > uint32(len(b)-4) {
			return malformed("Start is missing bytes")
		}
		end := 4 + binary.BigEndian.Uint32(b)
		s.Argv, b = append(s.Argv, string(b[4:end])), b[end:]
	}
	if len(b) > 0 {
		return malformed("Start has %d trailing bytes", len(b))
	}
	return s.Validate()
}

// Directory returns the frame's one descriptor, which must be a directory.
func (f Frame) Directory() (*os.File, error) {
	dir, _, _, err := f.directory()
	return dir, err
}

func (f Frame) directory() (dir *os.File, device, inode uint64, err error) {
	if len(f.Files) != 1 {
		return nil, 0, 0, fmt.Errorf("%v needs exactly one directory descriptor, and came with %d", f.Type, len(f.Files))
	}
	info, err := f.Files[0].Stat()
	if err != nil {
		return nil, 0, 0, err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() {
		return nil, 0, 0, errors.New("the descriptor is not a directory")
	}
	return f.Files[0], stat.Dev, stat.Ino, nil
}

// ParseStart checks a Start frame and the directory that came with it.
func ParseStart(f Frame) (Start, *os.File, error) {
	var start Start
	if err := start.UnmarshalBinary(f.Payload); err != nil {
		return Start{}, nil, err
	}
	dir, device, inode, err := f.directory()
	if err != nil {
		return Start{}, nil, err
	}
	if device != start.Device || inode != start.Inode {
		return Start{}, nil, errors.New("the directory descriptor does not match the device and inode in Start")
	}
	return start, dir, nil
}
