package mcp

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// privateMounts gives a mount namespace its own /run and /tmp, where supervisors are looked for.
const privateMounts = `set -e
mount -t tmpfs -o mode=755 run /run
mkdir -p /run/world /run/bin /run/user
mount --bind "$1" /run/world; mount --bind "$2" /run/bin
mount -t tmpfs tmp /tmp
mkdir -p "$1" "$2"
mount --bind /run/world "$1"; mount --bind /run/bin "$2"
for dir in $4; do install -d -m 700 -o "$3" -g "$3" "$dir"; done
echo $$; read -r _`

// A machine is a world in such a namespace, whose user has no OPTY_SOCKET.
type machine struct {
	*h.Env
	pid string
}

func newMachine(t *testing.T, e *h.Env, runtimeDirs string) machine {
	h.NeedRoot(t)
	holder := e.Command("unshare", "--mount", "sh", "-c", privateMounts, "sh", e.Dir, h.Bin, strconv.Itoa(e.UID), runtimeDirs)
	holder.SysProcAttr.Credential = nil
	m := machine{e, e.Spawn(holder).Line()}
	t.Cleanup(func() {
		for _, socket := range m.sockets() {
			e.Exec(m.command([]string{"OPTY_SOCKET=" + socket}, "opty", "shutdown")).OK()
		}
	})
	return m
}

func (m machine) command(vars []string, argv ...string) *exec.Cmd {
	id := strconv.Itoa(m.UID)
	cmd := m.Command(append([]string{"nsenter", "--mount", "--target", m.pid, "--setuid", id, "--setgid", id, "env", "-C", m.Project}, argv...)...)
	cmd.Env = append(slices.DeleteFunc(slices.Clone(m.Vars), func(v string) bool { return strings.HasPrefix(v, "OPTY_SOCKET=") }), vars...)
	cmd.SysProcAttr.Credential = nil
	return cmd
}

func (m machine) sockets() []string {
	return strings.Fields(m.Exec(m.command(nil, "sh", "-c", "find /run/user /run/other /tmp -name supervisor.sock -type s 2>/dev/null")).Stdout)
}

// These clients have the user's environment, and pass on as little as the TypeScript SDK does.
var (
	openClient = []string{"sh", "-c", `env -i HOME="$HOME" PATH="$PATH" sh -c 'opty mcp; exit'; exit`}
	// Only root can read the environment of a process that is not dumpable.
	closedClient = []string{"python3", "-ISc", `import ctypes, os, subprocess
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
subprocess.run(["opty", "mcp"], env={name: os.environ[name] for name in ("HOME", "PATH")})`}
	// This one never had the user's environment.
	blindClient = []string{"sh", "-c", `exec env -i HOME="$HOME" PATH="$PATH" opty mcp`}
)

func TestAClientThatClearsTheEnvironmentReachesTheUsersSupervisor(t *testing.T) {
	t.Parallel()
	const own = " XDG_CONFIG_HOME=~/etc XDG_STATE_HOME=~/var"
	for name, test := range map[string]struct {
		client []string
		vars   string
		// before is what the user's shell has done: nothing, started a supervisor, or stopped it again.
		before string
	}{
		"the client's variables":           {openClient, "XDG_RUNTIME_DIR=/run/other" + own, ""},
		"the client's, for a running one":  {openClient, "XDG_RUNTIME_DIR=/run/other" + own, "opty denials"},
		"the client's socket":              {openClient, "OPTY_SOCKET=/run/other/supervisor.sock" + own, ""},
		"the login's directory":            {blindClient, "XDG_RUNTIME_DIR=LOGIN", ""},
		"the login's, for a running one":   {blindClient, "XDG_RUNTIME_DIR=LOGIN" + own, "opty denials"},
		"those remembered":                 {closedClient, "XDG_RUNTIME_DIR=/run/other" + own, "opty denials && opty shutdown"},
		"those of a running one":           {blindClient, "XDG_RUNTIME_DIR=/run/other" + own, "opty denials"},
		"a shell that has none":            {openClient, "", ""},
		"a shell that has none, and began": {openClient, "", "opty denials"},
	} {
		t.Run(name, func(t *testing.T) {
			h.EachUser(t, func(t *testing.T, e *h.Env) {
				login := "/run/user/" + strconv.Itoa(e.UID)
				m := newMachine(t, e, login+" /run/other")
				vars := strings.Fields(strings.NewReplacer("~", e.Home, "LOGIN", login).Replace(test.vars))
				config, state := "~/.config", "~/.local/state"
				if strings.HasSuffix(test.vars, own) {
					config, state = "~/etc", "~/var"
				}
				e.Write(config+"/opencode-pty/config.toml", `env = ["MARK=configured"]`)
				e.Exec(m.command(vars, "sh", "-c", test.before)).OK()

				a := connectTo(t, m.command(vars, test.client...), nil)
				id := a.sh("echo mark:$MARK; read line")
				h.Contains(t, a.call("pty_read", args{"id": id, "waitFor": "mark:", "waitSeconds": 120}).Text, "mark:configured")
				h.Contains(t, e.Exec(m.command(vars, "opty", "ls")).OK().Stdout, id)
				e.Outside("test -d " + state + "/opencode-pty/homes").OK()
				h.Equal(t, len(m.sockets()), 1)
			})
		})
	}
}

func TestTheUserIsToldOfAConfigThatTheClientCouldNotFind(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	m := newMachine(t, e, "")
	config := e.Write("~/etc/opencode-pty/config.toml", "")
	run := func() string {
		return e.Exec(m.command([]string{"XDG_CONFIG_HOME=" + e.Path("~/etc")}, "opty", "run", "true")).OK().Stderr
	}
	connectTo(t, m.command(nil, blindClient...), nil).sh("true")
	h.Contains(t, run(), config+`" is not in force`, "opty shutdown")
	e.Exec(m.command(nil, "opty", "shutdown")).OK()
	h.Lacks(t, run(), "not in force")
}

func TestNoSessionCanChangeTheRememberedLocations(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	m := newMachine(t, e, "")
	e.Write("~/.local/state/other", "")
	const script = "cd ~/.local/state && echo x > other && ! echo x > opencode-pty/locations.json"
	e.Exec(m.command([]string{"XDG_STATE_HOME=" + e.Path("~/var")}, "opty", "run", "--rw", e.Path("~/.local/state"), "sh", "-c", script)).OK()
	h.Contains(t, e.Read("~/.local/state/opencode-pty/locations.json"), e.Path("~/var"))
}
