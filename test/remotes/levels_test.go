package remotes

import (
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestLevels(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.Outside("git commit -q --allow-empty -m new && git tag v1").OK()
		before := w.refs()
		w.requests()
		h.Contains(t, w.at("fetch", "git push origin HEAD:topic").Fails().Stderr, "may fetch, but not push", "--remotes push")
		h.Equal(t, w.requests(), "")
		for arguments, reason := range map[string]string{
			"HEAD:main":                     "never changes main or master",
			"HEAD:refs/heads/Master":        "never changes main or master",
			"HEAD:trunk":                    "never changes the default branch",
			"v1":                            "allows only branches",
			"HEAD:refs/for/trunk":           "allows only branches",
			":old":                          "allows no deletion",
			"HEAD:topic -o ci.skip":         "allows no push options",
			"HEAD:topic HEAD:main --atomic": "another ref of this push was refused",
		} {
			h.Contains(t, w.at("push", "git push origin "+arguments).Fails().Stderr, "[remote rejected]", reason, "--remotes all")
		}
		h.Equal(t, w.refs(), before)
		h.Contains(t, w.Log(), `"reason":"--remotes push never changes the default branch","refs":["refs/heads/trunk"]`)

		mixed := w.at("push", "git push --porcelain origin HEAD:main HEAD:topic v1").Fails().Stdout
		h.Contains(t, mixed, "!\tHEAD:refs/heads/main\t[remote rejected]", "*\tHEAD:refs/heads/topic\t[new branch]", "!\trefs/tags/v1")
		h.Equal(t, w.refs(), "main=3 old=3 topic=new trunk=3")

		w.sh(`mkdir app.git/hooks; printf '#!/bin/sh\necho "option $GIT_PUSH_OPTION_0"\n' >app.git/hooks/pre-receive; chmod +x app.git/hooks/pre-receive`)
		h.Contains(t, w.at("all", "git push -o ci.skip origin HEAD:main HEAD:trunk v1 && git push -q origin :old").OK().Stderr, "remote: option ci.skip")
		h.Equal(t, w.refs(), "main=new topic=new trunk=new v1=new")
	})
}

func TestNothingIsPushedUnlessTheDefaultBranchIsKnown(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world) {
		w.sh("git -C app.git symbolic-ref HEAD refs/heads/unborn")
		h.Contains(t, w.at("push", "git push origin HEAD:unborn").Fails().Stderr, "never changes the default branch")
		w.sh("git -C app.git update-ref --no-deref HEAD trunk")
		h.Contains(t, w.at("push", "git push origin HEAD:topic").Fails().Stderr, "must know the server's default branch")
		h.Equal(t, w.refs(), "main=3 old=3 trunk=3")
	})
}

func TestAServerWithOnlyVersion0(t *testing.T) {
	w := over(t, ssh)
	w.sh("sed -i /AcceptEnv/d config")
	w.requests()
	w.Outside("git commit -q --allow-empty -m new").OK()
	h.Contains(t, w.at("push", "git fetch && git push origin HEAD:topic HEAD:trunk").Fails().Stderr, "never changes the default branch")
	h.Equal(t, w.refs(), "main=3 old=3 topic=new trunk=3")
	h.Lacks(t, w.requests(), "version")
}

func TestOnlyFetchAndPushPass(t *testing.T) {
	w := over(t, ssh)
	w.requests()
	for _, command := range []string{"git archive --remote=origin trunk", "git fetch --upload-pack='touch x; git-upload-pack'", "git fetch --upload-pack=git-lfs-authenticate"} {
		h.Contains(t, w.at("all", command).Fails().Stderr, "only git's fetch and push")
	}
	h.Contains(t, w.at("fetch", "git fetch --upload-pack=git-receive-pack").Fails().Stderr, "may fetch, but not push")
	h.Equal(t, w.requests(), "")

	// An option that git inside has for ssh goes nowhere.
	w.at("fetch", `GIT_SSH_COMMAND="$(git config core.sshCommand) -o 'ProxyCommand=touch $PWD/ran'" git fetch`).OK()
	w.Outside("test ! -e ran").OK()
}

func TestTheProxyServesOnlyGit(t *testing.T) {
	h.Need(t, "curl", "curl")
	w := over(t, https)
	w.requests()
	curl := `curl -sS --path-as-is --capath /.opty-git/ca -x "$(git config --get-urlmatch http.proxy ` + w.base + `app.git)" ` + w.base
	for _, path := range []string{"app.git/config", "app.git/info/refs", "app.git/git-upload-archive -d x", "app.git/info/lfs/objects/batch -d x"} {
		h.Contains(t, w.at("all", curl+path).OK().Stdout, "only git's fetch and push")
	}
	for _, path := range []string{"other.git", "app.git/../other.git", "app.git/%2e%2e/other.git"} {
		h.Contains(t, w.at("all", curl+path+"/info/refs?service=git-upload-pack").OK().Stdout, "covers only the project's own repositories")
	}
	h.Contains(t, w.at("fetch", curl+"app.git/git-receive-pack -d 0000").OK().Stdout, "may fetch, but not push")
	h.Contains(t, w.at("push", curl+"app.git/git-receive-pack -d 0009junk!0000").OK().Stdout, "not git's protocol")
	h.Equal(t, w.requests(), "")
	h.Contains(t, w.at("fetch", curl+"app.git/info/refs?service=git-upload-pack").OK().Stdout, "refs/heads/trunk")
	h.Equal(t, strings.Count(w.requests(), "GET"), 1)
}
