package remotes

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/printable"
)

// This file has the world in which the user's programs run.

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// pipeDelay is how long a program's children may keep its pipes open after it has ended.
	pipeDelay = time.Second
)

// shellVariables are those of a person's shell that an agent's environment may lack.
var shellVariables = []string{
	"PATH", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_SSH", "GIT_SSH_VARIANT", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
	"GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_SSL_CERT", "GIT_SSL_KEY", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE",
	"https_proxy", "HTTPS_PROXY", "http_proxy", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY",
}

// droppedVariables, by the start of their names, lead to a repository, write traces or ask the user.
var droppedVariables = []string{
	"PATH=", "PWD=", "OLDPWD=", "GIT_CONFIG", "GIT_DIR=", "GIT_WORK_TREE=", "GIT_COMMON_DIR=", "GIT_PROTOCOL=", "GIT_TRACE", "GIT_CURL_VERBOSE=",
	"GIT_ASKPASS=", "SSH_ASKPASS", "DISPLAY=", "WAYLAND_DISPLAY=", "GPG_TTY=", "NOTIFY_SOCKET=",
}

var noQuestions = []string{"GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "SSH_ASKPASS_REQUIRE=never"}

func isShellVariable(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(shellVariables, name)
}

// worthRemembering picks the variables that may be stored.
func worthRemembering(environ []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		// A proxy's address can have a password without looking like a URL.
		return !isShellVariable(variable) || policy.SeemsSecret(variable) || strings.Contains(strings.ToLower(variable), "_proxy=") && strings.Contains(variable, "@")
	})
}

func isDeadAgent(variable string) bool {
	socket, isAgent := strings.CutPrefix(variable, "SSH_AUTH_SOCK=")
	return isAgent && unix.Access(socket, unix.F_OK) != nil
}

// An outside is the user's settings and programs, for one use.
type outside struct {
	policy *policy.Policy
	// environ is the client's, before anything is dropped. The first of a name counts.
	environ    []string
	home, path string
	config     gitconfig.Config
	// ignored has a sentence for each of the user's settings that was left out.
	ignored []string
	trusted map[string]bool
}

func (u *use) outside() *outside {
	u.session.mu.Lock()
	o := &outside{policy: u.policy, environ: u.session.environ, trusted: map[string]bool{}}
	u.session.mu.Unlock()
	var files []string
	o.config.Entries, files = u.policy.UserGitConfig(o.environ)
	for _, file := range files {
		o.ignored = append(o.ignored, u.policy.Display(file)+" was not read, since sessions could have written it")
	}
	if u.session.isAgent {
		o.environ = slices.Concat(o.environ, slices.DeleteFunc(slices.Clone(u.remembered), isDeadAgent), slices.DeleteFunc(os.Environ(), func(variable string) bool { return !isShellVariable(variable) }))
	}
	if o.home = o.getenv("HOME"); !o.trusts(o.home) {
		o.home = u.policy.Home()
	}
	o.path = cmp.Or(u.policy.TrustedPath(o.getenv("PATH")), u.policy.TrustedPath(defaultPath), os.DevNull)
	return o
}

func (o *outside) getenv(name string) string { return policy.LookupEnv(o.environ, name) }

// withIgnored adds to the explanation of a failure.
func (o *outside) withIgnored(text string) string {
	return printable.Text(strings.Join(append([]string{text}, o.ignored...), ". "))
}

// env leaves out each variable that names a place which sessions could have written, as LD_PRELOAD or PYTHONPATH may.
func (o *outside) env() []string {
	env := slices.DeleteFunc(slices.Clone(o.environ), func(variable string) bool {
		_, value, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(droppedVariables, func(start string) bool { return strings.HasPrefix(variable, start) }) ||
			slices.ContainsFunc(o.pathsIn(value), func(path string) bool { return !o.trusts(path) })
	})
	slices.Reverse(env) // to os/exec, the last of a name counts
	return slices.Concat(env, noQuestions, []string{"HOME=" + o.home, "PATH=" + o.path})
}

// command prepares a program that has no terminal to ask on, and that ends with ctx, its children too.
func (o *outside) command(ctx context.Context, argv []string, variables ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", append(o.env(), variables...), pipeDelay
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	return cmd
}

// run starts a program, calls during, and waits. The parent-death signal follows the thread that
// has forked, so that must last.
func run(cmd *exec.Cmd, during func()) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	during()
	return cmd.Wait()
}
