package route

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/roster"
)

// A wrapper is a symlink to this program in a run's directory. It is no script, since a shell
// would load what the agent's environment names before any check.
type wrapper struct {
	// hook answers a call of opty's own hook.
	hook func(pass, hookInput) (answer any, err error)
	// denial is the answer that refuses a tool.
	denial func(reason string) any
	// call runs anything else, and may replace this process for that.
	call func(p pass, args []string) (status int, err error)
}

const (
	claudeWrapper = "opty-shell"
	geminiWrapper = "bash"
)

const maxTitleBytes = 500

var wrappers = map[string]wrapper{
	claudeWrapper: {claudeHook, claudeDenial, wrapClaude},
	geminiWrapper: {geminiHook, geminiDenial, wrapGemini},
}

// installWrapper returns the wrapper's path.
func (r *run) installWrapper(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := r.registration.dir + "/bin/" + name
	return path, os.Symlink(self, path)
}

func (w wrapper) main(path string, args []string) (status int) {
	if !strings.Contains(path, "/") {
		path = lookUp(path, os.Getenv("PATH"))
	}
	p, err := fetchPass(filepath.Dir(filepath.Dir(path)))
	if slices.Contains(args, hookCommand) {
		return w.serveHook(p, err)
	}
	if err == nil {
		if status, err = w.call(p, args); err == nil {
			return status
		}
	}
	say("nothing was run: %v", err)
	return statusFailed
}

// inside returns the `opty run` for a command. The title is the model's own command, if that is known.
func (p pass) inside(title string, flags []string, argv ...string) *exec.Cmd {
	flags = append(flags, "--title", printable.Clip(strings.ToValidUTF8(title, "?"), maxTitleBytes))
	agent, _ := roster.Find(p.Agent)
	env := environment(os.Environ())
	for _, name := range agent.Markers {
		flags = append(flags, "--env", name)
	}
	// What the agent has added to its PATH stays in front.
	if rest, found := strings.CutSuffix(env.get("PATH"), p.HostPath); found {
		env.set("PATH", rest+p.UserPath)
	}
	return &exec.Cmd{Path: p.Opty, Args: p.command(flags, argv...), Env: env}
}

// runOutside becomes a program of the host's, for one of the agent's hooks or MCP servers.
func runOutside(program string, args ...string) error {
	return fmt.Errorf("%s: %w", program, unix.Exec(program, append([]string{program}, args...), os.Environ()))
}

// inherit returns the path by which a command reads or writes a descriptor of ours. `opty run`
// relays each that its arguments name. The numbers are beyond those that scripts use.
func inherit(fd int) (string, error) {
	defer unix.Close(fd)
	inherited, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD, 200)
	return fmt.Sprint("/dev/fd/", inherited), err
}
