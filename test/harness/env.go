package harness

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Ordinary is the user and group that root runs the unprivileged half of a test
// as. It has no account, like many users of containers and directory services.
const Ordinary = 4242

// patience ends a command that hangs. No test may depend on it to pass.
const patience = 3 * time.Minute

// An Env is one user's scratch world.
type Env struct {
	T   testing.TB
	UID int
	// Dir holds all the rest, and is not visible to sessions.
	Dir, Home, Project, Socket string
	// Vars is the environment of the commands that the test runs.
	Vars []string
}

// New returns a world for the user who runs the test.
func New(t testing.TB) *Env { return NewAs(t, os.Geteuid()) }

// EachUser runs a test in parallel as root and as an ordinary user, or if the
// tests do not run as root, as their own user only.
func EachUser(t *testing.T, test func(t *testing.T, e *Env)) {
	t.Parallel()
	users := map[string]int{"user": os.Geteuid()}
	if os.Geteuid() == 0 {
		users = map[string]int{"root": 0, "user": Ordinary}
	}
	for name, uid := range users {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, NewAs(t, uid))
		})
	}
}

// EachRepo runs a test in a repository with one commit, by a user who has a git identity.
func EachRepo(t *testing.T, test func(t *testing.T, e *Env)) {
	Need(t, "git", "git")
	EachUser(t, func(t *testing.T, e *Env) {
		e.Write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
		e.Outside("git init -q && echo one > file && git add . && git commit -qm one").OK()
		test(t, e)
	})
}

// NewAs returns a world for a user. Only root can name another than itself.
func NewAs(t testing.TB, uid int) *Env {
	t.Helper()
	dir, err := os.MkdirTemp("", "opty-test-")
	Must(t, err)
	dir, err = filepath.EvalSymlinks(dir)
	Must(t, err)
	e := &Env{T: t, UID: uid, Dir: dir, Home: dir + "/home", Project: dir + "/home/code/app", Socket: dir + "/run/supervisor.sock"}
	e.Vars = []string{"HOME=" + e.Home, "OPTY_SOCKET=" + e.Socket, "PATH=" + Bin + ":/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "TERM=xterm-256color"}
	e.Vars = append(e.Vars, "GORACE=atexit_sleep_ms=0") // or each program that looks for races lingers a second
	Must(t, os.MkdirAll(e.Project, 0o755))
	Must(t, os.Mkdir(dir+"/run", 0o700))
	e.Own(dir)
	t.Cleanup(e.close)
	return e
}

// close starts a supervisor first, to clear the cgroups of one that was killed.
func (e *Env) close() {
	for _, args := range [][]string{{"opty", "denials"}, {"opty", "shutdown"}} {
		cmd := e.Command(args...)
		cmd.Dir = "/"
		_ = cmd.Run()
	}
	if e.T.Failed() {
		log := e.Log()
		e.T.Logf("the supervisor's log ended:\n%s", log[max(len(log)-3000, 0):])
	}
	_ = exec.Command("chmod", "-R", "u+rwX", e.Dir).Run()
	if err := os.RemoveAll(e.Dir); err != nil {
		e.T.Error(err)
	}
}

// Log returns what supervisors started on demand have logged.
func (e *Env) Log() string {
	log, _ := os.ReadFile(e.Home + "/.local/state/opencode-pty/supervisor.log")
	return string(log)
}

// Own gives a tree to the world's user.
func (e *Env) Own(path string) {
	if e.UID != os.Geteuid() {
		Must(e.T, filepath.WalkDir(path, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, e.UID, e.UID) }))
	}
}

// Path resolves a name: ~/ is the home, and other relative names are in the project.
func (e *Env) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(e.Home, rest)
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(e.Project, name)
}

// Write makes a file of the user's, executable if it begins with #!, and returns its path.
func (e *Env) Write(name, content string) string {
	e.T.Helper()
	path, mode := e.Path(name), fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	top := path
	for _, err := os.Stat(filepath.Dir(top)); err != nil; _, err = os.Stat(filepath.Dir(top)) {
		top = filepath.Dir(top)
	}
	Must(e.T, os.MkdirAll(filepath.Dir(path), 0o755))
	// A child forked meanwhile would hold it open for writing, and exec would fail.
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, []byte(content), mode)
	syscall.ForkLock.RUnlock()
	Must(e.T, err)
	e.Own(top)
	return path
}

// Read returns a file's content.
func (e *Env) Read(name string) string {
	e.T.Helper()
	content, err := os.ReadFile(e.Path(name))
	Must(e.T, err)
	return string(content)
}

// Config writes the supervisor's config file.
func (e *Env) Config(content string) { e.Write("~/.config/opencode-pty/config.toml", content) }

// Command prepares a command outside the sandbox, as the user, in the project.
func (e *Env) Command(argv ...string) *exec.Cmd {
	name := argv[0]
	if _, err := os.Stat(filepath.Join(Bin, name)); err == nil {
		name = filepath.Join(Bin, name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	e.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, argv[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = e.Project, e.Vars, &syscall.SysProcAttr{}, 10*time.Second
	if e.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(e.UID), Gid: uint32(e.UID)}
	}
	return cmd
}

// A Result is how a command went.
type Result struct {
	Stdout, Stderr string
	Status         int

	t   testing.TB
	cmd *exec.Cmd
}

// Exec runs a prepared command to its end.
func (e *Env) Exec(cmd *exec.Cmd) Result {
	e.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		e.T.Fatal(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), e.T, cmd}
}

// Opty runs opty.
func (e *Env) Opty(args ...string) Result {
	e.T.Helper()
	return e.Exec(e.Command(append([]string{"opty"}, args...)...))
}

// Inside runs a shell script under `opty run` with the flags.
func (e *Env) Inside(script string, flags ...string) Result {
	e.T.Helper()
	return e.Opty(append(append([]string{"run"}, flags...), "--", "sh", "-c", script)...)
}

// Outside runs a shell script without a sandbox.
func (e *Env) Outside(script string) Result {
	e.T.Helper()
	return e.Exec(e.Command("sh", "-c", script))
}

// Start runs a shell script under `opty start`, and returns the session's ID.
func (e *Env) Start(script string, flags ...string) string {
	e.T.Helper()
	return strings.TrimSpace(e.Opty(append(append([]string{"start"}, flags...), "--", "sh", "-c", script)...).OK().Stdout)
}

// Exits fails the test unless the command gave that status.
func (r Result) Exits(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%q gave status %d, want %d\nstdout: %s\nstderr: %s", r.cmd.Args, r.Status, status, r.Stdout, r.Stderr)
	}
	return r
}

// OK fails the test unless the command succeeded.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Fails fails the test unless the command itself, not opty, reported a failure.
func (r Result) Fails() Result {
	r.t.Helper()
	if r.Status == 0 || r.Status == 125 {
		r.t.Fatalf("%q gave status %d, want a failure of the command\nstdout: %s\nstderr: %s", r.cmd.Args, r.Status, r.Stdout, r.Stderr)
	}
	return r
}

// A Job is a command that runs beside the test, and is killed at its end.
type Job struct {
	*exec.Cmd
	Stdin  io.WriteCloser
	Stdout *bufio.Reader

	t      testing.TB
	stderr bytes.Buffer
}

// Spawn starts a prepared command with pipes for its streams.
func (e *Env) Spawn(cmd *exec.Cmd) *Job {
	e.T.Helper()
	j := &Job{Cmd: cmd, t: e.T}
	var err error
	j.Stdin, err = cmd.StdinPipe()
	Must(e.T, err)
	stdout, err := cmd.StdoutPipe()
	Must(e.T, err)
	j.Stdout, cmd.Stderr = bufio.NewReader(stdout), &j.stderr
	Must(e.T, cmd.Start())
	e.T.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return j
}

// Line waits for the next line of stdout.
func (j *Job) Line() string {
	j.t.Helper()
	line, err := j.Stdout.ReadString('\n')
	if err != nil {
		_ = j.Wait()
		j.t.Fatalf("%q ended after %q: %v\nstderr: %s", j.Args, line, j.ProcessState, &j.stderr)
	}
	return strings.TrimRight(line, "\r\n")
}

// Finish waits for the job's end, and returns the rest of its output.
func (j *Job) Finish() Result {
	rest, _ := io.ReadAll(j.Stdout)
	_ = j.Wait()
	return Result{string(rest), j.stderr.String(), j.ProcessState.ExitCode(), j.t, j.Cmd}
}

// At returns the world with another working directory.
func (e *Env) At(dir string) *Env {
	moved := *e
	moved.Project = e.Path(dir)
	return &moved
}

// UseNewGit puts a current git first on PATH, inside and outside. It replaces the config.
func (e *Env) UseNewGit() {
	e.T.Helper()
	prefix := NewGit(e.T)
	e.Vars = append(e.Vars, "PATH="+Bin+":"+prefix+"/bin:/usr/bin:/bin")
	e.Config("ro = [" + strconv.Quote(prefix) + "]")
	Equal(e.T, e.Inside("git --version").OK().Stdout, e.Outside(prefix+"/bin/git --version").OK().Stdout)
}
