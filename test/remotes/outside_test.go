package remotes

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// plant has a session write programs that leave a mark if they ever run, and returns a check for that.
func plant(w *world, names ...string) (check func()) {
	w.Inside(`mkdir -p bin; for name in ` + strings.Join(names, " ") + `; do printf '#!/bin/sh\necho "$0" >>%s/ran\n' "$PWD" >bin/$name; chmod +x bin/$name; done`).OK()
	return func() {
		w.T.Helper()
		h.Equal(w.T, w.Outside("cat ran 2>/dev/null; rm -f ran").Stdout, "")
	}
}

func TestSSHIsNothingThatASessionWrote(t *testing.T) {
	w := over(t, ssh)
	check, bin := plant(w, "ssh"), w.Path("bin")
	w.Outside("mkdir ~/bin && ln -s " + bin + "/ssh ~/bin/linked && ln -s " + bin + "/ssh ~/.ssh/linked").OK()
	w.Write("~/bin/script", "#!"+bin+"/ssh\n")
	w.Write("~/.ssh/including", "Include "+w.Path("~/.ssh/linked")+"\n")
	w.Write("~/.ssh/proxying", "ProxyCommand "+bin+"/ssh\n")
	w = w.with("PATH=" + bin + ":bin:" + w.Path("~/bin") + ":/usr/bin:/bin")
	h.Contains(t, w.Outside("git fetch; cat ran; rm ran").Stdout, "bin/ssh")

	w.at("fetch", "git fetch").OK()
	for _, variable := range []string{
		"GIT_SSH_COMMAND=" + bin + "/ssh", "GIT_SSH_COMMAND=sh ~/code/app/bin/ssh", `GIT_SSH_COMMAND="$PWD"/bin/ssh`, "GIT_SSH_COMMAND=linked",
		"GIT_SSH_COMMAND=ssh -F <(" + bin + "/ssh)", "GIT_SSH_COMMAND=script",
		"GIT_SSH_COMMAND=ssh -F" + bin + "/ssh", "GIT_SSH_COMMAND=ssh -F ~/.ssh/including", "GIT_SSH_COMMAND=ssh -F ~/.ssh/proxying",
	} {
		h.Contains(t, w.with(variable, "PWD="+w.Project).at("fetch", "git fetch").Fails().Stderr, "sessions could have written")
	}
	w.with("GIT_SSH_COMMAND=bin/ssh").at("fetch", "git fetch").Fails()
	w.Write("~/bin/wrapper", "#!/bin/bash\nexec ssh -F ~/.ssh/config \"$@\"\n")
	w.with("GIT_SSH_COMMAND=wrapper", "BASH_ENV="+bin+"/ssh").at("fetch", "git fetch").OK()
	check()
}

func TestTheHelperIsNothingThatASessionWrote(t *testing.T) {
	w := over(t, https)
	check, bin := plant(w, "git-credential-x", "helper"), w.Path("bin")
	w.Outside("git config credential.helper " + bin + "/helper && git config http.sslCAInfo /dev/null && : >~/helpers/log").OK()
	w.at("fetch", "git fetch").OK()
	h.Equal(t, w.Read("~/helpers/log"), "get in /\n")

	w = w.with("PATH=" + bin + ":/usr/bin:/bin")
	for _, helper := range []string{"x", bin + "/helper", "!~/code/app/bin/helper", "store --file=" + bin + "/helper"} {
		w.global("credential.helper", helper)
		h.Contains(t, w.at("fetch", "git fetch").Fails().Stderr, "gives none without asking you")
	}
	w.Outside("git config -f settings credential.helper ~/helpers/login").OK()
	w.global("include.path", w.Path("settings"))
	h.Contains(t, w.at("fetch", "git fetch").Fails().Stderr, "settings was not read")
	check()
}

func TestTheUsersConditionsAndRewritesApply(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.Outside("mv ~/.gitconfig ~/work.inc && git remote set-url origin work:app.git").OK()
		w.Write("~/.gitconfig", "[includeIf \"gitdir:~/code/\"]\npath = work.inc\n[includeIf \"gitdir:~/elsewhere/\"]\npath = other.inc\n")
		w.Write("~/other.inc", "[core]\nsshCommand = false\n[credential]\nhelper =\n")
		w.Exec(w.Command("git", "config", "-f", w.Path("~/work.inc"), "url."+w.base+".insteadOf", "work:")).OK()
		h.Contains(t, w.allow("fetch").OK().Stdout, w.base+"app.git")
		h.Contains(t, w.Inside("git fetch && git remote -v").OK().Stdout, w.base+"app.git (fetch)")
	})
}

func TestOtherPlacesForALogin(t *testing.T) {
	w := over(t, https)
	w.Outside("git config --global --unset credential.helper && git config --global --unset http.sslCAInfo").OK()
	h.Contains(t, w.at("fetch", "git fetch").Fails().Stderr, "unknown authority")
	w = w.with("GIT_SSL_CAINFO=" + w.Path("~/forge.pem"))

	w.Write("~/.netrc", "machine other.test login a password b\nmachine 127.0.0.1\n  login user\n  password "+canary+"\n")
	w.at("fetch", "git fetch").OK()
	h.Must(t, os.Remove(w.Path("~/.netrc")))

	w.global("url."+strings.Replace(w.base, "://", "://user:"+canary+"@", 1)+".insteadOf", w.base)
	w.UseNewGit() // which has OpenSSL in place of GnuTLS
	result := w.at("fetch", "git fetch && git remote -v").OK()
	h.Lacks(t, result.Stdout+result.Stderr+w.allow("fetch").OK().Stdout, canary)
}

func TestAPushHasTheLoginOfItsOwnURL(t *testing.T) {
	w := over(t, https)
	w.Outside("git config --global --unset credential.helper").OK()
	w.global("url."+strings.Replace(w.base, "://", "://user:"+canary+"@", 1)+".pushInsteadOf", w.base)
	h.Contains(t, w.at("push", "git push origin HEAD:topic; git fetch").Fails().Stderr, "the server wants a login")
	h.Contains(t, w.refs(), "topic=3")

	// A name may be a token, but here it is the repository's too.
	w.Outside("git remote set-url origin " + strings.Replace(w.base, "://", "://app@", 1) + "app.git").OK()
	h.Contains(t, w.at("push", "git fetch").Fails().Stderr, "git ls-remote "+w.base+"app.git")
}

func TestNothingAsksAQuestion(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		asker := w.Write("~/ask", "#!/bin/sh\ntouch ~/asked\n")
		w.global("core.askPass", asker)
		w = w.with("GIT_ASKPASS="+asker, "SSH_ASKPASS="+asker, "SSH_ASKPASS_REQUIRE=force", "DISPLAY=:99")
		steps := []string{"git config --global credential.helper '!echo username=user; echo password=stale-secret; :'", "git config --global --unset credential.helper"}
		if w.certificate == "" {
			steps = []string{"ssh-keygen -qp -a 1 -N phrase -f ~/.ssh/key", "rm ~/.ssh/known_hosts"}
		}
		for _, step := range steps {
			w.Outside(step).OK()
			result := w.Inside("git fetch", "--remotes", "fetch", "--tty").Fails()
			h.Contains(t, result.Stdout, "run once outside: git ls-remote "+w.base+"app.git")
			h.Lacks(t, result.Stdout+w.Log(), "stale-secret")
		}
		w.Outside("test ! -e ~/asked && ! git fetch && test -e ~/asked").OK()
	})
}

// An MCP client may have cleared the environment.
func TestTheAgentsSocket(t *testing.T) {
	w := over(t, ssh)
	socket := w.Dir + "/run/agent.sock"
	w.Spawn(w.Command("ssh-agent", "-D", "-a", socket)).Line()
	person := w.with("SSH_AUTH_SOCK=" + socket)
	person.Outside("ssh-add -q ~/.ssh/key && rm ~/.ssh/key").OK()
	h.Equal(t, person.at("fetch", `git fetch && echo "[$SSH_AUTH_SOCK]"`).OK().Stdout, "[]\n")
	h.Contains(t, w.at("fetch", "git fetch").Fails().Stderr, "Permission denied")

	person.allow("push", "--save").OK()
	w.Opty("shutdown").OK()
	mcp := w.Spawn(w.Command("opencode-pty-mcp"))
	for _, line := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" +
			`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"pty_spawn","arguments":{"command":"git","args":["push","origin","HEAD:agent"],"description":"push"}}}`,
	} {
		_, err := io.WriteString(mcp.Stdin, line+"\n")
		h.Must(t, err)
		mcp.Line()
	}
	id := strings.Fields(strings.Split(w.Opty("ls").OK().Stdout, "\n")[1])[0]
	w.Opty("wait", id).OK()
	h.Contains(t, w.refs(), "agent=3")
}

// Gemini CLI switches off git's credential helpers and ssh command for its commands.
func TestAnAgentsCommandsUseTheUsersSettings(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.Outside("mv ~/.gitconfig ~/system").OK()
		w.Write("~/bin/gemini", `#!/bin/sh
			[ "$1" != --version ] || exit 0
			export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=credential.helper GIT_CONFIG_VALUE_0= GIT_CONFIG_KEY_1=core.sshCommand GIT_CONFIG_VALUE_1=
			GIT_CONFIG_NOSYSTEM=1 GEMINI_CLI_IN_SHELL=1 bash -c 'test "$OPTY" && git fetch && git push origin HEAD:agent'`)
		w.with("PATH="+w.Path("~/bin")+":/usr/bin:/bin", "GIT_CONFIG_SYSTEM="+w.Path("~/system")).Opty("agent", "--remotes", "push", "gemini").OK()
		h.Contains(t, w.refs(), "agent=3")
	})
}

func TestCredentialsFollowNoRedirectToAnotherOrigin(t *testing.T) {
	w := over(t, https)
	var visits atomic.Int32
	elsewhere := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer elsewhere.Close()
	redirectTo := func(target string) {
		w.setIntercept(func(answer http.ResponseWriter, r *http.Request) bool {
			rest, isOld := strings.CutPrefix(r.URL.String(), "/app.git")
			if isOld = isOld && r.Header.Get("Authorization") != ""; isOld {
				http.Redirect(answer, r, target+rest, http.StatusTemporaryRedirect)
			}
			return isOld
		})
	}
	redirectTo(elsewhere.URL + "/app.git")
	h.Contains(t, w.at("push", "git fetch || git push origin HEAD:topic").Fails().Stderr, "follow no redirect to another origin")
	h.Equal(t, visits.Load(), 0)

	w.sh("mv app.git renamed.git")
	redirectTo("/renamed.git")
	w.at("push", "git fetch && git push origin HEAD:topic").OK()
	w.sh("git -C renamed.git rev-parse --verify topic")
}

func TestALoginThatOnlyThePushItselfNeeds(t *testing.T) {
	w := over(t, https)
	var takesNoChunks atomic.Bool
	w.setIntercept(func(answer http.ResponseWriter, r *http.Request) bool {
		if takesNoChunks.Load() && r.ContentLength < 0 {
			answer.WriteHeader(http.StatusLengthRequired)
			return true
		}
		if !strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
			w.backend(answer, r)
			return true
		}
		return false
	})
	const large = "head -c 3M /dev/urandom >large && git add large && git commit -qm large && "
	w.at("push", "git push origin HEAD:small && "+large+"git push origin HEAD:large").OK()
	h.Contains(t, w.refs(), "large=large", "small=3")

	// Git then sends no chunks, and no empty request first.
	w.global("http.postBuffer", "10m")
	takesNoChunks.Store(true)
	h.Contains(t, w.at("push", large+"git push origin HEAD:main HEAD:whole").Fails().Stderr, "never changes main")
	h.Contains(t, w.refs(), "whole=large")
}

func TestTheUsersProxyIsUsed(t *testing.T) {
	w := over(t, https)
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if "https://"+r.Host+"/" != w.base {
			return
		}
		server, err := net.Dial("tcp", r.Host)
		if err != nil {
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(answer).Hijack()
		defer client.Close()
		tunnels.Add(1)
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	defer proxy.Close()
	w.with("HTTPS_PROXY="+proxy.URL, "no_proxy=example.com,127.0.0.1").at("fetch", "git fetch").OK()
	h.Equal(t, tunnels.Load(), 0)
	w.with("HTTPS_PROXY="+proxy.URL).at("fetch", "git fetch").OK()
	h.Equal(t, tunnels.Swap(0) > 0, true)
	w.global("http."+w.base+".proxy", proxy.URL)
	w.at("fetch", "git fetch").OK()
	h.Equal(t, tunnels.Load() > 0, true)
}

func TestSSHEndsWithItsSession(t *testing.T) {
	w := over(t, ssh)
	// The reader of this pipe sees its end only when ssh and its child have both ended.
	w.Outside("mkfifo ~/alive").OK()
	w.global("core.sshCommand", w.Write("~/stuck/ssh", "#!/bin/sh\nexec 3>~/alive\nsleep 1000 &\necho up >&3\nwait\n"))
	for _, end := range []func(id string){
		func(id string) { w.Opty("kill", id).OK() },
		func(string) { w.allow("fetch", "--revoke").OK() },
	} {
		w.allow("fetch").OK()
		reader := w.Spawn(w.Command("cat", w.Path("~/alive")))
		id := w.Start("git fetch; exec sleep 1000")
		h.Equal(t, reader.Line(), "up")
		end(id)
		reader.Finish().OK()
	}
}
