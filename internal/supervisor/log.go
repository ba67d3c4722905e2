package supervisor

import (
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"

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

// A logFile keeps one older file, named with ".1", when it grows too large. If the state
// directory is removed, the log moves to the new one once a launch has made that.
type logFile struct {
	state project.Dir
	path  string

	mu   sync.Mutex
	file *os.File
	size int64
	dir  fs.FileInfo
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
	l.file, l.size = file, 0
	l.dir, _ = os.Stat(string(l.state))
	if info, err := file.Stat(); err == nil {
		l.size = info.Size()
	}
	return nil
}

func (l *logFile) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	dir, err := os.Stat(string(l.state))
	if l.size += int64(len(line)); l.size > maxLogSize || err == nil && !os.SameFile(dir, l.dir) {
		_ = l.open() // or go on with the old file
	}
	return l.file.Write(line)
}
