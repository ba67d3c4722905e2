package soak

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
)

// memorySlack is what the Go runtime may keep of a heap that has shrunk.
const memorySlack = 24 << 20

// processesAtRest are the supervisor, the workspace that stands by, and its commands' PID 1.
const processesAtRest = 3

// holdings are what a supervisor has, and must give back.
type holdings struct {
	Processes, Descriptors, Goroutines, Mounts, Cgroups, Sessions, Workspaces int
}

func (r *rig) holdings() holdings {
	r.T.Helper()
	var status api.Status
	harness.Must(r.T, r.ask(api.OpStatus, api.None{}, &status))
	return holdings{
		Processes: len(census.Tree(r.process.PID)), Descriptors: descriptors(r.process) - splicePipes(r.process), Goroutines: status.Goroutines,
		Mounts: r.mounts(r.process), Cgroups: r.cgroups(), Sessions: status.Sessions, Workspaces: status.Workspaces,
	}
}

// A baseline is the state of a supervisor that has no workspace but the one that
// stands by.
type baseline struct {
	holdings
	memory int64
}

// baseline is taken after a first session, since some things are made on first
// use and kept. Connections close a moment after their last frame, so it waits
// for several equal counts in a row.
func (r *rig) baseline() baseline {
	r.T.Helper()
	harness.Must(r.T, r.served())
	var last holdings
	equal := 0
	eventually(r.T, func() error {
		r.clean()
		now := r.holdings()
		if equal++; now != last || now.Processes != processesAtRest {
			equal = 0
		}
		if last = now; equal < 3 {
			return fmt.Errorf("the supervisor does not come to rest: %+v", now)
		}
		return nil
	})
	if last.Cgroups == 0 {
		r.T.Log("there is no cgroup to work in here, so none is counted")
	}
	return baseline{last, r.memory()}
}

func (r *rig) returnsTo(b baseline) {
	r.T.Helper()
	eventually(r.T, func() error {
		r.clean()
		now := r.holdings()
		// The baseline may have counted a connection that was closing.
		now.Descriptors, now.Goroutines = max(now.Descriptors, b.Descriptors), max(now.Goroutines, b.Goroutines)
		if now != b.holdings {
			return fmt.Errorf("the supervisor holds %+v, and began with %+v", now, b.holdings)
		}
		return nil
	})
	// An idle Go program collects its garbage every two minutes, and only the
	// long form can wait for that.
	limit := b.memory + int64(size(4, 1))*memorySlack
	for deadline := time.Now().Add(6 * time.Minute); r.memory() > limit; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			r.T.Fatalf("the supervisor has %d KiB, and began with %d", r.memory()>>10, b.memory>>10)
		}
	}
	r.T.Logf("back at %+v, with %d KiB against %d", b.holdings, r.memory()>>10, b.memory>>10)
}

// clean ends the idle workspaces.
func (r *rig) clean() {
	r.T.Helper()
	c, err := r.open(api.OpClean, r.dir, api.Clean{All: true}, &api.Cleaned{})
	harness.Must(r.T, err)
	c.Close()
}

func (r *rig) memory() int64 {
	r.T.Helper()
	if r.racing {
		return 0
	}
	size, err := r.process.Memory("Anonymous")
	harness.Must(r.T, err)
	return size
}

func descriptors(p census.Process) int {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID))
	return len(entries)
}

// splicePipes counts the ends of the pipes that Go keeps in a pool after splicing, until its second
// garbage collection, which may be four minutes later. Such a pipe is large, and has both ends there.
func splicePipes(p census.Process) (count int) {
	const spliceSize = 1 << 20
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID))
	ends := map[string]int{}
	for _, path := range paths {
		target, _ := os.Readlink(path)
		if ends[target]++; !strings.HasPrefix(target, "pipe:") || ends[target] != 2 {
			continue
		}
		if pipe, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			if size, _ := unix.FcntlInt(pipe.Fd(), unix.F_GETPIPE_SZ, 0); size == spliceSize {
				count += 2
			}
			_ = pipe.Close()
		}
	}
	return count
}

// mounts counts only this world's: the host's come and go.
func (r *rig) mounts(p census.Process) (count int) {
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", p.PID))
	for line := range strings.Lines(string(table)) {
		if strings.Contains(line, r.Dir) {
			count++
		}
	}
	return count
}

// cgroups counts the supervisor's subtree, which it names from its socket.
func (r *rig) cgroups() (count int) {
	parent, _ := cgroup.CurrentDir()
	hash := sha256.Sum256([]byte(r.Socket))
	_ = filepath.WalkDir(fmt.Sprintf("%s/opty-%x", parent, hash[:8]), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			count++
		}
		return nil
	})
	return count
}
