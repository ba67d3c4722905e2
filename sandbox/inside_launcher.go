package sandbox

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
	"opencode-pty-supervisor/seccomp"
)

const launcherName = "opty-launcher"

const usualTimerSlack = 50_000 // nanoseconds

// A draft is a launcher in the making. Only its files outlast the work.
type draft struct {
	control, userNamespace *os.File
	// cgroup is the command's cgroup, and cgroupMount a read-only mount of it. Both may be nil.
	cgroup, cgroupMount *os.File
	pids                *pidSpace
	template            *template
	// innerTerminal is the command's end of the PTY.
	innerTerminal *os.File

	launcherFiles
	reply reply
}

// spawn makes a launcher. These are its steps, from the view of the host inwards.
func (b *builder) spawn(m message, control, userNamespace *os.File) (reply, []*os.File, error) {
	d := &draft{control: control, userNamespace: userNamespace}
	err := b.view.update(b.forker)
	if err == nil && m.Cgroup != "" {
		err = d.openCgroup(m.Cgroup)
	}
	if err == nil {
		err = b.chooseTemplate(d, m)
	}
	if err == nil {
		err = b.enterOwnMounts(d)
	}
	if err == nil {
		d.openTerminal()
		err = d.start(b.forker)
	}
	closeAll(d.cgroup, d.cgroupMount, d.innerTerminal)
	if d.pids != nil && d.pids != b.shared {
		if d.template.close(); err != nil {
			d.pids.init.kill()
		}
		closeAll(d.pids.init.pidfd, d.pids.proc)
	}
	return d.reply, d.list(), err
}

func (d *draft) openCgroup(path string) error {
	dir, err := openSource(path)
	if err != nil {
		return err
	}
	d.cgroup = os.NewFile(uintptr(dir), "cgroup")
	tree, err := cloneTree(dir, "", readOnlyAttr)
	d.cgroupMount = os.NewFile(uintptr(tree), "cgroup")
	return err
}

// chooseTemplate keeps the template in the slot that the supervisor chose. A plan with a
// PID namespace of its own has a procfs of its own too, so its template serves only once.
func (b *builder) chooseTemplate(d *draft, m message) (err error) {
	if m.Build && !m.Plan.SharedPIDs {
		if d.pids, err = newPIDSpace(b.forker); err == nil {
			d.template, err = b.newTemplate(m.Plan, d.pids.proc)
		}
		return err
	}
	if d.pids, err = b.sharedPIDs(); err != nil {
		return err
	}
	slot := &b.templates[m.Slot]
	if !m.Build && !(*slot).isDamaged() {
		d.template = *slot
		return nil
	}
	if !m.Build { // the host has made the kernel drop one of its mounts
		m.Plan = (*slot).plan
	}
	(*slot).close()
	*slot, err = b.newTemplate(m.Plan, nil)
	d.template = *slot
	return err
}

// enterOwnMounts moves the thread into a copy of the template, and finishes that.
func (b *builder) enterOwnMounts(d *draft) error {
	if err := d.template.enterCopy(); err != nil {
		return err
	}
	site, err := openBeneath(unix.AT_FDCWD, pinSite)
	if err != nil {
		return err
	}
	d.pinSite = os.NewFile(uintptr(site), "pins")
	guarder := b.guarderAt(site)
	if err := finishRoot(d.template.own, d.cgroupMount, guarder); err != nil {
		return err
	}
	// The supervisor polls this table before the command starts. What the host did before
	// it was opened shows in the template's table, or as a path that is no mount point.
	table, err := b.openMountTable()
	if err != nil {
		return err
	}
	d.mountTable = os.NewFile(uintptr(table), "mountinfo")
	if d.template.isDamaged() || !allMounted(d.template.plan) {
		if err := guarder.mend(d.template.plan); err != nil {
			return err
		}
	}
	root, err := openBeneath(unix.AT_FDCWD, "/")
	d.root = os.NewFile(uintptr(root), "root")
	var link [32]byte
	n, linkErr := unix.Readlinkat(b.hostProc, "thread-self/ns/mnt", link[:])
	d.reply.Namespace = string(link[:max(n, 0)])
	return cmp.Or(err, linkErr)
}

// start forks the launcher's process, which inherits this thread's mounts.
func (d *draft) start(forker *bare.Forker) (err error) {
	var pass bare.Pass
	if _, err := unix.Getrandom(unsafe.Slice((*byte)(unsafe.Pointer(&pass)), unsafe.Sizeof(pass)), 0); err != nil {
		return fmt.Errorf("get random bytes: %w", err)
	}
	if d.proc, err = duplicate(d.pids.proc); err != nil {
		return err
	}
	if d.init, err = duplicate(d.pids.init.pidfd); err != nil {
		return err
	}
	pidfd, err := forker.StartLauncher(unix.CLONE_NEWIPC, d.script(forker, pass), d.cgroup != nil, pass)
	if err != nil {
		return fmt.Errorf("start a launcher: %w", err)
	}
	d.pidfd = adopt(pidfd).pidfd
	return nil
}

// script is all that a launcher does ahead of the request, for its command to inherit.
func (d *draft) script(forker *bare.Forker, pass bare.Pass) *bare.Script {
	const newFD, childSignal = ^uintptr(0), uint64(1) << (unix.SIGCHLD - 1)
	s := forker.NewScript()
	// Where there is no file to take its number, /dev/null stays.
	for target, file := range []*os.File{bare.ControlFD: d.control, bare.CgroupFD: d.cgroup, bare.TerminalFD: d.innerTerminal} {
		if file != nil {
			s.Call(unix.SYS_DUP3, file.Fd(), uintptr(target))
		}
	}
	// The first call moves only the launcher's children. It stays out of their sight itself.
	withFD(d.init, func(init int) { s.Call(unix.SYS_SETNS, uintptr(init), unix.CLONE_NEWPID) })
	withFD(d.userNamespace, func(namespace int) { s.Call(unix.SYS_SETNS, uintptr(namespace), unix.CLONE_NEWUSER) })
	s.Call(unix.SYS_CLOSE_RANGE, bare.SignalFD, math.MaxUint32)

	setSignalMask(s, math.MaxUint64)
	resetSignals(s)
	s.Call(unix.SYS_SIGNALFD4, newFD, bare.Data(s, childSignal), sigsetSize, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)
	s.Call(unix.SYS_SETSID)
	s.Call(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, usualTimerSlack) // the supervisor's is lax

	profile := seccomp.Default
	if d.template.plan.Nested {
		profile = seccomp.Nested
	}
	// The capability is for the command's cgroup namespace. The command drops it before execve.
	confine(s, launcherName, 1<<unix.CAP_SYS_ADMIN, launcherFilter(profile, pass))
	if d.template.plan.Intercept {
		intercept(s)
	}
	return s
}

func duplicate(file *os.File) (copied *os.File, err error) {
	withFD(file, func(fd int) {
		fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		copied = os.NewFile(uintptr(fd), file.Name())
	})
	return copied, err
}
