package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A Controller is a kernel controller that enforces one of the Limits.
type Controller string

// The controllers.
const (
	Memory Controller = "memory"
	Pids   Controller = "pids"
	CPU    Controller = "cpu"
)

var controllers = []Controller{Memory, Pids, CPU}

// ErrBusy means that another process has the tree open.
var ErrBusy = errors.New("another supervisor is using this cgroup subtree")

const orphanTimeout = 15 * time.Second

// Config says where a Tree goes.
type Config struct {
	// Base is a cgroup directory that was given to us, and is made if missing.
	// Empty means the cgroup that this process is in.
	Base string
	// Name tells this tree from others that share Base.
	Name string
	// Owner, if set, is the user to whom root hands the tree.
	Owner *Owner
}

// An Owner is a user and group.
type Owner struct{ UID, GID int }

// A Tree holds one supervisor's session cgroups.
type Tree struct {
	dir, sessions string
	lock          *os.File
	cameFrom      string // set if this process moved
	missing       map[Controller]error
	refusals      sharedRefusals
}

// Open claims the tree, ends and removes the sessions that a previous owner
// left in it, and enables the controllers that it safely can.
func Open(config Config) (*Tree, error) {
	current, err := CurrentDir()
	if err != nil {
		return nil, err
	}
	base, err := prepareBase(config.Base, current)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(base, config.Name)
	t := &Tree{dir: dir, sessions: filepath.Join(dir, "sessions"), missing: map[Controller]error{}}
	if t.lock, err = claim(dir); err != nil {
		return nil, err
	}
	if err := t.build(config, base, current); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func prepareBase(given, current string) (string, error) {
	base := current
	if given != "" {
		var err error
		if base, err = filepath.Abs(given); err != nil {
			return "", err
		}
		if isCgroup2(filepath.Dir(base)) {
			if err := mkdir(base); err != nil {
				return "", err
			}
		}
	}
	if !isCgroup2(base) {
		return "", fmt.Errorf("%s is not a directory of the cgroup v2 hierarchy", base)
	}
	if err := unix.Access(filepath.Join(base, "cgroup.procs"), unix.W_OK); err != nil {
		fix := fixDelegate
		if boundToV1(string(Memory)) {
			fix = "This host also keeps its controllers on cgroup v1. " + fixUnified + ". " + fix
		}
		return "", fmt.Errorf("the cgroup %s is not delegated to this user (%w). %s", base, err, fix)
	}
	return base, nil
}

func claim(dir string) (*os.File, error) {
	if err := mkdir(dir); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrBusy // its last owner is leaving
	}
	if err != nil {
		return nil, err
	}
	fd := int(lock.Fd())
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil || unix.Faccessat(fd, "cgroup.procs", unix.F_OK, 0) != nil {
		_ = lock.Close()
		return nil, ErrBusy
	}
	return lock, nil
}

func (t *Tree) build(config Config, base, current string) error {
	if err := t.removeOrphans(); err != nil {
		return err
	}
	if err := mkdir(t.sessions); err != nil {
		return err
	}
	// Starting a child in a session's cgroup takes write access to the common
	// ancestor, and a cgroup with processes cannot pass controllers down.
	alone := slices.Equal(words(base, "cgroup.procs"), []string{strconv.Itoa(os.Getpid())})
	if base != current || config.Owner != nil || alone {
		if err := t.enterLeaf(); err != nil {
			return err
		}
		t.cameFrom = current
	}
	for _, c := range controllers {
		t.missing[c] = t.enable(c, base)
	}
	if err := t.limitAllSessions(); err != nil {
		return err
	}
	if t.missing[Pids] == nil {
		t.refusals = openSharedRefusals(t.sessions)
	}
	if config.Owner != nil {
		return t.delegate(*config.Owner)
	}
	return nil
}

// removeOrphans also drops the inner directories: on Linux 6.1 a cgroup that
// was once killed kills the children cloned into it or from it ever after.
func (t *Tree) removeOrphans() error {
	entries, _ := os.ReadDir(t.sessions) // missing on a first start
	ctx, cancel := context.WithTimeout(context.Background(), orphanTimeout)
	defer cancel()
	for _, entry := range entries {
		if !entry.IsDir() || !isGroupName(entry.Name()) {
			continue
		}
		orphan := &Group{dir: filepath.Join(t.sessions, entry.Name())}
		if err := orphan.Remove(ctx); err != nil {
			return fmt.Errorf("remove an orphaned session: %w", err)
		}
	}
	_ = unix.Rmdir(t.sessions) // what is not ours keeps these in place
	_ = unix.Rmdir(filepath.Join(t.dir, "supervisor"))
	return nil
}

func (t *Tree) enterLeaf() error {
	leaf := filepath.Join(t.dir, "supervisor")
	if err := mkdir(leaf); err != nil {
		return err
	}
	if err := write(leaf, "cgroup.procs", "0"); err != nil {
		return fmt.Errorf("move into %s: %w. Start the supervisor inside that cgroup, or as root with --user NAME", leaf, err)
	}
	return nil
}

// enable passes a controller down from base to the session cgroups.
func (t *Tree) enable(c Controller, base string) error {
	name := string(c)
	switch {
	case boundToV1(name):
		return fmt.Errorf("this host keeps the %s controller on cgroup v1. %s", c, fixUnified)
	case !slices.Contains(words(base, "cgroup.controllers"), name):
		return fmt.Errorf("the %s controller is not delegated to %s. Add +%[1]s to cgroup.subtree_control of each cgroup above it; "+
			"for a systemd user unit, give user@.service a drop-in with Delegate=cpu memory pids", c, base)
	}
	if !slices.Contains(words(base, "cgroup.subtree_control"), name) {
		// The kernel accepts +pids on a cgroup with processes, and ruins it.
		// Only the root, which has no cgroup.type, may have both.
		if exists(base, "cgroup.type") && len(words(base, "cgroup.procs")) > 0 {
			return fmt.Errorf("the supervisor shares the cgroup %s with other processes. %s", base, fixDelegate)
		}
		if err := write(base, "cgroup.subtree_control", "+"+name); err != nil {
			return fmt.Errorf("enable the %s controller: %w", c, err)
		}
	}
	return errors.Join(write(t.dir, "cgroup.subtree_control", "+"+name), write(t.sessions, "cgroup.subtree_control", "+"+name))
}

// limitAllSessions stays a margin below the tightest limit above, so that it is
// a session that runs out, never the supervisor or a launcher.
func (t *Tree) limitAllSessions() error {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return err
	}
	if t.missing[Memory] == nil {
		ceiling := t.ceiling("memory.max", int64(info.Totalram)*int64(info.Unit))
		margin := min(max(ceiling/8, 128<<20), ceiling/2, 1<<30)
		if err := write(t.sessions, "memory.max", strconv.FormatInt(ceiling-margin, 10)); err != nil {
			return err
		}
	}
	if t.missing[Pids] == nil {
		ceiling, _ := number("/proc/sys/kernel", "pid_max")
		var nproc unix.Rlimit
		if unix.Getrlimit(unix.RLIMIT_NPROC, &nproc) == nil && nproc.Cur < uint64(ceiling) {
			ceiling = int64(nproc.Cur)
		}
		ceiling = t.ceiling("pids.max", ceiling)
		return write(t.sessions, "pids.max", strconv.FormatInt(ceiling-min(max(ceiling/4, 512), ceiling/2), 10))
	}
	return nil
}

func (t *Tree) ceiling(file string, limit int64) int64 {
	for dir := t.dir; isCgroup2(dir); dir = filepath.Dir(dir) {
		if n, ok := number(dir, file); ok {
			limit = min(limit, n)
		}
	}
	return limit
}

func (t *Tree) delegate(owner Owner) error {
	for _, dir := range []string{t.dir, t.sessions} {
		for _, name := range []string{".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
			if err := os.Chown(filepath.Join(dir, name), owner.UID, owner.GID); err != nil {
				return err
			}
		}
	}
	return nil
}

// Check returns nil if the controller's limit can be enforced, and otherwise
// the cause and the fix.
func (t *Tree) Check(c Controller) error { return t.missing[c] }

// Close removes the tree, whose groups must be gone. If this process cannot
// leave its leaf, that stays until the next Open.
func (t *Tree) Close() error {
	t.refusals.close()
	t.refusals = nil
	_ = unix.Rmdir(t.sessions)
	if t.cameFrom != "" {
		_ = write(t.cameFrom, "cgroup.procs", "0")
	}
	_ = unix.Rmdir(filepath.Join(t.dir, "supervisor"))
	_ = unix.Rmdir(t.dir)
	return t.lock.Close()
}

func mkdir(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
