package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"opencode-pty-supervisor/sandbox/internal/bare"
	"opencode-pty-supervisor/wire"

	"golang.org/x/sys/unix"
)

// Hostname is the host name inside every workspace.
const Hostname = "opty"

// workspaceCaps are what building a sandbox takes. They count only inside the
// workspace's user namespace, and no command has any.
var workspaceCaps = []uintptr{
	unix.CAP_SYS_ADMIN,    // mounts and namespaces
	unix.CAP_NET_ADMIN,    // bringing up loopback
	unix.CAP_NET_RAW,      // raw sockets on that
	unix.CAP_SETPCAP,      // emptying the bounding set
	unix.CAP_DAC_OVERRIDE, // the staging directory, and overlay work directories
	unix.CAP_SYS_CHROOT,   // with the next one, entering a launcher's mounts
	unix.CAP_SYS_PTRACE,
}

// A Workspace is a user, network and UTS namespace that launchers share. Its
// process is PID 1 above all of them, and ends when this process does.
type Workspace struct {
	process process
	done    chan struct{}

	// launcherMemory and openFiles are what the process said when it started.
	launcherMemory bare.Address
	openFiles      unix.Rlimit
	trusted        *trustDomains
	census         *census

	calling    sync.Mutex
	connection connection

	spawning sync.Mutex
	// templates are the plans whose roots the workspace holds ready.
	templates [templateSlots]*Plan
	nextSlot  int
}

const templateSlots = 4

var errTooLarge = errors.New("the sandbox's paths and the files copied into it are over the limit of 16 MiB together. " +
	"The likely cause is large certificate files, named by SSL_CERT_FILE and the like: use smaller ones, or show them with --ro")

// NewWorkspace starts a workspace in which the caller's user and group appear
// as uid and gid, neither of which may be 0.
func (r *Runtime) NewWorkspace(uid, gid int) (*Workspace, error) {
	if uid == 0 || gid == 0 {
		return nil, errors.New("a workspace must not run as user or group 0")
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, explain(err)
	}
	pidfd, err := r.spawnWorkspace(theirs, uid, gid)
	closeAll(theirs)
	if err != nil {
		closeAll(ours)
		return nil, explainNamespaces(fmt.Errorf("create the sandbox's namespaces: %w", err))
	}
	w := &Workspace{process: adopt(pidfd), connection: connectionOn(ours), done: make(chan struct{})}
	w.trusted, w.census = &trustDomains{byTrust: map[string]*trustDomain{}}, &census{}
	go func() {
		_ = w.process.wait()
		closeAll(w.process.pidfd, w.connection.socket)
		close(w.done)
	}()

	ready, _, err := w.connection.await()
	if err != nil {
		err = explain(fmt.Errorf("the workspace did not start; is %s from the same build as the supervisor? %w", programName, err))
	} else if err = ready.err(); err != nil {
		err = explainNamespaces(err)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	w.launcherMemory, w.openFiles = ready.Memory, ready.OpenFiles
	return w, nil
}

func (r *Runtime) spawnWorkspace(connection *os.File, uid, gid int) (pidfd int, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	_, err = syscall.ForkExec("/proc/self/fd/4", []string{programName, revision}, &syscall.ProcAttr{
		Dir:   "/",
		Env:   []string{"GOMAXPROCS=2"},
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), connection.Fd(), r.program.Fd()},
		Sys: &syscall.SysProcAttr{
			Setsid:      true,
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getegid(), Size: 1}},
			AmbientCaps: workspaceCaps,
			PidFD:       &pidfd,
		},
	})
	return pidfd, err
}

// call has the workspace's process carry out an operation.
func (w *Workspace) call(m message, files ...*os.File) (r reply, made []*os.File, err error) {
	w.calling.Lock()
	defer w.calling.Unlock()
	_ = w.connection.socket.SetWriteDeadline(time.Now().Add(answerTimeout))
	if err = w.connection.send(m, files...); errors.Is(err, wire.ErrMalformed) { // nothing was sent
		return r, nil, errTooLarge
	}
	if err == nil {
		r, made, err = w.connection.await()
	}
	switch {
	case errors.Is(err, unix.EMFILE):
		return r, nil, explain(err) // the connection is still in step
	case err != nil:
		w.process.kill()
		return r, nil, fmt.Errorf("%w: its workspace has ended (%w)", ErrStale, err)
	}
	return r, made, explain(r.err())
}

func (w *Workspace) callForFile(m message) (*os.File, error) {
	_, made, err := w.call(m)
	if err != nil {
		return nil, err
	}
	return made[0], nil
}

// spawn starts a launcher from the plan's template, which it has built if need be.
func (w *Workspace) spawn(plan Plan, cgroupDir string, files ...*os.File) (reply, []*os.File, error) {
	m := message{Op: opSpawn, Cgroup: cgroupDir, Build: true, Plan: plan}
	if !plan.SharedPIDs {
		return w.call(m, files...)
	}
	w.spawning.Lock()
	defer w.spawning.Unlock()
	if m.Slot = w.slotOf(plan); m.Slot >= 0 {
		m.Build, m.Plan = false, Plan{}
	} else {
		m.Slot, w.nextSlot = w.nextSlot, (w.nextSlot+1)%templateSlots
	}
	w.templates[m.Slot] = nil
	spawned, made, err := w.call(m, files...)
	if err == nil {
		w.templates[m.Slot] = &plan
	}
	return spawned, made, err
}

func (w *Workspace) dropTemplate(plan Plan) {
	w.spawning.Lock()
	defer w.spawning.Unlock()
	if slot := w.slotOf(plan); slot >= 0 {
		w.templates[slot] = nil
	}
}

func (w *Workspace) slotOf(plan Plan) int {
	return slices.IndexFunc(w.templates[:], func(p *Plan) bool { return p != nil && p.sameRoot(plan) })
}

// Warm makes what the first launcher with Plan.SharedPIDs would have to wait for, whatever
// the rest of its plan. If that fails, the launcher tries again.
func (w *Workspace) Warm() error {
	_, _, err := w.call(message{Op: opWarm})
	return err
}

// Socket returns a non-blocking socket in the workspace's network namespace. A raw IP socket is one for TCP.
func (w *Workspace) Socket(domain, typ int) (*os.File, error) {
	return w.callForFile(message{Op: opSocket, Domain: domain, Type: typ})
}

// MountOverlays mounts overlays, for the plans that are first used from now on. If it
// fails, some of them may be mounted.
func (w *Workspace) MountOverlays(overlays ...Overlay) error {
	_, _, err := w.call(message{Op: opOverlay, Overlays: overlays})
	return err
}

// HasCurrentMounts reports whether a launcher built for the plan would have the host's
// present mounts. It always would, provided that the plan's Epoch has changed with them.
func (w *Workspace) HasCurrentMounts(Plan) bool { return true }

// Done is closed when the workspace and every process in it have ended.
func (w *Workspace) Done() <-chan struct{} { return w.done }

// Close ends the workspace and every process in it, and waits for that, unless
// the kernel cannot end them in good time.
func (w *Workspace) Close() {
	w.process.kill()
	select {
	case <-w.done:
	case <-time.After(answerTimeout):
	}
}
