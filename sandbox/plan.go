// Package sandbox builds the namespaces that commands run in.
//
// A Runtime starts Workspaces, and a Workspace starts Launchers, each of which is built
// ahead of time from a Plan and runs one Command. A workspace's process is the launcher
// program, whose entry point is Main. The files named inside_*.go are what runs there.
//
//	your process
//	  `- the workspace's process    PID 1 above all the rest, and out of their sight
//	       |- PID 1 of the commands  only sleeps
//	       `- a launcher             outside the commands' PID namespace
//	            `- its command
package sandbox

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Plan describes what a launcher's command will see. Nothing else is there.
type Plan struct {
	// Mounts are applied in order to an empty root, which ends up read-only.
	Mounts []Mount
	// Guards are applied in order after the mounts.
	Guards []Guard
	// Nested lets the command make user, PID and network namespaces.
	Nested bool
	// Epoch only tells plans apart. Change it when the host's mounts change.
	Epoch int
	// SharedPIDs puts the command into one PID namespace with the workspace's other
	// commands that have it set. They can then list and signal each other's processes.
	SharedPIDs bool
	// Trust says which of those can also inspect each other, through /proc and ptrace:
	// the ones whose plans have the same text here.
	Trust string
	// Intercept has the command's calls that add or remove a name wait for
	// Launcher.Intercept, which must then be running.
	Intercept bool
}

// Equal reports whether a launcher built for p serves q as well.
func (p Plan) Equal(q Plan) bool {
	return p.Trust == q.Trust && p.sameRoot(q)
}

func (p Plan) sameRoot(q Plan) bool {
	return p.Nested == q.Nested && p.Epoch == q.Epoch && p.SharedPIDs == q.SharedPIDs && p.Intercept == q.Intercept &&
		slices.Equal(p.Mounts, q.Mounts) && slices.Equal(p.Guards, q.Guards)
}

// split divides the plan into what its launchers can share, and what each has of
// its own. The shared part keeps the others' mount points.
func (p Plan) split() (shared, own Plan) {
	shared.Mounts = p.Mounts
	for _, m := range p.Mounts {
		if m.Kind == MountProc { // for root, who owns those files, such as oom_score_adj
			shared.Guards = append(shared.Guards, Guard{Kind: GuardFreeze, Path: m.Path + "/1"})
		}
		// A tmpfs that has the host's files mounted in it stays shared, since a fresh one would cover them.
		if m.Kind.isFresh() && !slices.ContainsFunc(p.Mounts, func(inner Mount) bool { return m.Kind == MountTmpfs && strings.HasPrefix(inner.Path, m.Path+"/") }) {
			own.Mounts = append(own.Mounts, m)
		}
	}
	for _, g := range p.Guards {
		if slices.ContainsFunc(own.Mounts, func(m Mount) bool { return strings.HasPrefix(g.Path, m.Path+"/") }) {
			own.Guards = append(own.Guards, g)
		} else {
			shared.Guards = append(shared.Guards, g)
		}
	}
	return shared, own
}

// A MountKind says what a Mount puts at its path.
type MountKind uint8

// The kinds of mount.
const (
	// MountReadOnly and MountWritable show the host's Source, with what is mounted beneath it.
	MountReadOnly MountKind = iota
	MountWritable
	// MountDevice shows the host's device node Source.
	MountDevice
	// MountSymlink makes a link whose text is Source.
	MountSymlink
	// MountFile makes a read-only file whose content is Source.
	MountFile
	// MountProc mounts the procfs of the command's PID namespace.
	MountProc
	// MountDevpts and MountTmpfs mount a fresh file system.
	MountDevpts
	MountTmpfs
	// MountCgroup shows the command's own cgroup read-only, if it has one.
	MountCgroup
	// MountSealed makes a directory of an earlier mount read-only, and creates it if need
	// be. Later mounts can still make their mount points in it, and can be writable.
	MountSealed
)

func (k MountKind) showsTree() bool {
	return k == MountReadOnly || k == MountWritable || k == MountSealed
}

// isFresh reports whether each launcher has one of its own.
func (k MountKind) isFresh() bool {
	return k == MountDevpts || k == MountTmpfs || k == MountCgroup
}

// A Mount puts something at a path. Paths are absolute, and no symlink is
// followed in Path or in Source.
type Mount struct {
	Kind   MountKind
	Path   string
	Source string
	// ID, unless zero, is what Source must be when it is mounted.
	ID FileID
}

// A GuardKind says what a Guard does to its path.
type GuardKind uint8

// The kinds of guard. Each also keeps the name from being renamed or removed.
const (
	// GuardPin does only that.
	GuardPin GuardKind = iota
	// GuardFreeze makes the path read-only. With a Source, it shows that instead.
	GuardFreeze
	// GuardHide shows an empty file or directory instead.
	GuardHide
	// GuardReplace shows a read-only file that holds Content instead.
	GuardReplace
	// GuardDeny shows an empty file or directory that nobody may read.
	GuardDeny
	// GuardHold shows the host's Source instead, writable. Source may be a symlink, which is
	// then shown as one. If it is missing or of the wrong type, the path is frozen.
	GuardHold
)

// A Guard covers a path that the mounts made visible. A missing path is left
// missing. The kernel drops a guard when the host replaces its path, until
// Launcher.Renew puts it back.
type Guard struct {
	Kind    GuardKind
	Path    string
	Content string
	// ID is what was at Path when the plan was made. It only tells plans apart.
	ID FileID
	// Source is a path of the host's. Cover, if set, is a symlink of the host's that is shown in
	// front of a Source that is a file. Neither may be removed while the launcher lives.
	Source, Cover string
	// These two are for Launcher.Renew. Absent makes even lstat report a covered file missing,
	// though its directory still lists the name. Uncover takes an earlier cover away, which
	// shows the earlier source for a moment. Without it, the new mounts go on top.
	Absent, Uncover bool
	// OverLink lets a Source that is a file be shown in place of a symlink of the host's.
	OverLink bool
}

// A FileID identifies a file for as long as it exists.
type FileID struct{ Device, Inode uint64 }

func idOf(stat *unix.Stat_t) FileID { return FileID{stat.Dev, stat.Ino} }

// A Command is what a launcher runs.
type Command struct {
	// Argv and Env go to execve as they are. A name without a slash is looked up
	// in Env's PATH.
	Argv, Env []string
	// Dir is the working directory, and DirID what it must be.
	Dir   string
	DirID FileID
	Umask int
	// OpenFiles, unless zero, is the soft limit on descriptors, up to the hard one.
	OpenFiles uint64
	// Terminal gives the command a controlling terminal of Cols by Rows.
	// Otherwise it gets pipes, with one for both outputs if MergeStderr is set.
	Terminal    bool
	Cols, Rows  uint16
	MergeStderr bool
	// Files are further descriptors for the command, by their numbers from 3 up. The
	// command can open them again through /proc, so give it only pipes of its own.
	Files map[int]*os.File
	// JobControl lets SIGTSTP, and so Ctrl-Z, stop the command, as it would a shell's job.
	// Otherwise the command leads a POSIX session of its own, and only SIGSTOP stops it.
	JobControl bool
	// OnStop, if set, is called from Wait with the signal that has stopped the command's
	// main process, and with 0 when that continues.
	OnStop func(unix.Signal)
}

// An Outcome says how a command's main process ended.
type Outcome struct {
	Status unix.WaitStatus
	// Leftovers counts the processes that were still running then.
	Leftovers int
	// CPU is the time used by the main process, and by those that it has waited for.
	CPU time.Duration
}

// An Overlay shows the host's Lower at Dir/merged, and keeps changes under Dir.
// Only one workspace may use a Dir at a time.
type Overlay struct{ Lower, Dir string }

// Merged returns the Source under which plans find the overlay.
func (o Overlay) Merged() string { return o.Dir + "/merged" }
