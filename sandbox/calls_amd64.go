package sandbox

import "golang.org/x/sys/unix"

// olderCalls are those that this architecture has beside the ones that take a directory.
var olderCalls = []nameCall{
	{number: unix.SYS_UNLINK, op: OpRemove, path: 1},
	{number: unix.SYS_RMDIR, op: OpRemoveDir, path: 1},
	{number: unix.SYS_MKDIR, op: OpMakeDir, path: 1},
	{number: unix.SYS_OPEN, op: OpCreate, path: 1, flags: 2},
	{number: unix.SYS_RENAME, op: OpRename, from: 1, path: 2},
	{number: unix.SYS_SYMLINK, op: OpSymlink, from: 1, path: 2},
}
