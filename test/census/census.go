// Package census reads from /proc what a tree of processes holds and uses.
package census

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Process is one that existed when the census was taken.
type Process struct {
	PID, Parent int
	// Born tells it apart from a later process with the same PID.
	Born   string
	Name   string
	Zombie bool
	// Depth is 0 for the root of a tree, 1 for its children, and so on.
	Depth int
}

// Find returns the process that has the PID now.
func Find(pid int) (p Process, found bool) {
	stat := read(pid, "stat")
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	if open < 0 || len(fields) < 20 {
		return Process{}, false
	}
	parent, _ := strconv.Atoi(fields[1])
	return Process{PID: pid, Parent: parent, Born: fields[19], Name: stat[open+1 : end], Zombie: fields[0] == "Z"}, true
}

// Tree returns a process and its descendants, parents first.
func Tree(root int) []Process {
	top, found := Find(root)
	if !found {
		return nil
	}
	children := map[int][]Process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, found := Find(pid); found {
				children[p.Parent] = append(children[p.Parent], p)
			}
		}
	}
	tree := []Process{top}
	for i := 0; i < len(tree); i++ {
		for _, child := range children[tree[i].PID] {
			child.Depth = tree[i].Depth + 1
			tree = append(tree, child)
		}
	}
	return tree
}

// Alive reports whether this very process still runs.
func (p Process) Alive() bool {
	now, found := Find(p.PID)
	return found && now.Born == p.Born && !now.Zombie
}

// Signal reaches this very process or none, even if its PID has been reused.
func (p Process) Signal(signal unix.Signal) error {
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	if !p.Alive() {
		return unix.ESRCH
	}
	return unix.PidfdSendSignal(pidfd, signal, nil, 0)
}

// Memory returns a figure of smaps_rollup in bytes, such as Pss or Anonymous.
func (p Process) Memory(figure string) (int64, error) {
	var kib int64
	_, rest, _ := strings.Cut(read(p.PID, "smaps_rollup"), "\n"+figure+":")
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("read the %s of process %d: %w", figure, p.PID, err)
	}
	return kib << 10, nil
}

// CPU returns how long the process's present threads have run. Unlike the times
// in stat, it is not rounded to clock ticks.
func (p Process) CPU() (time.Duration, error) {
	var total time.Duration
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID))
	if len(files) == 0 {
		return 0, fmt.Errorf("process %d has no schedstat", p.PID)
	}
	for _, file := range files {
		var ns int64
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), &ns) // the thread may have ended
		total += time.Duration(ns)
	}
	return total, nil
}

func read(pid int, file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return string(text)
}
