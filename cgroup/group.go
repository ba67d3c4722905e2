package cgroup

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"
	"golang.org/x/sys/unix"
)

const (
	groupPrefix = "opencode-pty-"
	cpuPeriod   = 100_000 // microseconds
)

// Limits bound one group. Zero means no limit.
type Limits struct {
	// MemoryBytes allows no swap. Going over it kills the whole group.
	MemoryBytes int64
	Pids        int64
	CPUs        float64
}

// Usage is what a group has used. A figure that cannot be measured is nil.
type Usage struct {
	CPU             *time.Duration
	MemoryBytes     *int64
	PeakMemoryBytes *int64
	// OOMKilled says that the kernel killed a process for lack of memory, and
	// OwnMemoryLimit that the group ran into its own limit, not one above it.
	OOMKilled, OwnMemoryLimit bool
	// ForksRefused says that a task limit was hit, and OwnTaskLimit that it was the
	// group's own. A limit above the group may have refused only a neighbour's fork.
	ForksRefused, OwnTaskLimit bool
}

// A Group is one session's cgroup. It is never used twice.
type Group struct {
	tree    *Tree
	dir     string
	manager *cgroup2.Manager
	limits  Limits
	// refusalsBefore is the count of the shared task limits at the last SetLimits.
	refusalsBefore int64
}

// NewGroup makes an empty group with a random name.
func (t *Tree) NewGroup() (*Group, error) {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	name := groupPrefix + hex.EncodeToString(random[:])
	manager, err := cgroup2.Load("/"+name, cgroup2.WithMountpoint(t.sessions))
	if err != nil {
		return nil, err
	}
	g := &Group{tree: t, dir: filepath.Join(t.sessions, name), manager: manager, refusalsBefore: t.refusals.count()}
	if err := os.Mkdir(g.dir, 0o755); err != nil {
		return nil, fmt.Errorf("make the session's cgroup: %w", err)
	}
	return g, nil
}

func isGroupName(name string) bool {
	digits, ok := strings.CutPrefix(name, groupPrefix)
	return ok && len(digits) == 32 && strings.Trim(digits, "0123456789abcdef") == ""
}

// Dir returns the group's directory.
func (g *Group) Dir() string { return g.dir }

// SetLimits writes the limits that differ from those set before. Usage does not
// report a limit above the group that was hit only before this call.
func (g *Group) SetLimits(limits Limits) error {
	g.refusalsBefore = g.tree.refusals.count()
	var resources cgroup2.Resources
	if limits.MemoryBytes != g.limits.MemoryBytes {
		resources.Memory = &cgroup2.Memory{Max: new(orUnlimited(limits.MemoryBytes)), OOMGroup: new(true)}
		if exists(g.dir, "memory.swap.max") {
			resources.Memory.Swap = new(int64(0))
		}
	}
	if limits.Pids != g.limits.Pids {
		resources.Pids = &cgroup2.Pids{Max: -1}
		if limits.Pids > 0 {
			resources.Pids.Max = min(limits.Pids, 1<<22) // the kernel's own bound
		}
	}
	if limits.CPUs != g.limits.CPUs {
		var quota *int64
		if limits.CPUs > 0 {
			quota = new(int64(limits.CPUs * cpuPeriod))
		}
		resources.CPU = &cgroup2.CPU{Max: cgroup2.NewCPUMax(quota, new(uint64(cpuPeriod)))}
	}
	if err := g.manager.Update(&resources); err != nil {
		return fmt.Errorf("set the session's limits: %w", err)
	}
	g.limits = limits
	return nil
}

func orUnlimited(bytes int64) int64 {
	if bytes == 0 {
		return 1<<63 - 1
	}
	return bytes
}

// Usage reads the group's counters. It does so by hand: the library takes three
// times as long on every exit's path, and reports a missing file as zero.
func (g *Group) Usage() Usage {
	var usage Usage
	if n := counter(words(g.dir, "cpu.stat"), "usage_usec"); n != nil {
		usage.CPU = new(time.Duration(*n) * time.Microsecond)
	}
	happened := func(events []string, name string) bool {
		n := counter(events, name)
		return n != nil && *n > 0
	}
	if g.tree.Check(Memory) == nil {
		if n, ok := number(g.dir, "memory.current"); ok {
			usage.MemoryBytes = &n
		}
		if n, ok := number(g.dir, "memory.peak"); ok { // since Linux 5.19
			usage.PeakMemoryBytes = &n
		}
		events := words(g.dir, "memory.events")
		usage.OOMKilled, usage.OwnMemoryLimit = happened(events, "oom_kill"), happened(events, "oom")
	}
	if g.tree.Check(Pids) == nil {
		usage.ForksRefused, usage.OwnTaskLimit = g.taskLimitReached()
	}
	return usage
}

// counter finds a value among the words of a file of names and values.
func counter(pairs []string, name string) *int64 {
	if i := slices.Index(pairs, name); i >= 0 && i+1 < len(pairs) {
		if n, err := strconv.ParseInt(pairs[i+1], 10, 64); err == nil {
			return &n
		}
	}
	return nil
}

// Kill sends SIGKILL to every process in the group. It does not use the
// library, whose fallback signals bare process IDs.
func (g *Group) Kill() error { return write(g.dir, "cgroup.kill", "1") }

// Remove kills what is left in the group, waits until it is empty, and removes it.
func (g *Group) Remove(ctx context.Context) error {
	err := unix.Rmdir(g.dir)
	if errors.Is(err, unix.EBUSY) {
		if err = g.Kill(); err == nil {
			err = g.waitEmpty(ctx)
		}
		if err == nil {
			err = removeTree(g.dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove %s: %w", g.dir, err)
	}
	return nil
}

func (g *Group) waitEmpty(ctx context.Context) error {
	events, err := unix.Open(filepath.Join(g.dir, "cgroup.events"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(events)
	for buf := make([]byte, 128); ctx.Err() == nil; {
		n, err := unix.Pread(events, buf, 0)
		if err != nil || strings.Contains(string(buf[:n]), "populated 0") {
			return err
		}
		// A change wakes the poll; the time-out only lets ctx be seen.
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(events), Events: unix.POLLPRI}}, 250)
	}
	return fmt.Errorf("its processes do not end: %w", ctx.Err())
}

func removeTree(dir string) error {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = removeTree(filepath.Join(dir, entry.Name())) // a failure shows below
		}
	}
	return unix.Rmdir(dir)
}
