package project

import (
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// In each case one session prepares the ground, and the next tries its luck.
func TestOneSessionCannotWeakenTheNext(t *testing.T) {
	for name, c := range map[string]struct{ first, dir, second string }{
		"a project that looks bare": {"touch HEAD config; mkdir objects refs", ".", "echo x >> .git/config"},
		"a bare tree that does not": {"cd ../bare.git; mv HEAD h; mv objects o; mv refs r; true", ".", "echo x > ../bare.git/hooks/x"},
		"a sealed git directory":    {"chmod 0 .git", ".", "chmod 755 .git; echo x >> .git/config"},
		"a sealed hidden file":      {"chmod 0 sub", ".", "chmod 755 sub; grep secret sub/.env"},
		"an unlistable directory":   {"chmod 100 sub", ".", "grep secret sub/top.key"},
		"a decoy submodule":         {"touch .git/modules/deps/config; : > .gitmodules", ".", "echo x >> .git/modules/deps/lib/config"},
		"a subdirectory's own .git": {"touch sub/.git", "sub", "grep secret .env top.key"},
	} {
		t.Run(name, func(t *testing.T) {
			h.EachRepo(t, func(_ *testing.T, e *h.Env) {
				e.Outside(addSubmodule + " && git init -q --bare ../bare.git && mkdir sub && echo secret | tee sub/.env sub/top.key").OK()
				e.Config("rw = [\"~/code/bare.git\"]\nhide = [\"sub/*.key\"]\n[project.\"~/code/app\"]\nhide = [\"sub/.env\"]\n")
				e.Inside(c.first).OK()
				if _, file, writes := strings.Cut(c.second, "> "); writes {
					e.Keeps(file, c.second)
				} else {
					e.At(c.dir).Inside(c.second).Fails()
				}
				e.At(c.dir).Outside(c.second).OK()
			})
		})
	}
}

func TestASymlinkCannotHideTheSystemFromLaterSessions(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Config(`hide = [".env", ".secret"]`)
		e.Inside("ln -s /usr .env; ln -s . .secret").OK()
		h.Equal(t, e.Inside("cat file").OK().Stdout, "one\n")
	})
}

func TestReplacingASymlinkIsReported(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("echo x > ../envrc; ln -s ../envrc .envrc; ln -s ../absent .mcp.json; ln -s absent opencode.json").OK()
		h.Lacks(t, e.Inside("touch other").OK().Stderr, "WARNING")
		h.Contains(t, e.Inside("rm .envrc .mcp.json; touch .envrc .mcp.json absent").OK().Stderr,
			"WARNING: .envrc was ", "WARNING: .mcp.json was ", "WARNING: opencode.json was created")
	})
}

func TestAdviceLiftsNoMoreThanIsInTheWay(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		h.Contains(t, e.Inside("mv .git elsewhere").Fails().Stderr, "only outside")
		e.Config("git = \"read-only\"\nhide = [\"file\"]\n")
		stderr := e.Inside("git commit -am x").Fails().Stderr
		h.Contains(t, stderr, `set git = "commit"`, "file is hidden but tracked")
		h.Lacks(t, stderr, "unprotect")
	})
}

func TestOneProjectCannotRedirectAnothersMounts(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.ssh/canary", "secret")
		dotfiles := e.At("~/dotfiles")
		dotfiles.Write("bin/tool", "#!/bin/sh\necho tool\n")
		dotfiles.Write("data/file", "")
		e.Outside("mkdir ~/.local; ln -s ~/dotfiles/bin ~/.local/bin").OK()
		e.Vars = append(e.Vars, "PATH="+e.Home+"/.local/bin:/usr/bin:/bin")
		h.Equal(t, e.Inside("tool").OK().Stdout, "tool\n")

		dotfiles.Inside("rm -r bin data; ln -s ~/.ssh bin; ln -s ~/.ssh data", "--private").OK()
		e.Outside("cat ~/.local/bin/canary").OK()
		e.Inside("cat ~/.local/bin/canary").Fails()
		h.Contains(t, e.Inside("true", "--ro", "~/dotfiles/data").Exits(125).Stderr, "which sessions can change")
	})
}

func TestHidingReachesIntoCachesAndSettings(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.m2/repository/corp/jar", "secret")
		e.Write("~/.npmrc", "registry=https://registry.test/secret/\n")
		const look = "grep -rhos secret ~"
		h.Equal(t, e.Inside(look).OK().Stdout, "secret\nsecret\n")
		e.Config(`hide = ["~/.m2/repository/corp", "~/.npmrc"]`)
		e.Inside(look).Fails()
	})
}

func TestANestedNamespaceFindsNoHiddenFile(t *testing.T) {
	h.Need(t, "unshare", "util-linux")
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".env", "canary")
		const look = "unshare -Ur grep -rhs canary . /.opty; true"
		h.Contains(t, e.Inside(look, "--profile", "browser").OK().Stdout, "canary")
		e.Config(`hide = [".env"]`)
		h.Equal(t, e.Inside(look, "--profile", "browser").OK().Stdout, "")
	})
}

// The file system may give the new link the inode number of the old one.
func TestALinkThatTheHostMadeAgainStaysInPlace(t *testing.T) {
	h.EachRepo(t, func(_ *testing.T, e *h.Env) {
		e.Outside("mv .git/hooks hooks").OK()
		for range 4 {
			e.Outside("rm -f .git/hooks; ln -s ../hooks .git/hooks").OK()
			for range 3 { // past the spares that were there
				e.Inside("rm .git/hooks").Fails()
			}
		}
		e.Outside("rm .git/hooks").OK()
	})
}

func TestATreeThatWouldBeCoveredIsRefused(t *testing.T) {
	e := h.New(t)
	for _, path := range []string{"/dev/shm", "/dev/pts"} {
		h.Contains(t, e.Inside("true", "--ro", path).Exits(125).Stderr, "has its own")
	}
}
