package supervisor

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
)

const maxLogSize = 4 << 20

// openLog writes JSON lines to stderr, or on demand to a file in the state directory.
func openLog(toFile bool, stateDir string) (*slog.Logger, error) {
	if !toFile {
		return slog.New(slog.NewJSONHandler(os.Stderr, nil)), nil
	}
	file := &logFile{path: filepath.Join(stateDir, "supervisor.log")}
	if err := file.open(); err != nil {
		return nil, fmt.Errorf("open the log (set XDG_STATE_HOME to keep it elsewhere): %w", err)
	}
	return slog.New(slog.NewJSONHandler(file, nil)), nil
}

// A logFile keeps one older file, named with ".1", when it grows too large.
type logFile struct {
	path string

	mu   sync.Mutex
	file *os.File
	size int64
}

func (l *logFile) open() error {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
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
	if info, err := file.Stat(); err == nil {
		l.size = info.Size()
	}
	return nil
}

func (l *logFile) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size += int64(len(line)); l.size > maxLogSize {
		_ = l.open() // or go on with the old file
	}
	return l.file.Write(line)
}
