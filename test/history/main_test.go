// Package history tests that what a command does to its project can be undone.
package history

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eachRepo runs a test in a repository with one commit, and eachDir in an empty directory. The
// notices that are given only once are past, and there is no history yet.
func eachRepo(t *testing.T, test func(t *testing.T, e *h.Env)) { h.EachRepo(t, warmed(test)) }
func eachDir(t *testing.T, test func(t *testing.T, e *h.Env))  { h.EachUser(t, warmed(test)) }

func warmed(test func(t *testing.T, e *h.Env)) func(t *testing.T, e *h.Env) {
	return func(t *testing.T, e *h.Env) {
		e.Inside("true", "--no-history").OK()
		test(t, e)
	}
}

type entry struct {
	ID            int
	Time          time.Time
	Kind          string
	Commands      []string
	Files         int
	Quiet, Undone bool
}

func (e entry) id() string { return strconv.Itoa(e.ID) }

// entries returns the newest first.
func entries(e *h.Env, args ...string) (list []entry) {
	e.T.Helper()
	h.Must(e.T, json.Unmarshal([]byte(e.Opty(append([]string{"history", "--json"}, args...)...).OK().Stdout), &list))
	return list
}

// kinds returns those of the entries, the oldest first.
func kinds(e *h.Env) string {
	e.T.Helper()
	var list []string
	for _, entry := range slices.Backward(entries(e)) {
		list = append(list, entry.Kind)
	}
	return strings.Join(list, " ")
}

// awaitEntry returns the newest once it has that ID.
func awaitEntry(e *h.Env, id int) entry {
	e.T.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if list := entries(e); len(list) > 0 && list[0].ID >= id {
			h.Equal(e.T, list[0].ID, id)
			return list[0]
		}
	}
	e.T.Fatalf("there is no entry %d", id)
	return entry{}
}

// A tree has the mode and the content's sum of each path.
type tree map[string]string

func snapshot(e *h.Env, dirs ...string) tree {
	e.T.Helper()
	found := tree{}
	for _, dir := range append(dirs, e.Project) {
		h.Must(e.T, filepath.WalkDir(e.Path(dir), func(path string, _ fs.DirEntry, _ error) error {
			info, err := os.Lstat(path)
			if err != nil {
				return nil
			}
			var content []byte
			if info.Mode().IsRegular() {
				content, _ = os.ReadFile(path)
			} else if text, err := os.Readlink(path); err == nil {
				content = []byte(text)
			}
			found[strings.TrimPrefix(path, e.Project+"/")] = fmt.Sprintf("%v %d bytes %.4x", info.Mode(), len(content), sha256.Sum256(content))
			return nil
		}))
	}
	return found
}

// isBack fails the test unless the project, and the other directories, are as they were.
func (was tree) isBack(e *h.Env, dirs ...string) {
	e.T.Helper()
	now, both := snapshot(e, dirs...), maps.Clone(was)
	maps.Copy(both, now)
	var differences []string
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if was[path] != now[path] {
			differences = append(differences, fmt.Sprintf("%q was %q, and is %q", path, was[path], now[path]))
		}
	}
	if len(differences) > 0 {
		e.T.Fatalf("%d paths differ:\n%s", len(differences), strings.Join(differences[:min(len(differences), 20)], "\n"))
	}
}

func exists(e *h.Env, name string) bool {
	_, err := os.Lstat(e.Path(name))
	return err == nil
}

func storeOf(e *h.Env) string {
	e.T.Helper()
	indexes, _ := filepath.Glob(e.Path("~/.local/state/opencode-pty/history/app-*/index"))
	h.Equal(e.T, len(indexes), 1)
	return filepath.Dir(indexes[0])
}

func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			size += info.Size()
		}
		return nil
	})
	return size
}

func supervisorPID(e *h.Env) (pid int) {
	e.T.Helper()
	var doctor struct {
		Checks []struct{ Name, Detail string }
	}
	h.Must(e.T, json.Unmarshal([]byte(e.Opty("doctor", "--json").Stdout), &doctor))
	_, err := fmt.Sscanf(doctor.Checks[0].Detail, "process %d,", &pid)
	h.Must(e.T, err)
	return pid
}

// onTerminal runs opty with a line typed ahead, and returns all that it showed.
func onTerminal(e *h.Env, typed string, args ...string) (shown string, status int) {
	e.T.Helper()
	cmd := e.Command(append([]string{"opty"}, args...)...)
	master, err := pty.StartWithAttrs(cmd, &pty.Winsize{Cols: 80, Rows: 24}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Credential: cmd.SysProcAttr.Credential})
	h.Must(e.T, err)
	defer master.Close()
	_, _ = master.WriteString(typed)
	output, _ := io.ReadAll(master)
	_ = cmd.Wait()
	return string(output), cmd.ProcessState.ExitCode()
}
