package bare

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A launcher's descriptors. Its script must arrange them so, and close all others.
// Those that come with the request then get the numbers from FirstReceivedFD on.
const (
	ControlFD = iota
	CgroupFD
	TerminalFD
	SignalFD
	FirstReceivedFD
)

// MaxReceived bounds the descriptors that come with a request.
const MaxReceived = 128

// A Pass is two random words. A launcher gives them to clone3 as a third and a fourth
// argument, so that its seccomp filter can refuse that call to everyone else.
type Pass [2]uint64

// A Forker starts bare processes, one at a time. Each gets a copy of the forker's memory.
type Forker struct{ m *memory }

// NewForker maps that memory, of which only the pages in use cost anything.
func NewForker() (*Forker, error) {
	mapping, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(memory{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("map memory: %w", err)
	}
	_ = unix.Madvise(mapping, unix.MADV_NOHUGEPAGE) // fails on a kernel that has none
	return &Forker{(*memory)(unsafe.Pointer(&mapping[0]))}, nil
}

// Address returns where the processes have their memory.
func (f *Forker) Address() Address { return Address(unsafe.Pointer(f.m)) }

// NewScript returns a script that begins by giving up the copy of the Go program's
// memory. The pages of the arguments stay, for ps.
func (f *Forker) NewScript() *Script {
	s := NewScript(f.Address())
	for _, r := range f.goMemory(0) {
		s.Call(unix.SYS_MADVISE, r.from, r.to-r.from, unix.MADV_DONTNEED).Tolerate = AnyError
	}
	return s
}

// goMemory returns the addresses from there on that a bare process has no use for. They
// have holes, which madvise reports after it has done the rest.
func (f *Forker) goMemory(from uintptr) [2]span {
	start, page := uintptr(f.Address()), uintptr(os.Getpagesize())
	end, arguments := (start+unsafe.Sizeof(*f.m)+page-1)&^(page-1), uintptr(unsafe.Pointer(unsafe.StringData(os.Args[0])))&^(page-1)
	return [2]span{{min(from, start), start}, {end, max(end, arguments)}}
}

// spareHeap keeps Go's heap out of the next fork. Sharing it would cost both processes
// a page fault for each page that they touch afterwards. The kernel stops at the first
// mapping of a file, so this begins above the program, and the script gives up the rest.
func (f *Forker) spareHeap() {
	const aboveProgram = 1 << 32
	for _, r := range f.goMemory(aboveProgram) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, r.from, r.to-r.from, unix.MADV_WIPEONFORK)
	}
}

// Start starts a process that shares our descriptors, in new namespaces of those kinds.
// It returns a pidfd and the kept value, once the script's Before has run.
func (f *Forker) Start(namespaces uint64, script *Script) (pidfd, value int, err error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return -1, 0, err
	}
	reports := os.NewFile(uintptr(pipe[0]), "reports")
	defer reports.Close()
	defer unix.Close(pipe[1])
	f.m.reportFD, f.m.isLauncher = uintptr(pipe[1]), false
	if pidfd, err = f.fork(namespaces|unix.CLONE_FILES, script); err != nil {
		return -1, 0, err
	}
	ready := []unix.PollFd{{Fd: int32(pipe[0]), Events: unix.POLLIN}, {Fd: int32(pidfd), Events: unix.POLLIN}}
	for n := 0; n <= 0; {
		n, _ = unix.Poll(ready, -1)
	}
	var report Report
	if _, _ = unix.Poll(ready[:1], 0); ready[0].Revents == 0 {
		err = errors.New("the process was killed")
	} else if report, err = ReadReport(reports); err == nil {
		err = report.Err()
	}
	if err != nil {
		_ = unix.Close(pidfd)
		return -1, 0, err
	}
	return pidfd, int(report.Value), nil
}

// StartLauncher starts a launcher in new namespaces of those kinds, and returns a pidfd.
// After its script, a launcher waits on ControlFD for a request, which is another script.
// Its command is born in a cgroup namespace of its own, and with intoCgroup in the cgroup
// at CgroupFD. The launcher exits when ControlFD is closed at the other end.
func (f *Forker) StartLauncher(namespaces uint64, script *Script, intoCgroup bool, pass Pass) (pidfd int, err error) {
	m := f.m
	m.reportFD, m.isLauncher, m.pass = ControlFD, true, pass
	// Until it executes, the command shares the launcher's memory, and the launcher waits.
	m.spawn = newCloneArgs(unix.CLONE_VM|unix.CLONE_VFORK|unix.CLONE_NEWCGROUP, &m.commandStack)
	if intoCgroup {
		m.spawn.flags |= unix.CLONE_INTO_CGROUP
		m.spawn.cgroup = CgroupFD
	}
	m.buffer = iovec{uintptr(unsafe.Pointer(&m.script)), unsafe.Sizeof(m.script)}
	m.request = msghdr{iov: uintptr(unsafe.Pointer(&m.buffer)), iovCount: 1, control: uintptr(unsafe.Pointer(&m.control)), controlSize: unsafe.Sizeof(m.control)}
	m.events = [2]unix.PollFd{{Fd: ControlFD, Events: unix.POLLIN}, {Fd: SignalFD, Events: unix.POLLIN}}
	return f.fork(namespaces, script)
}

func (f *Forker) fork(flags uint64, script *Script) (pidfd int, err error) {
	encoded, err := script.Encode()
	if err != nil {
		return -1, err
	}
	m := f.m
	copy(m.script.bytes[:], encoded)
	f.spareHeap()
	// Without CLONE_CLEAR_SIGHAND, a signal would run the Go runtime's handler.
	m.fork = newCloneArgs(flags|unix.CLONE_PIDFD|unix.CLONE_CLEAR_SIGHAND, &m.stack)
	m.fork.pidfd = uint64(uintptr(unsafe.Pointer(&m.pidfd)))
	if pid := cloneProcess(&m.fork, unsafe.Sizeof(m.fork), m); pid < 0 {
		return -1, os.NewSyscallError("clone3", unix.Errno(-pid))
	}
	return int(m.pidfd), nil
}

func newCloneArgs(flags uint64, stack *stack) cloneArgs {
	return cloneArgs{
		flags:      flags,
		exitSignal: uint64(unix.SIGCHLD),
		stack:      uint64(uintptr(unsafe.Pointer(stack))),
		stackSize:  uint64(len(stack) - 128), // a callee may write a little above its frame
	}
}
