package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/socket"
)

// toolchains and caches furnish the scratch home. What they cost a session is
// their mounts, so their content does not matter.
var (
	toolchains = []string{".nvm/versions/node/v22.0.0/bin", ".cargo/bin", ".pyenv/shims", "go/bin", ".local/bin"}
	caches     = []string{".rustup/toolchains/stable", ".npm/_cacache", ".cargo/registry", ".cache/pip", "go/pkg/mod/cache/download"}
)

// A world is a scratch home with a git project, and a supervisor that serves it.
type world struct {
	options
	ctx                             context.Context
	bin, dir, home, project, socket string
	env                             []string
	supervisor                      *exec.Cmd
	// stderr is a file, so that no goroutine copies it while the clock runs.
	stderr *os.File
}

// unavailable says that a program to compare with is missing or does not run here.
type unavailable struct{ error }

func isUnavailable(err error) bool { return errors.As(err, &unavailable{}) }

func need(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return unavailable{fmt.Errorf("%s is not installed", program)}
		}
	}
	return nil
}

func inWorld(ctx context.Context, o options, measure func(*world) ([]row, error)) (_ []row, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(max(o.scale, 1)*float64(5*time.Minute)))
	defer cancel()
	w := &world{options: o, ctx: ctx}
	if w.bin, err = filepath.Abs(cmp.Or(os.Getenv("OPTY_TEST_BIN"), "bin")); err != nil {
		return nil, err
	}
	if w.dir, err = os.MkdirTemp("", "opty-bench-"); err != nil {
		return nil, err
	}
	defer w.close()
	if err := w.furnish(); err != nil {
		return nil, err
	}
	if err := w.supervise(); err != nil {
		return nil, err
	}
	// The first session makes the workspace, and hears what is said only once.
	if _, err := w.output(w.opty("run", "--", noOp)...); err != nil {
		return nil, err
	}
	if err := w.stderr.Truncate(0); err != nil {
		return nil, err
	}
	return measure(w)
}

func (w *world) furnish() (err error) {
	w.home, w.socket = w.dir+"/home", w.dir+"/supervisor.sock"
	if w.stderr, err = os.OpenFile(w.dir+"/stderr", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	path := ""
	for _, dir := range toolchains {
		path += w.home + "/" + dir + ":"
		err = errors.Join(err, os.MkdirAll(w.home+"/"+dir, 0o755))
	}
	for _, dir := range caches {
		err = errors.Join(err, os.MkdirAll(w.home+"/"+dir, 0o755))
	}
	w.env = []string{"HOME=" + w.home, "OPTY_SOCKET=" + w.socket, "PATH=" + path + "/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "TERM=xterm-256color"}
	err = errors.Join(err, os.WriteFile(w.home+"/.gitconfig", []byte("[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"), 0o644))
	if err == nil {
		w.project, err = w.newProject()
	}
	return err
}

func (w *world) newProject() (string, error) {
	dir, err := os.MkdirTemp(w.home, "project-")
	if err != nil {
		return "", err
	}
	return dir, w.run(w.command("git", "init", "-q", dir))
}

func (w *world) supervise() error {
	cmd := w.command(w.bin+"/opencode-pty-supervisor", "--on-demand", "--max-sessions", "256", "--socket", w.socket)
	cmd.Dir, cmd.Stderr = "/", nil
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	messages, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start the supervisor (run make build first): %w", err)
	}
	w.supervisor = cmd
	if said, _ := io.ReadAll(messages); len(said) > 0 {
		return errors.New(string(said))
	}
	return nil
}

func (w *world) close() {
	if w.supervisor != nil {
		_, _ = w.supervisor.Process.Signal(syscall.SIGTERM), w.supervisor.Wait()
	}
	_ = w.stderr.Close()
	_ = exec.Command("chmod", "-R", "u+rwX", w.dir).Run()
	_ = os.RemoveAll(w.dir)
}

func (w *world) command(argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = w.project, w.env, w.stderr
	return cmd
}

func (w *world) opty(args ...string) []string { return append([]string{w.bin + "/opty"}, args...) }

func (w *world) run(cmd *exec.Cmd) error { return w.explain(cmd, cmd.Run()) }

func (w *world) output(argv ...string) (string, error) {
	cmd := w.command(argv...)
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), w.explain(cmd, err)
}

// explain adds the last thing that a command said to its error.
func (w *world) explain(cmd *exec.Cmd, err error) error {
	if err == nil {
		return nil
	}
	said, _ := os.ReadFile(w.stderr.Name())
	said = said[max(len(said)-400, 0):]
	return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, strings.ReplaceAll(string(said), w.dir, ""))
}

func (w *world) dial() (*client.Conn, error) {
	fd, err := socket.Connect(w.socket)
	if err != nil {
		return nil, err
	}
	return client.Adopt(fd)
}

// cleanUp runs a command even after an interrupt.
func (w *world) cleanUp(argv ...string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = w.env
	_ = cmd.Run()
}
