package supervisor

import (
	"fmt"
	"log/slog"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/project"
)

const maxLogSize = 4 << 20

// openLog writes JSON lines to stderr, or on demand to a file in the state directory.
func openLog(toFile bool, state project.Dir) (*slog.Logger, error) {
	if !toFile {
		return slog.New(slog.NewJSONHandler(os.Stderr, nil)), nil
	}
	file := &logFile{state: state, path: string(state) + "/supervisor.log"}
	if err := file.open(); err != nil {
		return nil, fmt.Errorf("open the log (set XDG_STATE_HOME to keep it elsewhere): %w", err)
	}
	return slog.New(slog.NewJSONHandler(file, nil)), nil
}

// A logFile keeps one older file, named with ".1", when it grows too large. If it is
// removed, it is made again.
type logFile struct {
	state project.Dir
	path  string

	mu   sync.Mutex
	file *os.File
}

func (l *logFile) open() error {
	if err := l.state.Ensure(); err != nil {
		return err
	}
	if info, err := os.Stat(l.path); err == nil && info.Size() > maxLogSize {
		_ = os.Rename(l.path, l.path+".1")
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_ = l.file.Close()
	l.file = file
	return nil
}

func (l *logFile) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var stat unix.Stat_t
	removed := unix.Fstat(int(l.file.Fd()), &stat) == nil && stat.Nlink == 0
	if removed || stat.Size > maxLogSize {
		_ = l.open() // or go on with the old file
	}
	return l.file.Write(line)
}
