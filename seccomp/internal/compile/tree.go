//go:build libseccomp

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/seccomp/internal/policy"
)

const binaryTree = 2 // SCMP_FLTATR_CTL_OPTIMIZE

// tree has libseccomp compile the refusals. It allows every other call, so it
// is sound only behind the gate.
func tree(arch architecture, calls map[string][]policy.Refusal) ([]unix.SockFilter, error) {
	filter, err := libseccomp.NewFilter(libseccomp.ActAllow)
	if err != nil {
		return nil, err
	}
	defer filter.Release()
	err = errors.Join(
		filter.RemoveArch(libseccomp.ArchNative),
		filter.AddArch(arch.scmp),
		filter.SetBadArchAction(libseccomp.ActKillProcess),
		filter.SetOptimize(binaryTree),
	)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		for _, refusal := range calls[name] {
			if err := refuse(filter, name, refusal); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return export(filter)
}

func refuse(filter *libseccomp.ScmpFilter, name string, refusal policy.Refusal) error {
	call, err := libseccomp.GetSyscallFromName(name)
	if err != nil {
		return err
	}
	action := libseccomp.ActErrno.SetReturnCode(int16(refusal.Errno))
	for _, conditions := range combinations(refusal.When) {
		if err := filter.AddRuleConditional(call, action, conditions); err != nil {
			return err
		}
	}
	return nil
}

// combinations returns one list of conditions for each way that all the tests
// can hold: a libseccomp rule compares an argument only once.
func combinations(tests []policy.Test) [][]libseccomp.ScmpCondition {
	if len(tests) == 0 {
		return [][]libseccomp.ScmpCondition{nil}
	}
	var all [][]libseccomp.ScmpCondition
	for _, first := range alternatives(tests[0]) {
		for _, rest := range combinations(tests[1:]) {
			all = append(all, append([]libseccomp.ScmpCondition{first}, rest...))
		}
	}
	return all
}

func alternatives(test policy.Test) []libseccomp.ScmpCondition {
	var conditions []libseccomp.ScmpCondition
	add := func(op libseccomp.ScmpCompareOp, a, b uint64) {
		conditions = append(conditions, libseccomp.ScmpCondition{Argument: test.Arg, Op: op, Operand1: a, Operand2: b})
	}
	switch test.Op {
	case policy.Is:
		for _, value := range test.Values {
			add(libseccomp.CompareMaskedEqual, math.MaxUint32, value)
		}
	case policy.IsNot:
		highest := slices.Max(test.Values)
		add(libseccomp.CompareGreater, highest, 0)
		for value := range highest {
			if !slices.Contains(test.Values, value) {
				add(libseccomp.CompareEqual, value, 0)
			}
		}
	case policy.HasAny:
		for bit := uint64(1); bit != 0; bit <<= 1 {
			if test.Values[0]&bit != 0 {
				add(libseccomp.CompareMaskedEqual, bit, bit)
			}
		}
	}
	return conditions
}

// export goes through a file because libseccomp 2.5 cannot export to memory.
func export(filter *libseccomp.ScmpFilter) ([]unix.SockFilter, error) {
	file, err := os.CreateTemp("", "bpf")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := filter.ExportBPF(file); err != nil {
		return nil, err
	}
	raw, err := os.ReadFile(file.Name())
	if err != nil {
		return nil, err
	}
	program := make([]unix.SockFilter, len(raw)/unix.SizeofSockFilter)
	_, err = binary.Decode(raw, binary.LittleEndian, program)
	return program, err
}
