package history

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
)

// unrecordedMarker is left by sessions without history. No supervisor locks it.
const unrecordedMarker = "unrecorded"

// A Marker tells other supervisors, and the next if this one is killed, which commands may have
// changed the project since the last checkpoint. It is locked while its supervisor lives. It
// has a line for each command, with First, a space and the text, and then an empty line.
type Marker struct{ file *os.File }

// NewMarker makes the store if there is none, and returns a marker without commands.
func (s *Store) NewMarker() (*Marker, error) {
	if err := s.ensure(); err != nil {
		return nil, err
	}
	// Under the lock, nobody takes it for a dead one.
	lock, err := filelock.Dir(s.dir)
	if err != nil {
		return nil, err
	}
	defer filelock.Release(lock)
	file, err := os.OpenFile(s.dir+"/running/"+s.id, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return &Marker{file}, unix.Flock(int(file.Fd()), unix.LOCK_EX)
}

// Set records the commands.
func (m *Marker) Set(runs []Run) {
	var text []byte
	for _, run := range runs[:min(len(runs), MaxRuns)] {
		text = fmt.Appendf(text, "%d %s\n", run.First, run.Command)
	}
	_, _ = m.file.WriteAt(append(text, '\n'), 0) // on a full disk, only the names are lost
}

// Exists reports whether the marker, and so its store, is still in the state directory.
func (m *Marker) Exists() bool {
	var stat unix.Stat_t
	return unix.Fstat(int(m.file.Fd()), &stat) == nil && stat.Nlink > 0
}

// Close leaves the marker to the next checkpoint, which removes it.
func (m *Marker) Close() { filelock.Release(m.file) }

// NoteUnrecorded tells the next checkpoint, if the project has a history, that a session
// which it does not record may have made changes.
func (o Options) NoteUnrecorded(projectDir string) {
	if fd, err := unix.Open(o.dirOf(projectDir)+"/running/"+unrecordedMarker, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600); err == nil {
		_ = unix.Close(fd)
	}
}

// markers is what those of other supervisors say.
type markers struct {
	runs []Run
	// unknown says that sessions have run whose policy we do not know.
	unknown bool
	// anyLives says that another supervisor has the store in use.
	anyLives bool
	dead     []string
}

func (s *Store) readMarkers() (m markers) {
	entries, _ := os.ReadDir(s.dir + "/running")
	for _, entry := range entries {
		if entry.Name() == s.id {
			continue
		}
		file, err := os.Open(s.dir + "/running/" + entry.Name())
		if err != nil {
			continue
		}
		if errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
			m.anyLives = true
		} else {
			m.dead = append(m.dead, file.Name())
		}
		text, _ := io.ReadAll(file)
		filelock.Release(file)
		for line := range strings.Lines(string(text)) {
			number, command, isRun := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			if !isRun {
				break
			}
			first, _ := strconv.ParseInt(number, 10, 64)
			m.runs = append(m.runs, Run{command, first})
		}
		m.unknown = m.unknown || len(m.runs) > 0 || entry.Name() == unrecordedMarker
	}
	return m
}

func (m markers) forgetDead() {
	for _, path := range m.dead {
		_ = os.Remove(path)
	}
}
