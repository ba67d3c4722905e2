package remotes

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// Root has Debian's git here, and the ordinary user a current one.
func TestADayOfWork(t *testing.T) {
	t.Parallel()
	for _, uid := range slices.Compact([]int{os.Geteuid(), ordinary()}) {
		for _, transport := range []string{ssh, https} {
			t.Run(fmt.Sprint(transport, "-", uid), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, uid, transport)
				if uid != 0 {
					w.UseNewGit()
				}
				dayOfWork(t, w)
			})
		}
	}
}

func dayOfWork(t *testing.T, w *world) {
	url := w.base + "app.git"
	h.Contains(t, w.Inside("git fetch").Fails().Stderr, "opty allow --remotes fetch")
	onTerminal := w.Inside("git push origin HEAD:topic", "--tty").Fails()
	h.Contains(t, onTerminal.Stdout+onTerminal.Stderr, "opty allow --remotes fetch", "--remotes push")
	h.Contains(t, w.allow("push", "--save").OK().Stdout, url)
	h.Contains(t, w.Read("~/.config/opencode-pty/config.toml"), `remotes = "push"`)
	w.Opty("shutdown").OK()
	h.Equal(t, w.Inside("git remote -v").OK().Stdout, w.Outside("git remote -v").OK().Stdout)

	for _, version := range []string{"0", "2"} {
		w.commit("v" + version)
		w.requests()
		h.Equal(t, w.Inside("git -c protocol.version="+version+" pull -q && git log -1 --format=%s").OK().Stdout, "v"+version+"\n")
		h.Equal(t, strings.Contains(w.requests(), "version=2"), version == "2")
		shallow := fmt.Sprintf("git -c protocol.version=%s clone -q --depth 1 %s /tmp/%[1]s && cd /tmp/%[1]s && git rev-list --count HEAD && "+
			"git -c protocol.version=%[1]s fetch -q --deepen 1 && git rev-list --count HEAD", version, url)
		h.Equal(t, w.Inside(shallow).OK().Stdout, "1\n2\n")
	}
	w.Inside("cd /tmp/2 && git commit -q --allow-empty -m shallow && git push -q origin HEAD:shallow").OK()
	w.Inside("git switch -qc topic && git commit -q --allow-empty -m one && git push -qu origin topic && git pull -q && " +
		"git commit -q --amend --allow-empty -m forced && git push -qf && git push -q").OK()
	h.Contains(t, w.refs(), "topic=forced", "shallow=shallow")
	h.Equal(t, w.Outside("git config branch.topic.remote").OK().Stdout, "origin\n")

	h.Lacks(t, w.Inside("git fetch origin missing").Fails().Stderr, "leftover")

	w.Opty("shutdown").OK()
	for _, use := range []string{`git-upload-pack","refs":\["HEAD","refs/heads/trunk"`, `git-receive-pack","refs":\["refs/heads/topic 0{40}\.\.`} {
		if pattern := `"msg":"remote","id":"pty_\w+".*"repository":"` + regexp.QuoteMeta(url) + `","service":"` + use; !regexp.MustCompile(pattern).MatchString(w.Log()) {
			t.Errorf("the log lacks %s", pattern)
		}
	}
}

// Many commits that the server lacks take several rounds, and over HTTP a compressed request.
func TestALongNegotiation(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.Outside(`for n in $(seq 150); do printf 'commit refs/heads/local\ncommitter U <u@example.com> 4000000%03d +0000\ndata 0\n' $n; done | git fast-import --quiet`).OK()
		for _, version := range []string{"0", "2"} {
			w.commit("v" + version)
			h.Equal(t, w.at("fetch", "git -c protocol.version="+version+" fetch -q && git log -1 --format=%s origin/trunk").OK().Stdout, "v"+version+"\n")
		}
	})
}

func TestASubmodule(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.Outside("git submodule -q add ../lib.git lib && git commit -qm lib && git submodule -q deinit lib && rm -rf .git/modules").OK()
		w.Inside("git submodule -q update --init").Fails()
		w.Opty("reject").OK()
		h.Contains(t, w.at("push", "git submodule -q update --init && cd lib && git push -q origin HEAD:refs/heads/topic").OK().Stderr, "now covers "+w.base+"lib.git")
		h.Equal(t, w.Read("lib/file"), "3\n")
		w.sh("git -C lib.git rev-parse --verify topic")
	})
}

func TestALinkedWorktreeThatPushesElsewhere(t *testing.T) {
	w := over(t, https)
	w.global("url."+w.base+"lib.pushInsteadOf", w.base+"app")
	w.Inside("true").OK()
	w.Outside("git worktree add -q ../topic").OK()
	w.At("../topic").Inside("git fetch && git push origin topic", "--remotes", "push").OK()
	w.sh("git -C lib.git rev-parse --verify topic")
}

// A Start frame carries no environment, and its session gets only the fixed one.
func TestASessionWithoutAnEnvironment(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{ssh, https} {
		w := newWorld(t, os.Geteuid(), transport)
		w.allow("push").OK()
		h.Equal(t, w.Dial().Start(w.Open("."), "git push -q origin HEAD:topic").Finish().Output, "")
		h.Contains(t, w.refs(), "topic=3")
	}
}

func TestALargePushTakesLittleMemory(t *testing.T) {
	w := over(t, https)
	w.useSSH()
	w.Config("history = \"off\"\nremotes = \"push\"")
	// The blob is small in the project, and is sent without compression.
	w.Outside("git remote add lib " + w.base + "lib.git && truncate -s 200M large && git add large && rm large && git commit -qm large").OK()
	w.sh("git config --global receive.unpackLimit 1 && git config --global core.bigFileThreshold 1m")
	supervisor := w.Supervise()
	for remote, repository := range map[string]string{"origin": "app.git", "lib": "lib.git"} {
		w.Inside("git -c pack.compression=0 -c core.bigFileThreshold=1m push -q " + remote + " HEAD:large").OK()
		h.Equal(t, w.sh("git -C "+repository+" cat-file -s large:large"), strconv.Itoa(200<<20))
		h.Equal(t, w.sh("find "+repository+"/objects -size +199M -print -delete | wc -l"), "1")
	}

	peak, _ := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(w.Read(fmt.Sprintf("/proc/%d/status", supervisor.Process.Pid)))[1])
	if t.Logf("the supervisor's peak was %d kB", peak); peak > 100<<10 {
		t.Fail()
	}
}

func TestNoSessionCanReadTheCredentials(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.global("http.extraHeader", "X-Key: "+canary)
		w.global("core.sshCommand", "PASSWORD="+canary+" sh -xc 'exec ssh -v -o SetEnv=KEY=$PASSWORD -F ~/.ssh/config \"$@\"' sh")
		const traced = `export GIT_TRACE=1 GIT_TRACE2=1 GIT_TRACE_CURL=1 GIT_TRACE_PACKET=1 GIT_TRACE_REDACT=0
			git fetch && git push origin HEAD:topic || exit
			printf 'url=%s\n' "$(git remote get-url origin)" | GIT_TERMINAL_PROMPT=0 git credential fill
			git config --list; cat /proc/*/environ /proc/*/cmdline; grep -rsIh . ~ /.opty-git /tmp; true`
		secrets := []string{canary, "dXNlcjpjYW5hcnktN2YzYTlj", "PRIVATE KEY"} // the second is user:canary, as HTTP sends it
		if w.certificate != "" {
			h.Contains(t, w.Outside("GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch").OK().Stderr, secrets[:2]...)
		} else {
			h.Contains(t, w.Outside("git fetch").OK().Stderr, canary)
		}
		for _, result := range []h.Result{w.allow("push"), w.Inside(traced), w.Opty("policy"), w.Opty("allow")} {
			h.Lacks(t, result.OK().Stdout+result.Stderr, secrets...)
		}
		h.Contains(t, w.refs(), "topic=3")
		h.Lacks(t, w.Log()+w.Outside("cat ~/.local/state/opencode-pty/remotes/*").OK().Stdout, secrets...)
	})
}
