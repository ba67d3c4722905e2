package sandbox

import (
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
	"opencode-pty-supervisor/seccomp"
)

// This file has the steps that the scripts of PID 1, a launcher and a command share.

// confine leaves a process with only the given capabilities, no way to gain any, and a
// seccomp filter. It also makes the process one that no command can trace.
func confine(s *bare.Script, name string, capabilities uint32, filter []unix.SockFilter) {
	s.Call(unix.SYS_PRCTL, unix.PR_SET_NAME, s.String(name))
	s.Call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	for capability := range uintptr(64) {
		s.Call(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability).Tolerate = unix.EINVAL // the kernel has fewer
	}
	keepCapabilities(s, capabilities)
	s.Call(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	loadFilter(s, filter, 0)
}

func loadFilter(s *bare.Script, filter []unix.SockFilter, flags uintptr) {
	program := struct{ length, instructions uintptr }{uintptr(len(filter)), bare.Data(s, filter...)} // struct sock_fprog
	// Without SPEC_ALLOW, kernels before 5.16 slow a filtered process down with Spectre mitigations.
	s.Call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, bare.Data(s, program))
}

// keepCapabilities drops all but those in the mask.
func keepCapabilities(s *bare.Script, mask uint32) {
	header := bare.Data(s, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3})
	s.Call(unix.SYS_CAPSET, header, bare.Data(s, unix.CapUserData{Effective: mask, Permitted: mask}, unix.CapUserData{}))
}

const sigsetSize = 8

func setSignalMask(s *bare.Script, blocked uint64) {
	s.Call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, bare.Data(s, blocked), 0, sigsetSize)
}

// resetSignals gives every signal its default action, also one that was inherited as ignored.
func resetSignals(s *bare.Script) {
	defaultAction := bare.Data(s, [4]uint64{}) // struct sigaction
	for signal := uintptr(1); signal <= 64; signal++ {
		s.Call(unix.SYS_RT_SIGACTION, signal, defaultAction, 0, sigsetSize).Tolerate = unix.EINVAL // SIGKILL and SIGSTOP
	}
}

// initProtections refuse the calls that would change PID 1, with the argument that names
// the process. A limit on its CPU time could otherwise end it, and all its sessions with it.
var initProtections = []struct {
	call, pidArg uint32
	// unlessZero, if set, is an argument that is zero when the call only reads.
	unlessZero uint32
}{
	{call: unix.SYS_PRLIMIT64, pidArg: 0, unlessZero: 2},
	{call: unix.SYS_SCHED_SETAFFINITY, pidArg: 0},
	{call: unix.SYS_SCHED_SETATTR, pidArg: 0},
	{call: unix.SYS_SCHED_SETPARAM, pidArg: 0},
	{call: unix.SYS_SCHED_SETSCHEDULER, pidArg: 0},
	{call: unix.SYS_SETPRIORITY, pidArg: 1},
	{call: unix.SYS_IOPRIO_SET, pidArg: 1},
}

// launcherFilter returns the filter that a launcher loads ahead of the request, and that
// its command inherits: the profile's, after two additions. One protects PID 1. The other
// allows clone3 to a caller that knows the pass, which a command cannot learn.
func launcherFilter(profile seccomp.Profile, pass bare.Pass) []unix.SockFilter {
	const refuse = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	filter := rule(unix.SECCOMP_RET_ALLOW, isCall(unix.SYS_CLONE3), isArch(),
		lowHalf(2, uint32(pass[0])), highHalf(2, uint32(pass[0]>>32)), lowHalf(3, uint32(pass[1])), highHalf(3, uint32(pass[1]>>32)))
	for _, p := range initProtections {
		if p.unlessZero != 0 {
			filter = append(filter, rule(unix.SECCOMP_RET_ALLOW, isCall(p.call), isArch(), lowHalf(p.unlessZero, 0), highHalf(p.unlessZero, 0))...)
		}
		filter = append(filter, rule(refuse, isCall(p.call), isArch(), lowHalf(p.pidArg, 1))...)
	}
	return slices.Concat(filter, profile.Program())
}

// A condition compares a 32-bit word of struct seccomp_data with a value.
type condition struct {
	offset     uint32
	comparison uint16
	value      uint32
}

func isCall(number uint32) condition       { return condition{0, unix.BPF_JEQ, number} }
func lowHalf(arg, value uint32) condition  { return condition{16 + 8*arg, unix.BPF_JEQ, value} }
func highHalf(arg, value uint32) condition { return condition{20 + 8*arg, unix.BPF_JEQ, value} }
func hasBit(arg, bit uint32) condition     { return condition{16 + 8*arg, unix.BPF_JSET, bit} }

func isArch() condition {
	if runtime.GOARCH == "arm64" {
		return condition{4, unix.BPF_JEQ, unix.AUDIT_ARCH_AARCH64}
	}
	return condition{4, unix.BPF_JEQ, unix.AUDIT_ARCH_X86_64}
}

// rule returns the action if all the conditions hold, and otherwise goes on to what follows it.
func rule(action uint32, conditions ...condition) (instructions []unix.SockFilter) {
	for i, c := range conditions {
		instructions = append(instructions,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: c.offset},
			unix.SockFilter{Code: unix.BPF_JMP | c.comparison | unix.BPF_K, K: c.value, Jf: uint8(2*(len(conditions)-i) - 1)},
		)
	}
	return append(instructions, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
}
