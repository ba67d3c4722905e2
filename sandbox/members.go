package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// maxListings bounds one scan. Its caller tries again if the result is not certain.
const maxListings = 16

// members finds the processes of one sandbox, among those of its neighbours. A process
// belongs to the sandbox whose mount namespace it is in, since the seccomp filter lets
// it neither leave that nor make another.
type members struct {
	// namespace is the text of a member's /proc/PID/ns/mnt, and mountTable its mountinfo.
	namespace  string
	mountTable *os.File
	// The candidates are those in the cgroup. Without one, they are all that proc lists.
	cgroupDir string
	proc      *os.File
	census    *census

	mu sync.Mutex
	// found are the members that the last scan found. A process that exits loses its
	// namespace before its locks and ports, so these count until they are zombies.
	found map[int]bool
}

// A verdict says whose a process is.
type verdict int

const (
	ours verdict = iota
	others
	// gone is a process that has exited or is exiting, and whose is no longer known.
	gone
	// unknown is a process that could not be examined just now.
	unknown
)

// scan returns the members, and sends each the signal unless that is 0.
//
// A process can fork and exit between the listing and our look at it, and its child is
// then in no list. So scan lists again until no process that is new to it has vanished.
// Only then is the result certain.
func (m *members) scan(signal unix.Signal) (pids []int, certain bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	examined := map[int]bool{}
	for pid := range m.found {
		if m.examine(candidate{pid: pid}, signal) == ours {
			pids, examined[pid] = append(pids, pid), true
		}
	}
	for listing := 0; listing < maxListings && !certain; listing++ {
		candidates, err := m.candidates()
		// One listing of /proc can also miss a child whose PID has wrapped round.
		certain = err == nil && (listing > 0 || m.cgroupDir != "")
		for _, c := range slices.Backward(candidates) { // the newest first, while they last
			if examined[c.pid] {
				continue
			}
			whose := m.examine(c, signal)
			examined[c.pid], certain = whose != unknown, certain && (whose == ours || whose == others)
			if whose == ours {
				pids = append(pids, c.pid)
			}
		}
	}
	m.found = map[int]bool{}
	for _, pid := range pids {
		m.found[pid] = true
	}
	return pids, certain
}

func (m *members) candidates() ([]candidate, error) {
	if m.cgroupDir == "" {
		return m.census.candidates(m.proc, m.namespace)
	}
	procs, err := readAt(unix.AT_FDCWD, m.cgroupDir+"/cgroup.procs")
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) {
		return nil, nil // only an empty cgroup can be removed
	}
	var candidates []candidate
	for field := range strings.FieldsSeq(procs) {
		pid, _ := strconv.Atoi(field)
		candidates = append(candidates, candidate{pid: pid})
	}
	return candidates, err
}

// dirOf returns a process's directory. A cgroup gives PIDs as the caller sees them, and
// proc as the sandbox does.
func (m *members) dirOf(pid int) (dir string) {
	if m.cgroupDir != "" {
		return "/proc/" + strconv.Itoa(pid)
	}
	withFD(m.proc, func(fd int) { dir = fmt.Sprintf("/proc/self/fd/%d/%d", fd, pid) })
	return dir
}

// examine looks at a process and signals it through one descriptor, so a PID that is
// used again meanwhile cannot make it signal a stranger.
func (m *members) examine(c candidate, signals ...unix.Signal) verdict {
	dir, err := unix.Open(m.dirOf(c.pid), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if hasVanished(err) {
		return gone
	}
	if err != nil {
		return unknown
	}
	defer unix.Close(dir)
	whose, namespace := m.judgeThread(dir, ".")
	if m.census.remember(c, namespace); whose == gone {
		whose = m.judgeWithoutLeader(dir, c.pid)
	}
	for _, signal := range signals {
		if whose == ours && signal != 0 {
			_ = unix.PidfdSendSignal(dir, signal, nil, 0)
		}
	}
	return whose
}

// judgeThread also returns the thread's mount namespace, if it could be read.
func (m *members) judgeThread(dir int, thread string) (whose verdict, namespace string) {
	var link [32]byte
	n, err := unix.Readlinkat(dir, thread+"/ns/mnt", link[:])
	switch namespace = string(link[:max(n, 0)]); {
	case namespace == m.namespace:
		return ours, namespace
	case err == nil:
		return others, namespace
	case hasVanished(err):
		return gone, ""
	}
	// The link is closed to us if the thread runs a program that we may not read. Its
	// mountinfo never is. That is empty only after a chroot, and nobody would end such a
	// process if every sandbox took it for another's.
	theirs, err := readAt(dir, thread+"/mountinfo")
	if hasVanished(err) || errors.Is(err, unix.EINVAL) {
		return gone, ""
	}
	own, ownErr := io.ReadAll(io.NewSectionReader(m.mountTable, 0, 1<<30))
	mountID, _, _ := strings.Cut(theirs, " ")
	switch {
	case err != nil || ownErr != nil:
		return unknown, ""
	case theirs == "" || strings.Contains("\n"+string(own), "\n"+mountID+" "):
		return ours, ""
	}
	return others, ""
}

// judgeWithoutLeader is for a process whose first thread has exited. Others may run on.
func (m *members) judgeWithoutLeader(dir, pid int) verdict {
	threads, err := listPIDs(dir, "task")
	if err != nil && !hasVanished(err) {
		return unknown
	}
	for _, thread := range slices.Backward(threads) {
		if whose, _ := m.judgeThread(dir, "task/"+strconv.Itoa(thread.pid)); whose != gone {
			return whose
		}
	}
	switch stat := statOf(dir, "stat"); {
	case stat.state == "" || stat.state == "X" || stat.state == "Z" && stat.threads == 1:
		return gone
	case m.found[pid]:
		return ours
	case stat.threads > 1: // a new thread may have taken over since the listing
		return unknown
	}
	return gone
}

// signalOnce signals the present members, and not the processes that they start in
// response. The oldest go first, or a shell could see its child die and run its next command.
func (m *members) signalOnce(signals ...unix.Signal) {
	pids, _ := m.scan(0)
	born := map[int]uint64{}
	for _, pid := range pids {
		born[pid] = statOf(unix.AT_FDCWD, m.dirOf(pid)+"/stat").born
	}
	slices.SortFunc(pids, func(a, b int) int { return cmp.Or(cmp.Compare(born[a], born[b]), a-b) })
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pid := range pids {
		m.examine(candidate{pid: pid}, signals...)
	}
}

// continueUnexecuted continues a member that is stopped, and still has the launcher's name.
func (m *members) continueUnexecuted() {
	pids, _ := m.scan(0)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pid := range pids {
		if stat := statOf(unix.AT_FDCWD, m.dirOf(pid)+"/stat"); stat.state == "T" && stat.name == launcherName {
			m.examine(candidate{pid: pid}, unix.SIGCONT)
		}
	}
}

func (m *members) dirs() (dirs []string) {
	pids, _ := m.scan(0)
	for _, pid := range pids {
		dirs = append(dirs, m.dirOf(pid))
	}
	return dirs
}
