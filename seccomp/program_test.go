package seccomp

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/seccomp/internal/policy"
)

var programs = []struct {
	name, goarch string
	audit        uint32
	nested       bool
	code         []unix.SockFilter
}{
	{"amd64/default", "amd64", unix.AUDIT_ARCH_X86_64, false, amd64Default},
	{"amd64/nested", "amd64", unix.AUDIT_ARCH_X86_64, true, amd64Nested},
	{"arm64/default", "arm64", unix.AUDIT_ARCH_AARCH64, false, arm64Default},
	{"arm64/nested", "arm64", unix.AUDIT_ARCH_AARCH64, true, arm64Nested},
}

const enosys = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

func TestProgramsMatchTheTable(t *testing.T) {
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			run, names, calls := interpreter(t, p.code), namesOf(t, p.goarch), policy.Calls(p.nested)
			for number := range uint32(1024) {
				refusals, listed := calls[names[number]]
				for _, args := range edgeCases(refusals) {
					want := enosys
					if listed {
						want = verdict(refusals, args)
					}
					if got := run(p.audit, number, args); got != want {
						t.Fatalf("%d %s%#x: got %#x, want %#x", number, names[number], args, got, want)
					}
				}
			}
		})
	}
}

func TestForeignCallsNeverReachTheKernel(t *testing.T) {
	const x32 = 1 << 30
	audits := []uint32{0, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM, unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_AARCH64}
	for _, p := range programs {
		run := interpreter(t, p.code)
		for number := range uint32(1024) {
			for _, audit := range audits {
				if got := run(audit, number, arguments{}); audit != p.audit && got != unix.SECCOMP_RET_KILL_PROCESS {
					t.Fatalf("%s: call %d of architecture %#x: got %#x", p.name, number, audit, got)
				}
			}
			for _, high := range []uint32{x32 | number, 1<<31 | number, math.MaxUint32 - 1 - number} {
				if got := run(p.audit, high, arguments{}); got != enosys {
					t.Fatalf("%s: call %#x: got %#x", p.name, high, got)
				}
			}
		}
	}
}

func TestATracerCanCancelACall(t *testing.T) {
	for _, p := range programs {
		if got := interpreter(t, p.code)(p.audit, math.MaxUint32, arguments{}); got != unix.SECCOMP_RET_ALLOW {
			t.Errorf("%s: got %#x", p.name, got)
		}
	}
}

func TestTheTableHasNoMisspeltName(t *testing.T) {
	unknown := policy.Calls(false)
	for _, name := range namesOf(t, "amd64") { // arm64 has no call of its own
		delete(unknown, name)
	}
	for name := range unknown {
		t.Errorf("no system call is named %q", name)
	}
}

type arguments [6]uint64

func verdict(refusals []policy.Refusal, args arguments) uint32 {
	fails := func(test policy.Test) bool {
		switch arg := args[test.Arg]; test.Op {
		case policy.Is:
			return !slices.Contains(test.Values, arg&math.MaxUint32)
		case policy.IsNot:
			return slices.Contains(test.Values, arg)
		default:
			return arg&test.Values[0] == 0
		}
	}
	for _, r := range refusals {
		if !slices.ContainsFunc(r.When, fails) {
			return unix.SECCOMP_RET_ERRNO | uint32(r.Errno)
		}
	}
	return unix.SECCOMP_RET_ALLOW
}

// edgeCases crosses the telling values of every argument that a refusal tests.
func edgeCases(refusals []policy.Refusal) []arguments {
	values := map[uint][]uint64{}
	for _, r := range refusals {
		for _, test := range r.When {
			for _, v := range test.Values {
				values[test.Arg] = append(values[test.Arg], v, v-1, v+1, ^v, v<<32, v|1<<32, v|math.MaxUint32<<32)
			}
		}
	}
	cases := []arguments{{}, {math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}}
	for arg, telling := range values {
		for n := range uint64(64) {
			telling = append(telling, n, 1<<n)
		}
		for _, args := range slices.Clone(cases) {
			for _, args[arg] = range telling {
				cases = append(cases, args)
			}
		}
	}
	return cases
}

func interpreter(t *testing.T, code []unix.SockFilter) func(audit, number uint32, args arguments) uint32 {
	t.Helper()
	var instructions []bpf.Instruction
	for _, in := range code {
		instructions = append(instructions, bpf.RawInstruction{Op: in.Code, Jt: in.Jt, Jf: in.Jf, K: in.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return func(audit, number uint32, args arguments) uint32 {
		// The words are in the order of a little-endian seccomp_data, but the
		// VM reads each of them in network order.
		words := []uint32{number, audit, 0, 0}
		for _, arg := range args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		data, _ := binary.Append(nil, binary.BigEndian, words)
		result, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(result)
	}
}

func namesOf(t *testing.T, goarch string) map[uint32]string {
	t.Helper()
	names, err := policy.Names(goarch)
	if err != nil {
		t.Fatal(err)
	}
	return names
}
