//go:build libseccomp

package main

import (
	"errors"
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data.
const (
	numberOffset = 0
	archOffset   = 4
)

// gate returns code that answers ENOSYS to every number but the given ones, and
// so to all of x32. Other architectures fall through, for libseccomp to kill.
func gate(arch architecture, numbers []uint32) ([]unix.SockFilter, error) {
	edges := edges(numbers)
	refuse := 4 + len(edges)
	pass := refuse + 1
	if pass > math.MaxUint8 {
		return nil, errors.New("the allowed numbers are too scattered for a BPF jump to span the gate")
	}

	var code []unix.SockFilter
	load := func(offset uint32) {
		code = append(code, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
	}
	to := func(target int) uint8 { return uint8(target - len(code) - 1) }
	jump := func(op uint16, k uint32, ifTrue, ifFalse uint8) {
		code = append(code, unix.SockFilter{Code: unix.BPF_JMP | op | unix.BPF_K, K: k, Jt: ifTrue, Jf: ifFalse})
	}

	load(archOffset)
	jump(unix.BPF_JEQ, arch.audit, 0, to(pass))
	load(numberOffset)
	for i, edge := range edges {
		below := pass
		if i%2 == 1 {
			below = refuse
		}
		jump(unix.BPF_JGE, edge, 0, to(below))
	}
	// A tracer cancels a call by making it number -1. An errno from the filter
	// would overwrite the result that the tracer put in its place.
	jump(unix.BPF_JEQ, math.MaxUint32, to(pass), 0)
	return append(code, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}), nil
}

// edges returns where the answer changes, counting up from an allowed zero.
func edges(numbers []uint32) []uint32 {
	var edges []uint32
	for n := range slices.Max(numbers) + 2 {
		if inside := len(edges)%2 == 0; inside != slices.Contains(numbers, n) {
			edges = append(edges, n)
		}
	}
	return edges
}
