// Package soak puts a supervisor under load and abuse, and checks that it stays
// correct and gives everything back. OPTY_SOAK=full selects the long form, and
// OPTY_SOAK_DIVISOR divides its counts.
package soak

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

// patience ends a wait that has failed. No test may depend on it to pass.
const patience = 3 * time.Minute

var (
	full       = os.Getenv("OPTY_SOAK") == "full"
	divisor, _ = strconv.Atoi(cmp.Or(os.Getenv("OPTY_SOAK_DIVISOR"), "1"))
)

func TestMain(m *testing.M) { harness.Main(m) }

func size(short, long int) int {
	if full {
		return max(short, long/divisor)
	}
	return short
}

// A rig is a world with a supervisor of the test's own. The methods that return
// an error are for any goroutine.
type rig struct {
	*harness.Env
	flags      []string
	supervisor *harness.Supervisor
	process    census.Process
	dir        *os.File
	// racing says that the supervisor was built with -race, whose shadow memory
	// makes its size meaningless.
	racing bool
}

func newRig(t *testing.T, flags ...string) *rig {
	r := &rig{Env: harness.New(t), flags: flags}
	r.dir = r.Open(".")
	r.supervise()
	return r
}

// supervise does without Env.Command, whose time limit is too short for the long form.
func (r *rig) supervise() {
	cmd := exec.Command(harness.Bin+"/opencode-pty-supervisor", append([]string{"--socket", r.Socket}, r.flags...)...)
	cmd.Env, cmd.Dir = r.Vars, "/"
	// No clean-up runs when `go test` times out.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	info, err := buildinfo.ReadFile(cmd.Path)
	harness.Must(r.T, err)
	r.racing = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	r.supervisor = r.SuperviseWith(cmd)
	r.process, _ = census.Find(cmd.Process.Pid)
	r.T.Cleanup(func() { r.stop(syscall.SIGTERM) })
}

// stop ends the supervisor, and fails the test on anything alarming in its log.
func (r *rig) stop(signal syscall.Signal) {
	s := r.supervisor
	if s == nil {
		return
	}
	r.supervisor = nil
	stuck := time.AfterFunc(patience, func() { _ = s.Process.Signal(syscall.SIGQUIT) })
	defer stuck.Stop()
	log := s.Stop(signal)
	for _, alarm := range []string{"DATA RACE", "panic:", "fatal error:", "SIGQUIT", "clean-up failed"} {
		if at := strings.Index(log, alarm); at >= 0 {
			r.T.Errorf("the supervisor logged:\n%.6000s", log[at:])
		}
	}
	if signal == syscall.SIGTERM && !s.ProcessState.Success() {
		r.T.Errorf("the supervisor ended with %v", s.ProcessState)
	}
}

// A conn is closed if it lasts too long, which turns a hang into an error.
type conn struct {
	*client.Conn
	limit *time.Timer
}

func (c conn) Close() {
	c.limit.Stop()
	c.Conn.Close()
}

func (r *rig) dial() (conn, error) {
	fd, err := socket.Connect(r.Socket)
	if err != nil {
		return conn{}, err
	}
	_ = syscall.SetNonblock(fd, true)
	c, err := client.Adopt(fd)
	if err != nil {
		return conn{}, err
	}
	return conn{c, time.AfterFunc(patience, c.Close)}, nil
}

// open makes a request, with a directory unless that is nil.
func (r *rig) open(op string, dir *os.File, params, reply any) (conn, error) {
	c, err := r.dial()
	if err != nil {
		return c, err
	}
	if _, err = c.Do(client.Request{Op: op, Params: params, Dir: dir}, reply); err != nil {
		c.Close()
		return conn{}, fmt.Errorf("%s: %w", op, err)
	}
	return c, nil
}

func (r *rig) ask(op string, params, reply any) error {
	c, err := r.open(op, nil, params, reply)
	if err == nil {
		c.Close()
	}
	return err
}

// start sends a Start.
func (r *rig) start(dir *os.File, argv ...string) (conn, error) {
	var stat syscall.Stat_t
	statErr := syscall.Fstat(int(dir.Fd()), &stat)
	payload, err := wire.Start{Device: stat.Dev, Inode: stat.Ino, Argv: argv}.MarshalBinary()
	if err := errors.Join(statErr, err); err != nil {
		return conn{}, err
	}
	c, err := r.dial()
	if err == nil {
		err = c.Send(wire.TypeStart, payload, dir)
	}
	return c, err
}

// background starts a script, and waits until it prints "ready".
func (r *rig) background(dir *os.File, script string) (api.Target, error) {
	var started api.Started
	c, err := r.open(api.OpStart, dir, api.Launch{Argv: api.Strings{"sh", "-c", script}}, &started)
	if err != nil {
		return api.Target{}, err
	}
	c.Close()
	target := api.Target{ID: started.ID}
	return target, r.await(target, "ready")
}

// A neighbour is a background session, with the numbers of its two processes as other sessions see them.
type neighbour struct {
	api.Target
	shell, leftover string
}

// neighbourName is that of a neighbour's shell.
const neighbourName = "neighbour"

func (r *rig) neighbour(dir *os.File) (n neighbour, err error) {
	n.Target, err = r.background(dir, `printf `+neighbourName+` >/proc/$$/comm; trap '' HUP; trap 'echo signalled' USR1
		setsid sleep 1000 >/dev/null 2>&1 & echo $$ $! ready; while kill -0 $!; do wait; done`)
	if err != nil {
		return n, err
	}
	var page api.Page
	if err := r.ask(api.OpRead, api.Read{Target: n.Target}, &page); err != nil {
		return n, err
	}
	_, err = fmt.Sscanf(page.Lines[0].Text, "%s %s ready", &n.shell, &n.leftover)
	return n, err
}

// answers checks that a new session sees both processes alive, and that its signal arrives.
func (n neighbour) answers(r *rig, dir *os.File) error {
	const script = `grep -q '^State:.[^ZX]' /proc/$1/status && cat /proc/$0/comm && kill -USR1 $0`
	if err := plain(neighbourName+"\r\n", 0, "sh", "-c", script, n.shell, n.leftover)(r, dir); err != nil {
		return fmt.Errorf("signal %+v: %w", n, err)
	}
	return r.await(n.Target, "signalled")
}

func (r *rig) await(target api.Target, pattern string) error {
	var waited api.Waited
	if err := r.ask(api.OpWait, api.Wait{Target: target, Pattern: pattern, Offset: new(0)}, &waited); err != nil {
		return err
	}
	return same(waited.Reason, api.Matched)
}

func (r *rig) remove(target api.Target) error {
	return r.ask(api.OpKill, api.Kill{Target: target, Cleanup: true}, &api.Session{})
}

// finish reads a session to its end, and checks its output and status.
func (c conn) finish(output string, status int) error {
	defer c.Close()
	var got []byte
	exit, err := c.Stream(func(more []byte) error { got = append(got, more...); return nil })
	if err != nil {
		return err
	}
	return errors.Join(same(string(got), output), same(exit.Status(), status))
}

// served checks that a normal client gets its command run.
func (r *rig) served() error {
	c, err := r.start(r.dir, "echo", "served")
	if err != nil {
		return err
	}
	return c.finish("served\r\n", 0)
}

func same[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %.200q, want %.200q", fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}

// eventually is for clean-up, which happens after the last event that a client sees.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(pause)
	}
}
