package route

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/socket"
)

// socketName is the socket in a run's directory.
const socketName = "link"

// A registration keeps an agent registered, across restarts of the supervisor.
type registration struct {
	workdir *os.File
	request api.Register
	// trusted says that the user vouches for the settings.
	trusted bool
	// project and socket stay the same for the whole run.
	project, socket string
	// dir is the run's own, in the state directory.
	dir      string
	listener *os.File
	// unshare gives up our own hold on the placeholders, which keeps them while no supervisor runs.
	unshare func()

	mu    sync.Mutex
	conn  *client.Conn // nil once closed
	token string
	// refusal is what the check of the settings found after a restart.
	refusal error
}

// A pass is all that it takes to run one of the agent's commands.
type pass struct {
	// Refusal, if set, says why none can run.
	Refusal string
	Agent   string
	// Opty is the program, and Socket the supervisor's.
	Opty, Socket, Token string
	// Dir is where the agent works.
	Project, Dir, Home, Scratch string
	// UserPath is the user's PATH, and HostPath that of what runs on the host.
	UserPath, HostPath string
	// RunDir is the run's own.
	RunDir string
	// Flags are for each `opty run`, and so is each of Shown that exists by then.
	Flags, Shown api.Strings
}

// command returns the arguments of the `opty run` for argv, which is given the flags too.
func (p pass) command(flags []string, argv ...string) []string {
	args := slices.Concat([]string{p.Opty, "run", "--host", p.Token}, p.Flags, []string{"--project", p.Project, "--workdir", "."}, flags)
	for _, path := range p.Shown {
		if unix.Access(path, unix.F_OK) == nil {
			args = append(args, "--ro", path)
		}
	}
	return slices.Concat(args, []string{"--"}, argv)
}

func newRegistration(workdir string, request api.Register, trusted bool) (g *registration, err error) {
	g = &registration{request: request, trusted: trusted}
	if g.workdir, err = client.OpenDir(workdir); err != nil {
		return nil, err
	}
	registered, err := g.register()
	if err != nil {
		return nil, err
	}
	g.project, g.request.Project = registered.Project, registered.Project
	g.unshare = placeholder.In(registered.StateDir).Share(registered.Guarded)
	if registered.MainProcessOnly {
		err = errors.New("the supervisor serves only the main process of one service, so an agent's commands cannot reach it; set OPTY_SOCKET to another")
	}
	if err == nil {
		g.socket, err = socket.Path()
	}
	if err == nil {
		err = g.listen(registered.StateDir + "/agents")
	}
	if err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *registration) register() (registered api.Registered, err error) {
	conn, _, err := client.Request{Op: api.OpRegister, Params: g.request, Dir: g.workdir, Start: true}.Open(&registered)
	if err == nil {
		g.conn, g.token = conn, registered.Token
	}
	return registered, err
}

// listen makes the run's directory, and removes those of runs that were killed.
func (g *registration) listen(runs string) error {
	sockets, _ := filepath.Glob(runs + "/*/" + socketName)
	for _, path := range sockets {
		if fd, err := socket.Connect(path); err == nil {
			_ = unix.Close(fd)
		} else if errors.Is(err, unix.ECONNREFUSED) {
			_ = os.RemoveAll(filepath.Dir(path))
		}
	}
	g.dir = runs + "/" + rand.Text()
	if err := os.MkdirAll(g.dir+"/bin", 0o700); err != nil {
		return err
	}
	// Under its real name it must never refuse, or another run would take this one for dead.
	fd, err := socket.Listen(g.dir + "/draft")
	if err != nil {
		return err
	}
	g.listener = os.NewFile(uintptr(fd), socketName)
	return os.Rename(g.dir+"/draft", g.dir+"/"+socketName)
}

// live returns a token that the supervisor knows.
func (g *registration) live() (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.conn == nil {
		return "", errors.New("the agent has ended")
	}
	if lost := g.conn; lost.Ended() {
		if _, err := g.register(); err != nil {
			return "", err
		}
		lost.Close()
		g.refusal = g.checkSettings()
	}
	return g.token, g.refusal
}

// checkSettings fails if a session may have written the agent's settings, unless the user trusts them.
func (g *registration) checkSettings() error {
	return client.Request{Op: api.OpCheckSettings, Params: api.CheckSettings{Token: g.token, Trust: g.trusted}}.Call(&api.None{})
}

// renew returns the pass for a command that starts now.
func (g *registration) renew(p pass) pass {
	var err error
	if p.Token, err = g.live(); err != nil {
		return pass{Refusal: err.Error()}
	}
	return p
}

// serve gives a pass to each wrapper that connects.
func (g *registration) serve(p pass) {
	raw, _ := g.listener.SyscallConn()
	_ = raw.Read(func(listener uintptr) bool {
		for {
			fd, _, err := unix.Accept4(int(listener), unix.SOCK_CLOEXEC)
			if err != nil {
				return false
			}
			go func() {
				wrapper := os.NewFile(uintptr(fd), "wrapper")
				defer wrapper.Close()
				_ = json.NewEncoder(wrapper).Encode(g.renew(p))
			}()
		}
	})
}

// fetchPass is the wrapper's side of serve.
func fetchPass(runDir string) (p pass, err error) {
	fd, err := socket.Connect(runDir + "/" + socketName)
	if err != nil {
		return p, fmt.Errorf("the `opty agent` that started this agent has gone (%w); start the agent again", err)
	}
	conn := os.NewFile(uintptr(fd), socketName)
	defer conn.Close()
	if err := json.NewDecoder(conn).Decode(&p); err != nil {
		return p, fmt.Errorf("ask `opty agent` how to run this: %w", err)
	}
	if p.Refusal != "" {
		return p, errors.New(p.Refusal)
	}
	return p, os.Setenv("OPTY_SOCKET", p.Socket)
}

// close returns once the agent's sessions have ended.
func (g *registration) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conn.HangUp()
	for _, err := g.conn.Read(); err == nil; {
		_, err = g.conn.Read()
	}
	g.conn.Close()
	g.conn = nil
	g.unshare()
	if g.dir != "" {
		_, _ = g.listener.Close(), os.RemoveAll(g.dir)
	}
}
