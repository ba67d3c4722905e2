package bare

// This is the code that runs in a bare process. The runtime knows nothing of that
// process, and its heap and globals are gone there. So this code must not allocate, grow
// its stack, use a global, write a pointer, or do anything that could panic.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// memory is all that a bare process touches. The kernel's structures in it hold
// addresses as integers, since writing a Go pointer involves the garbage collector.
type memory struct {
	stack, commandStack stack

	fork     cloneArgs
	pidfd    int32
	reportFD uintptr
	report   Report

	// These are a launcher's.
	isLauncher bool
	spawn      cloneArgs
	pass       Pass
	request    msghdr
	buffer     iovec
	control    [(unix.SizeofCmsghdr + 4*MaxReceived) / 8]uint64
	events     [2]unix.PollFd
	signal     unix.SignalfdSiginfo
	order      int8

	script struct {
		_     [0]uint64 // aligns the header
		bytes [MaxScript]byte
	}
}

type stack [2048]byte

type cloneArgs struct {
	flags, pidfd, _, _, exitSignal, stack, stackSize, _, _, _, cgroup uint64
}

type iovec struct{ base, size uintptr }

type msghdr struct {
	_, _, iov, iovCount, control, controlSize uintptr
	flags                                     int32
}

// These call clone3, and return the child's PID or minus the errno. The child of
// cloneProcess runs enterProcess, and that of cloneCommand runs enterCommand.

func cloneProcess(args *cloneArgs, size uintptr, m *memory) int
func cloneCommand(args *cloneArgs, size uintptr, m *memory, pass0, pass1 uint64) int

var _, _ = enterProcess, enterCommand // which no Go code calls

//go:nosplit
//go:norace
func enterProcess(m *memory) {
	m.run(Before)
	if m.send(); m.report.Errno == 0 {
		m.run(After)
	}
	if m.isLauncher && m.report.Errno == 0 && m.receive() {
		m.supervise(m.start())
	}
	call(unix.SYS_EXIT_GROUP, 0, 0, 0, 0)
}

//go:nosplit
//go:norace
func enterCommand(m *memory) {
	m.run(Command)
	call(unix.SYS_EXIT_GROUP, 125, 0, 0, 0)
}

// run makes the calls of one part of the script, and notes the first that fails.
//
//go:nosplit
//go:norace
func (m *memory) run(part Part) {
	calls := (*span)(unsafe.Add(unsafe.Pointer(&m.header().parts), uintptr(part)*unsafe.Sizeof(span{})))
	for at, end := calls.from, calls.to; at < end && m.report.Errno == 0; at += unsafe.Sizeof(Call{}) {
		c := (*Call)(unsafe.Add(unsafe.Pointer(&m.script), at))
		result, _, errno := syscall.RawSyscall6(c.Number, c.Args[0], c.Args[1], c.Args[2], c.Args[3], c.Args[4], c.Args[5])
		if errno != 0 && errno != c.Tolerate && c.Tolerate != AnyError {
			m.report.FailedCall, m.report.Errno = c.Number, errno
		} else if c.Keep {
			m.report.Value = int32(result)
		}
	}
}

//go:nosplit
//go:norace
func (m *memory) header() *header { return (*header)(unsafe.Pointer(&m.script)) }

//go:nosplit
//go:norace
func (m *memory) send() {
	call(unix.SYS_WRITE, m.reportFD, uintptr(unsafe.Pointer(&m.report)), unsafe.Sizeof(m.report), 0)
}

// receive reads a launcher's request, and reports whether a whole one came.
//
//go:nosplit
//go:norace
func (m *memory) receive() bool {
	n := call(unix.SYS_RECVMSG, ControlFD, uintptr(unsafe.Pointer(&m.request)), unix.MSG_CMSG_CLOEXEC, 0)
	if n < int(unsafe.Sizeof(header{})) {
		return false
	}
	for got := uintptr(n); got < m.header().size; got += uintptr(n) {
		if n = call(unix.SYS_READ, ControlFD, m.buffer.base+got, m.buffer.size-got, 0); n <= 0 {
			return false
		}
	}
	if m.request.flags&unix.MSG_CTRUNC != 0 {
		m.report.FailedCall, m.report.Errno = unix.SYS_RECVMSG, unix.EMFILE
	}
	return true
}

// start starts the command and reports how that went. It returns the command's PID.
//
//go:nosplit
//go:norace
func (m *memory) start() (command int) {
	if m.run(Before); m.report.Errno == 0 {
		command = cloneCommand(&m.spawn, unsafe.Sizeof(m.spawn), m, m.pass[0], m.pass[1])
	}
	if command < 0 {
		m.report.FailedCall, m.report.Errno, command = unix.SYS_CLONE3, syscall.Errno(-command), 0
	}
	m.send()
	m.run(After)
	return command
}

// supervise reports each change in the command's state, and passes signals on to the
// command, until the control socket is closed.
//
//go:nosplit
//go:norace
func (m *memory) supervise(command int) {
	const anyChild, changes = ^uintptr(0), unix.WNOHANG | unix.WUNTRACED | unix.WCONTINUED | unix.WALL
	for {
		// The command can give the launcher more children, with CLONE_PARENT.
		pid := call(unix.SYS_WAIT4, anyChild, uintptr(unsafe.Pointer(&m.report.Status)), changes, uintptr(unsafe.Pointer(&m.report.Usage)))
		if pid > 0 && pid == command {
			const stoppedOrContinued = 0x7f
			if m.send(); m.report.Status&stoppedOrContinued != stoppedOrContinued {
				command = 0 // its PID is free for another process now
			}
		}
		if pid > 0 || call(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&m.events)), uintptr(len(m.events)), 0, 0) <= 0 {
			continue
		}
		if m.events[1].Revents != 0 {
			call(unix.SYS_READ, SignalFD, uintptr(unsafe.Pointer(&m.signal)), unsafe.Sizeof(m.signal), 0)
			continue
		}
		switch n := call(unix.SYS_READ, ControlFD, uintptr(unsafe.Pointer(&m.order)), 1, 0); {
		case n <= 0:
			return
		case command > 0 && m.order < 0:
			call(unix.SYS_KILL, uintptr(-command), uintptr(-m.order), 0, 0)
		case command > 0:
			call(unix.SYS_KILL, uintptr(command), uintptr(m.order), 0, 0)
		}
	}
}

// call returns -1 for an error.
//
//go:nosplit
//go:norace
func call(number, a, b, c, d uintptr) int {
	result, _, errno := syscall.RawSyscall6(number, a, b, c, d, 0, 0)
	if errno != 0 {
		return -1
	}
	return int(result)
}
