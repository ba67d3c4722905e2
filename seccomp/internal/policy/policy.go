// Package policy says, as data, which system calls a session may make. Only
// the compiler and the tests link it.
package policy

import (
	"strings"

	"golang.org/x/sys/unix"
)

// A Refusal fails the named calls with Errno when all of its tests hold.
type Refusal struct {
	Calls        string
	Errno        unix.Errno
	When         []Test
	UnlessNested bool
}

// A Test looks at one argument of a call.
type Test struct {
	Arg    uint
	Op     Op
	Values []uint64
}

// An Op is a way to compare an argument. The kernel ignores the upper half of
// an int argument, so each Op errs towards refusing when that half is set.
type Op int

// The comparisons.
const (
	Is     Op = iota // the low 32 bits are one of the values
	IsNot            // all 64 bits are none of the values, which must be small
	HasAny           // a bit of the single value is set
)

func is(arg uint, values ...uint64) Test    { return Test{arg, Is, values} }
func isNot(arg uint, values ...uint64) Test { return Test{arg, IsNot, values} }
func hasAny(arg uint, bits uint64) Test     { return Test{arg, HasAny, []uint64{bits}} }

// Calls returns every call in the table, with the refusals that apply to it.
func Calls(nested bool) map[string][]Refusal {
	calls := map[string][]Refusal{}
	for name := range strings.FieldsSeq(strings.Join(allowed, " ")) {
		calls[name] = nil
	}
	for _, r := range refusals {
		if nested && r.UnlessNested {
			continue
		}
		for name := range strings.FieldsSeq(r.Calls) {
			calls[name] = append(calls[name], r)
		}
	}
	return calls
}
