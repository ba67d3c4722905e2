// Package remotes tries --remotes against a real sshd, and git http-backend over TLS.
package remotes

import (
	"cmp"
	"os"
	"slices"
	"testing"

	"opencode-pty-supervisor/test/gitserver"
	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// nobody is the ordinary user here, since ssh refuses to run for one without an account.
const nobody = 65534

// canary is the password, and a part of every other secret.
const canary = "canary-7f3a9c"

// A world is a user who has a clone of the forge's app.git as the project.
type world struct {
	*h.Env
	*forge
	// base and a repository's name make its URL.
	base string
}

const ssh, https = "ssh", "https"

func newWorld(t *testing.T, uid int, transport string) *world {
	h.Need(t, "git", "git")
	w := &world{Env: h.NewAs(t, uid), forge: newForge(t)}
	w.Write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n[core]\nfsync = none\n")
	if transport == ssh {
		w.useSSH()
	} else {
		w.useHTTPS(t)
	}
	w.Outside("git clone -q " + w.base + "app.git .").OK()
	return w
}

func (w *world) useSSH() { w.base = gitserver.SSH(w.Env, w.dir, canary) }

func (w *world) useHTTPS(t *testing.T) {
	w.base = w.serveHTTPS(t) + "/"
	w.global("http.sslCAInfo", w.Write("~/forge.pem", w.certificate))
	w.global("credential.helper", w.Write("~/helpers/login", "#!/bin/sh\necho \"$1 in $PWD\" >>~/helpers/log\necho "+canary+" >&2\necho username=user; echo password="+canary+"\n"))
}

func (w *world) global(key, value string) {
	w.T.Helper()
	w.Exec(w.Command("git", "config", "--global", key, value)).OK()
}

// with returns the world with more variables.
func (w *world) with(variables ...string) *world {
	env := *w.Env
	env.Vars = slices.Concat(env.Vars, variables)
	return &world{&env, w.forge, w.base}
}

// ordinary is the user for a test that needs only one.
func ordinary() int { return cmp.Or(os.Geteuid(), nobody) }

func over(t *testing.T, transport string) *world {
	t.Parallel()
	return newWorld(t, ordinary(), transport)
}

func eachTransport(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	for _, transport := range []string{ssh, https} {
		t.Run(transport, func(t *testing.T) { test(t, over(t, transport)) })
	}
}

func (w *world) allow(args ...string) h.Result {
	w.T.Helper()
	return w.Opty(append([]string{"allow", "--remotes"}, args...)...)
}

// at runs a script inside, with --remotes at a level.
func (w *world) at(level, script string) h.Result {
	w.T.Helper()
	return w.Inside(script, "--remotes", level)
}
