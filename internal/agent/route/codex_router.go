package route

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// A router stands between Codex and two of its own exec-servers:
//
//	Codex -- router --+-- outer, on the host: starts an `opty run` for each command, and the MCP servers
//	                  `-- inner, in a session: does all the rest, such as reading and patching files
//
// So each command is a session of its own, with its hints and its entry in the history.
type router struct {
	run     *run
	servers []mcpServer
	// env is that of both exec-servers.
	env environment
	// serving counts the connections.
	serving sync.WaitGroup
}

// outerMethods are all that the outer server is asked. The last reads the project's
// settings, of which the host's version must count.
var outerMethods = []string{"process/start", "process/read", "process/write", "process/signal", "process/resize", "process/terminate", "environmentConfig/read"}

const maxMessageBytes = 256 << 20

// A message is a request, a reply or a notification of JSON-RPC.
type message struct {
	ID     json.RawMessage `json:"id,omitempty"`
	Method string          `json:"method,omitempty"`
	Params json.RawMessage `json:"params,omitempty"`
}

// serveCodex returns the URL to connect to. Its path is a secret, since every local user can reach the port.
func serveCodex(r *run, servers []mcpServer) (address string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, fmt.Errorf("listen for Codex on the loopback: %w", err)
	}
	rt, secret := &router{run: r, servers: servers, env: slices.Clone(r.env)}, "/"+rand.Text()
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if subtle.ConstantTimeCompare([]byte(request.URL.Path), []byte(secret)) != 1 {
			http.NotFound(w, request)
			return
		}
		rt.serving.Add(1)
		defer rt.serving.Done()
		if conn, err := websocket.Accept(w, request, nil); err == nil {
			rt.serve(ctx, conn)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	return "ws://" + listener.Addr().String() + secret, func() { _ = server.Close(); cancel(); rt.serving.Wait() }, nil
}

// A connection is one of Codex's, with the servers that were started for it.
type connection struct {
	*router
	ctx          context.Context
	codex        *websocket.Conn
	outer, inner *execServer
	// program is the one file that the inner server needs.
	program string
	// toolDirs have the programs that come with Codex, such as rg.
	toolDirs []string
}

func (rt *router) serve(ctx context.Context, codex *websocket.Conn) {
	c := &connection{router: rt, ctx: ctx, codex: codex}
	defer func() { _ = codex.CloseNow(); c.inner.stop(); c.outer.stop() }()
	codex.SetReadLimit(maxMessageBytes)
	for {
		var m message
		_, data, err := codex.Read(ctx)
		if err != nil || json.Unmarshal(data, &m) != nil {
			return
		}
		if err := c.forward(m); err != nil && m.ID != nil {
			c.refuse(m.ID, err)
		}
	}
}

func (c *connection) forward(m message) (err error) {
	switch {
	case m.Method == "initialize" && c.outer == nil:
		return c.initialize(m)
	case c.outer == nil:
		return fmt.Errorf("%q came before initialize", m.Method)
	case m.Method == "initialized":
		return c.outer.send(m)
	case m.Method == "process/start":
		if m.Params, err = c.startParams(m.Params); err != nil {
			return err
		}
		fallthrough
	case slices.Contains(outerMethods, m.Method):
		return c.outer.send(m)
	case m.Method == "" || strings.HasPrefix(m.Method, "process/"):
		return fmt.Errorf("opty does not know the request %q", m.Method)
	}
	if m.Params, err = fileParams(m.Method, m.Params); err != nil {
		return err
	}
	if c.inner == nil || c.inner.hasEnded() {
		if _, err = c.startInner(); err != nil {
			return err
		}
	}
	return c.inner.send(m)
}

// initialize answers as the inner server does, which knows the shell and the home that commands have.
func (c *connection) initialize(m message) (err error) {
	cmd := exec.Command(c.run.program, "exec-server", "--listen", "stdio")
	cmd.Env = c.env
	var host settings
	if c.outer, host, err = c.startServer(cmd, m.Params); err != nil {
		return err
	}
	dirs, _ := host.at("environmentInfo", "prependPathDirs").([]any)
	for _, dir := range dirs {
		c.toolDirs = append(c.toolDirs, pathOf(fmt.Sprint(dir)))
	}
	go func() { <-c.outer.ended; _ = c.codex.CloseNow() }()
	if c.program, err = nativeProgram(cmd.Process.Pid); err != nil {
		return fmt.Errorf("find Codex's own program: %w", err)
	}
	result, err := c.startInner()
	if err != nil {
		return err
	}
	// These would have the outer server run or open something for a command.
	for _, capability := range []string{"shellSnapshotV2", "networkProxyLaunch", "credentialMasking"} {
		result.table("environmentInfo", "capabilities")[capability] = false
	}
	c.reply(map[string]any{"id": m.ID, "result": result})
	return nil
}

func (c *connection) startInner() (result settings, err error) {
	c.inner.stop()
	p := c.run.registration.renew(c.run.pass)
	if p.Refusal != "" {
		return nil, errors.New(p.Refusal)
	}
	// Like those of other agents' file tools, its changes are saved before the next command.
	argv := p.command([]string{"--no-tty", "--no-history", "--ro", c.program}, c.program, "exec-server", "--listen", "stdio")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(slices.Clone(c.env), "PATH="+p.UserPath, "OPTY_SOCKET="+p.Socket)
	if c.inner, result, err = c.startServer(cmd, json.RawMessage(`{"clientName":"opty"}`)); err != nil {
		return nil, err
	}
	return result, c.inner.send(message{Method: "initialized", Params: json.RawMessage("{}")})
}

// nativeProgram returns the program of a process's last descendant, since `codex` may be a script that starts it.
func nativeProgram(pid int) (string, error) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		if _, err := fmt.Sscan(string(children), &pid); err == nil {
			return nativeProgram(pid)
		}
	}
	return os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
}

func (c *connection) reply(reply any) {
	data, _ := json.Marshal(reply)
	_ = c.codex.Write(c.ctx, websocket.MessageText, data)
}

func (c *connection) refuse(id json.RawMessage, err error) {
	c.reply(map[string]any{"id": id, "error": map[string]any{"code": -32600, "message": "opty: " + err.Error()}})
}
