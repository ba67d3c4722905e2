// Package bare starts processes that run without the Go runtime. Such a process is one
// thread and a few pages, and is ready in a fraction of a millisecond. Unlike a Go
// program it can join a user namespace, and it never needs a thread that a task limit
// could refuse.
//
// What a bare process does is data: a Script of system calls, which ordinary Go code
// prepares. The little code that runs inside it is all in process.go.
package bare

import (
	"syscall"
	"unsafe"
)

// MaxScript bounds an encoded script. It is more than execve takes.
const MaxScript = 8 << 20

// AnyError is the Tolerate of a call that may return anything.
const AnyError = ^syscall.Errno(0)

// A Call is one system call. The script ends at the first call that fails.
type Call struct {
	Number uintptr
	Args   [6]uintptr
	// Tolerate is an error that does not count as a failure.
	Tolerate syscall.Errno
	// Keep stores the result as the report's Value.
	Keep bool
}

// A Part is one of a script's lists of calls.
type Part int

// The parts. A process runs Before, reports how that went, and runs After. In a
// launcher's request, the command's new process runs Command between those two.
const (
	Before Part = iota
	Command
	After
)

// A header begins an encoded script. The data and the calls follow, and offsets count
// from the header.
type header struct {
	size  uintptr
	parts [After + 1]span
}

type span struct{ from, to uintptr }

// An Address is where a bare process has its memory.
type Address uintptr

// A Script is system calls, and the data that their arguments point to.
type Script struct {
	memory Address
	data   []byte
	parts  [After + 1][]Call
	part   Part
}

// NewScript returns an empty script for a process that has its memory there.
func NewScript(memory Address) *Script {
	return &Script{memory: memory, data: make([]byte, unsafe.Sizeof(header{}), 8<<10)}
}

// Begin makes Call add to another part. A new script adds to Before.
func (s *Script) Begin(part Part) { s.part = part }

// Call adds a system call. The result is valid until the next one is added.
func (s *Script) Call(number uintptr, args ...uintptr) *Call {
	call := Call{Number: number}
	copy(call.Args[:], args)
	s.parts[s.part] = append(s.parts[s.part], call)
	return &s.parts[s.part][len(s.parts[s.part])-1]
}

// Data copies values into the script, and returns the address at which the process
// finds them. They must hold no Go pointers.
func Data[T any](s *Script, values ...T) uintptr {
	const alignment = 8
	s.data = append(s.data, make([]byte, -len(s.data)&(alignment-1))...)
	at := s.end()
	s.data = append(s.data, bytesOf(values)...)
	return at
}

// String returns the address of a copy of text that ends with a NUL.
func (s *Script) String(text string) uintptr {
	at := s.end()
	s.data = append(append(s.data, text...), 0)
	return at
}

// Strings returns the address of an array of strings, as execve takes them.
func (s *Script) Strings(texts []string) uintptr {
	addresses := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		addresses[i] = s.String(text)
	}
	return Data(s, addresses...)
}

// Kept returns the address of the int32 that a call with Keep has stored.
func (s *Script) Kept() uintptr {
	return uintptr(s.memory) + unsafe.Offsetof(memory{}.report) + unsafe.Offsetof(Report{}.Value)
}

func (s *Script) end() uintptr {
	return uintptr(s.memory) + unsafe.Offsetof(memory{}.script) + uintptr(len(s.data))
}

// Encode finishes the script. It fails with E2BIG for one over MaxScript.
func (s *Script) Encode() ([]byte, error) {
	var h header
	for part, calls := range s.parts {
		Data(s, calls...)
		h.size = uintptr(len(s.data))
		h.parts[part] = span{h.size - uintptr(len(bytesOf(calls))), h.size}
	}
	if h.size > MaxScript {
		return nil, syscall.E2BIG
	}
	copy(s.data, bytesOf([]header{h}))
	return s.data, nil
}

func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}
