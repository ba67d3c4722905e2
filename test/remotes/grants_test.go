package remotes

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestAGrantReachesRunningSessionsAndIsTakenBack(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.Outside("git config core.sshCommand false && git config http.proxy http://127.0.0.1:1").OK() // these count neither inside nor outside
		shell := w.Shell()
		h.Equal(t, shell.Run("git fetch"), "128")
		h.Contains(t, w.allow("fetch", "--revoke").Exits(1).Stderr, "was not granted")
		w.allow("fetch").OK()
		shell.Must("git fetch")
		h.Contains(t, w.Opty("allow").OK().Stdout, "--remotes fetch", "opty allow", w.base+"app.git")
		h.Contains(t, strings.Join(strings.Fields(w.Opty("policy").OK().Stdout), " "), "remotes fetch # opty allow", "remote "+w.base+"app.git # pinned")
		h.Contains(t, w.Inside("git push origin HEAD:topic").Fails().Stderr, "opty allow --remotes push")
		for _, flags := range [][]string{{"--remotes", "none"}, {"--private"}, {"--profile", "browser"}} {
			h.Contains(t, w.Inside("git fetch", flags...).Fails().Stderr, "--remotes fetch")
		}
		w.Inside("git fetch", "--private", "--remotes", "fetch").OK()

		w.allow("push", "--save").OK()
		shell.Must("git push origin HEAD:topic")
		saved := w.Shell()
		h.Contains(t, w.at("fetch", "git push origin HEAD:other").Fails().Stderr, "may fetch, but not push")
		h.Contains(t, w.allow("push", "--revoke").Exits(1).Stderr, "still granted by")
		saved.Must("git fetch")
		w.allow("push", "--revoke", "--save").OK()
		h.Lacks(t, w.Read("~/.config/opencode-pty/config.toml")+w.Opty("allow").OK().Stdout, "remotes")
		h.Equal(t, shell.Run("git fetch")+saved.Run("git fetch"), "128128")
	})
}

func TestANeighbourCannotUseASessionsGrant(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		granted := w.Shell("--remotes", "all")
		granted.Must("git fetch && echo $$ >/tmp/pid")
		w.requests()
		const borrowing = "git -c include.path=/.opty-git/granted "
		h.Contains(t, w.Inside(borrowing+"fetch").Fails().Stderr, "git has none of your credentials")
		h.Contains(t, w.at("fetch", borrowing+"push origin HEAD:topic").Fails().Stderr, "may fetch, but not push")
		h.Equal(t, w.requests(), "")
		w.Inside("cat /proc/$(cat /tmp/pid)/environ").Fails()
		w.at("all", "cat /proc/$(cat /tmp/pid)/environ").OK()
	})
}

func TestOnlyPinnedURLsCount(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		other, lib := w.base+"other.git", w.base+"lib.git"
		w.Outside("git ls-remote " + other).OK()
		w.allow("push", "--save").OK()
		shell := w.Shell()
		w.requests()
		h.Contains(t, w.Inside("git ls-remote "+other).Fails().Stderr, "covers only the project's own repositories")
		h.Contains(t, w.Inside("git remote set-url origin "+other+" && git fetch").Fails().Stderr, "opty accept")
		w.Inside("git config -f .gitmodules submodule.lib.url " + lib).OK()
		for _, flags := range [][]string{nil, {"--remotes", "all"}} {
			h.Contains(t, w.Inside("git ls-remote "+lib, flags...).Fails().Stderr, "no grant has pinned it", ".gitmodules", "opty allow --remotes")
		}
		h.Equal(t, w.requests(), "")

		w.Opty("review").OK()
		h.Contains(t, w.Opty("accept").OK().Stderr, "now covers "+other)
		shell.Must("git fetch && ! git ls-remote " + lib + " && ! git ls-remote " + w.base + "app.git")
		h.Contains(t, w.Opty("policy").OK().Stdout, "refused until")
		h.Contains(t, w.allow("push").OK().Stdout, other, lib)
		shell.Must("git ls-remote " + lib)
	})
}

// The flag and the config pin without anyone looking, so they must know what a session could have written.
func TestTheFirstUsePinsNothingOfASessions(t *testing.T) {
	w := over(t, https)
	app, other := w.base+"app.git", w.base+"other.git"
	w.Inside("git config -f .gitmodules submodule.x.path x && git config -f .gitmodules submodule.x.url " + other +
		" && git init -q x && git -C x remote add origin " + other).OK()
	w.Outside("git remote add lib " + w.base + "lib.git").OK()
	w.Config(`remotes = "fetch"`)
	w.Inside("git fetch -q origin && git fetch -q lib && ! git -C x fetch").OK()
	w.At("x").Inside("git fetch").Fails()

	w.Outside("mkdir ../new ../open && cd ../open && git init -q").OK()
	w.At("../new").Inside("git init -q && git remote add origin " + app).OK()
	w.Config(`unprotect = [".git/config"]`)
	w.At("../open").Inside("git remote add origin " + app).OK()
	w.Config("")
	for _, dir := range []string{"../new", "../open"} {
		h.Contains(t, w.At(dir).Inside("git fetch", "--remotes", "fetch").Fails().Stderr, "no grant has pinned it")
		w.At(dir).Opty("allow", "--remotes", "fetch").OK()
		w.At(dir).Inside("git fetch").OK()
	}
}

func TestUnprotectRefusesTheGrant(t *testing.T) {
	w := over(t, https)
	w.allow("fetch").OK()
	for _, pattern := range []string{".git/config", ".git"} {
		w.Config("remotes = \"push\"\nunprotect = [\"" + pattern + "\"]")
		h.Contains(t, w.allow("fetch").Exits(125).Stderr, "unprotect")
		h.Contains(t, w.at("fetch", "true").Exits(125).Stderr, "unprotect")
		h.Contains(t, w.Inside("git fetch").Fails().Stderr, "unprotect")
	}
	w.Config(`unprotect = [".claude"]`)
	w.Inside("git fetch").OK()
}

func TestABadLevelIsRefused(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	for _, args := range [][]string{{"run", "--remotes", "pull", "true"}, {"start", "--remotes", "", "true"}, {"allow", "--remotes", "pull"}, {"allow", "--remotes", ""}} {
		h.Contains(t, e.Opty(args...).Exits(125).Stderr, "--remotes")
	}
	h.Contains(t, e.Opty("allow", "--remotes", "push", "example.com").OK().Stderr, "has no remote")
	h.Contains(t, e.Opty("allow").OK().Stdout, "--remotes push", "example.com")
	e.Config("remotes = true")
	h.Contains(t, e.Opty("run", "true").Exits(125).Stderr, "config.toml:1: remotes")
}

func TestAllowedHostsWorkAsBefore(t *testing.T) {
	w := over(t, https)
	public := httptest.NewServer(http.HandlerFunc(w.backend))
	defer public.Close()
	port := portOf(public.Listener)
	base, flags := "http://public.test:"+port, []string{"--add-host", "public.test:127.0.0.1", "--allow", "public.test:" + port}
	w.global("http.curloptResolve", "public.test:"+port+":127.0.0.1")
	w.Outside("git remote add public " + base + "/lib.git").OK()
	h.Lacks(t, w.Inside("git fetch public", flags...).OK().Stderr, "--remotes")
	w.Inside("git ls-remote "+base+"/other.git", append(flags, "--remotes", "fetch")...).OK()
	w.at("fetch", "git fetch public && ! git ls-remote "+base+"/other.git").OK()
}

// A project's tests may give git an ssh of their own.
func TestOtherServersGetTheSessionsOwnSSH(t *testing.T) {
	w := over(t, https)
	w.Write("fake", "#!/bin/sh\n[ $# = 2 ] && exec sh -c \"$2\"\n")
	w.at("fetch", `set -e; export fake=$PWD/fake url=elsewhere.test:$PWD; git init -q /tmp/other; cd /tmp/other
		GIT_SSH=$fake git ls-remote --exit-code $url
		GIT_SSH_COMMAND=$fake git ls-remote --exit-code $url
		git config core.sshCommand "sh $fake"; git ls-remote --exit-code $url`).OK()
}

func TestAWayAroundTheBrokerIsExplained(t *testing.T) {
	w := over(t, https)
	h.Contains(t, w.at("fetch", "no_proxy='*' git fetch").Fails().Stderr, "git did not go through opty")
	w.Outside("git remote set-url origin git@forge.test:app.git").OK()
	h.Contains(t, w.at("fetch", "GIT_SSH_COMMAND=ssh git fetch").Fails().Stderr, "given no GIT_SSH_COMMAND")
	h.Lacks(t, w.Inside("git fetch mistyped").Fails().Stderr, "--remotes")
}
