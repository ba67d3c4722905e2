package sandbox

import (
	"slices"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
)

// A nameCall is a system call that adds or removes a name. The fields after op say which of
// its arguments is which, counted from 1. Those that it lacks are 0.
type nameCall struct {
	number            uint32
	op                Op
	dirs              []uint32
	from, path, flags uint32
}

// nameCalls are intercepted only when they start from the working directory, as git's do.
// Programs that go through a whole tree, such as rm -r, use descriptors and lose no time.
var nameCalls = slices.Concat(olderCalls, []nameCall{
	{number: unix.SYS_UNLINKAT, op: OpRemove, dirs: []uint32{1}, path: 2, flags: 3},
	{number: unix.SYS_MKDIRAT, op: OpMakeDir, dirs: []uint32{1}, path: 2},
	{number: unix.SYS_OPENAT, op: OpCreate, dirs: []uint32{1}, path: 2, flags: 3},
	{number: unix.SYS_RENAMEAT, op: OpRename, dirs: []uint32{1, 3}, from: 2, path: 4},
	{number: unix.SYS_RENAMEAT2, op: OpRename, dirs: []uint32{1, 3}, from: 2, path: 4, flags: 5},
	{number: unix.SYS_SYMLINKAT, op: OpSymlink, dirs: []uint32{2}, from: 1, path: 3},
})

func interceptFilter() (filter []unix.SockFilter) {
	workingDirectory := int32(unix.AT_FDCWD)
	for _, call := range nameCalls {
		conditions := []condition{isCall(call.number), isArch()}
		for _, dir := range call.dirs {
			conditions = append(conditions, lowHalf(dir-1, uint32(workingDirectory)))
		}
		if call.op == OpCreate {
			conditions = append(conditions, hasBit(call.flags-1, unix.O_CREAT), hasBit(call.flags-1, unix.O_EXCL))
		}
		filter = append(filter, rule(unix.SECCOMP_RET_USER_NOTIF, conditions...)...)
	}
	return append(filter, rule(unix.SECCOMP_RET_ALLOW)...)
}

// intercept makes a launcher load that filter, and send the supervisor its listener.
func intercept(s *bare.Script) {
	const listener = bare.FirstReceivedFD // the lowest number that is free
	// Once the supervisor has a call, no signal should interrupt it, or it could be made twice.
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0); errno == unix.EINVAL {
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER // Linux 5.18 and earlier
	}
	loadFilter(s, interceptFilter(), flags)
	s.Begin(bare.After)
	rights := unix.UnixRights(listener)
	message := [7]uintptr{2: bare.Data(s, s.String(""), 1), 3: 1, 4: bare.Data(s, rights...), 5: uintptr(len(rights))} // struct msghdr
	s.Call(unix.SYS_SENDMSG, bare.ControlFD, bare.Data(s, message))
	s.Call(unix.SYS_CLOSE, listener)
}
