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

// linkName is the socket in a run's directory.
const linkName = "link"

// A link keeps an agent registered, across restarts of the supervisor.
type link struct {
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

func openLink(workdir string, request api.Register, trusted bool) (l *link, err error) {
	l = &link{request: request, trusted: trusted}
	if l.workdir, err = client.OpenDir(workdir); err != nil {
		return nil, err
	}
	registered, err := l.register()
	if err != nil {
		return nil, err
	}
	l.project, l.request.Project = registered.Project, registered.Project
	l.unshare = placeholder.In(registered.StateDir).Share(registered.Guarded)
	if registered.MainProcessOnly {
		err = errors.New("the supervisor serves only the main process of one service, so an agent's commands cannot reach it; set OPTY_SOCKET to another")
	}
	if err == nil {
		l.socket, err = socket.Path()
	}
	if err == nil {
		err = l.listen(registered.StateDir + "/agents")
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) register() (registered api.Registered, err error) {
	conn, _, err := client.Request{Op: api.OpRegister, Params: l.request, Dir: l.workdir, Start: true}.Open(&registered)
	if err == nil {
		l.conn, l.token = conn, registered.Token
	}
	return registered, err
}

// listen makes the run's directory, and removes those of runs that were killed.
func (l *link) listen(runs string) error {
	sockets, _ := filepath.Glob(runs + "/*/" + linkName)
	for _, path := range sockets {
		if fd, err := socket.Connect(path); err == nil {
			_ = unix.Close(fd)
		} else if errors.Is(err, unix.ECONNREFUSED) {
			_ = os.RemoveAll(filepath.Dir(path))
		}
	}
	l.dir = runs + "/" + rand.Text()
	if err := os.MkdirAll(l.dir+"/bin", 0o700); err != nil {
		return err
	}
	// Under its real name it must never refuse, or another run would take this one for dead.
	fd, err := socket.Listen(l.dir + "/draft")
	if err != nil {
		return err
	}
	l.listener = os.NewFile(uintptr(fd), linkName)
	return os.Rename(l.dir+"/draft", l.dir+"/"+linkName)
}

// live returns a token that the supervisor knows.
func (l *link) live() (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil {
		return "", errors.New("the agent has ended")
	}
	if lost := l.conn; lost.Ended() {
		if _, err := l.register(); err != nil {
			return "", err
		}
		lost.Close()
		l.refusal = l.checkSettings()
	}
	return l.token, l.refusal
}

// checkSettings fails if a session may have written the agent's settings, unless the user trusts them.
func (l *link) checkSettings() error {
	return client.Request{Op: api.OpCheckSettings, Params: api.CheckSettings{Token: l.token, Trust: l.trusted}}.Call(&api.None{})
}

// renew returns the pass for a command that starts now.
func (l *link) renew(p pass) pass {
	var err error
	if p.Token, err = l.live(); err != nil {
		return pass{Refusal: err.Error()}
	}
	return p
}

// serve gives a pass to each wrapper that connects.
func (l *link) serve(p pass) {
	raw, _ := l.listener.SyscallConn()
	_ = raw.Read(func(listener uintptr) bool {
		for {
			fd, _, err := unix.Accept4(int(listener), unix.SOCK_CLOEXEC)
			if err != nil {
				return false
			}
			go func() {
				wrapper := os.NewFile(uintptr(fd), "wrapper")
				defer wrapper.Close()
				_ = json.NewEncoder(wrapper).Encode(l.renew(p))
			}()
		}
	})
}

// fetchPass is the wrapper's side of serve.
func fetchPass(runDir string) (p pass, err error) {
	fd, err := socket.Connect(runDir + "/" + linkName)
	if err != nil {
		return p, fmt.Errorf("the `opty agent` that started this agent has gone (%w); start the agent again", err)
	}
	conn := os.NewFile(uintptr(fd), linkName)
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
func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn.HangUp()
	for _, err := l.conn.Read(); err == nil; {
		_, err = l.conn.Read()
	}
	l.conn.Close()
	l.conn = nil
	l.unshare()
	if l.dir != "" {
		_, _ = l.listener.Close(), os.RemoveAll(l.dir)
	}
}
