//go:build libseccomp

package main

import (
	"math/bits"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	opLoad = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	opAnd  = unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
	opJeq  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	opJset = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
	opJump = unix.BPF_JMP | unix.BPF_JA
)

// shrink rewrites libseccomp's masked comparisons, which are a third of its
// output. The tests run the result against the table, bit by bit.
func shrink(code []unix.SockFilter) []unix.SockFilter {
	for i := 0; i+3 < len(code); i++ {
		load, a, b, c := code[i], code[i+1], code[i+2], code[i+3]
		if load.Code != opLoad || isTarget(code, i+1) || isTarget(code, i+2) {
			continue
		}
		masked := a.Code == opAnd && b.Code == opJeq && a.K == b.K
		switch {
		case masked && a.K == 0 && b.Jt == 0 && c.Code == opLoad:
			// x&0 == 0, on the half of an argument that does not matter.
			return shrink(remove(code, i, 3))
		case masked && bits.OnesCount32(a.K) == 1:
			// x&bit == bit.
			code[i+2].Code = opJset
			return shrink(remove(code, i+1, 1))
		case a.Code == opJset && a.Jf == 0 && b == load && c.Code == opJset && int(a.Jt) == int(c.Jt)+2 && !isTarget(code, i+3):
			// Two tests of one word that lead to the same place.
			code[i+3].K |= a.K
			return shrink(remove(code, i, 2))
		}
	}
	return code
}

// isTarget reports whether instruction i can be reached other than from the one before.
func isTarget(code []unix.SockFilter, i int) bool {
	for from, in := range code[:i-1] {
		distance := i - from - 1
		if int(in.Jt) == distance || int(in.Jf) == distance || in.Code == opJump && int(in.K) == distance {
			return true
		}
	}
	return false
}

// remove takes out n instructions from start on, and shortens the jumps over them.
func remove(code []unix.SockFilter, start, n int) []unix.SockFilter {
	for from := range start {
		in, distance := &code[from], start-from-1
		if int(in.Jt) > distance {
			in.Jt -= uint8(n)
		}
		if int(in.Jf) > distance {
			in.Jf -= uint8(n)
		}
		if in.Code == opJump && int(in.K) > distance {
			in.K -= uint32(n)
		}
	}
	return slices.Delete(code, start, start+n)
}
