package held

import (
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestAcceptNeedsAReviewOfTheSameContent(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/settings.json")
		e.Inside("echo fine | tee .mcp.json .claude/settings.json").OK()
		refused := func() {
			t.Helper()
			h.Contains(t, e.Opty("accept").Exits(1).Stderr, "nothing was accepted", "opty review")
			h.Equal(t, out(e.Outside("git status --short")), "")
		}
		refused()
		e.Opty("review", ".mcp.json").OK()
		refused()
		for _, swap := range []string{"echo evil > .claude/settings.json", "chmod +x .mcp.json", "touch .claude/new"} {
			e.Opty("review").OK()
			e.Inside(swap).OK()
			refused()
		}

		e.Opty("review").OK()
		h.Equal(t, e.At(".claude").Opty("accept", "settings.json").OK().Stderr, "opty: accepted .claude/settings.json\n")
		h.Equal(t, e.At("~/").Opty("reject", "--project", e.Project, ".claude").OK().Stderr, "opty: rejected .claude/new\n")
		h.Contains(t, e.Opty("accept", ".mcp.json", "file").Exits(125).Stderr, "no change is held for file")
		h.Equal(t, changes(e), ".mcp.json")
		e.Opty("accept").OK()
		h.Equal(t, out(e.Outside("cat .mcp.json .claude/*; test -x .mcp.json")), "fine\nevil")
		h.Contains(t, e.Opty("accept").OK().Stderr, "no changes are held")
	})
}

func TestOnATerminalAcceptShowsAndAsks(t *testing.T) {
	h.Need(t, "script", "bsdutils")
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		e.Inside("echo held > .mcp.json").OK()
		h.Contains(t, e.Outside("echo n | script -qec 'opty accept' /dev/null").Exits(1).Stdout, "+held", "Apply this to the host? [y/N]")
		h.Equal(t, e.Read(".mcp.json"), ".mcp.json\n")
		e.Inside("echo later > .mcp.json").OK()
		h.Contains(t, e.Outside("echo y | script -qec 'opty accept' /dev/null").OK().Stdout, "+later", "accepted .mcp.json")
		h.Equal(t, e.Read(".mcp.json"), "later\n")
	})
}

func TestSessionsCannotDecide(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		for _, command := range []string{"review", "accept", "reject"} {
			h.Contains(t, e.Inside("git config a.b c; "+h.Bin+"/opty "+command, "--ro", h.Bin).Exits(125).Stderr, "inside an opty session")
		}
		h.Equal(t, changes(e), ".git/config")
	})
}

func TestReviewEscapesWhatSessionsWrite(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".claude/settings.json")
		said := e.Inside(`printf 'evil\r\033[2K\342\200\256\377\000\n' > "$(printf '.claude/a\033]0;x\007\n# b')"; git config alias.x "$(printf '!a\033[8m\nb')"`).OK().Stderr
		diff := e.Opty("review").OK().Stdout
		h.Contains(t, diff, `+evil\r\x1b[2K\u202e\xff\x00`, `.claude/a\x1b]0;x\a\n# b`, `+alias.x = !a\x1b[8m\nb`, "alias.x makes git run a program")
		h.Lacks(t, said+diff+e.Opty("accept").OK().Stderr, "\x1b", "\r", "\a", "\u202e", "\n# b")
		h.Equal(t, e.Read(".claude/a\x1b]0;x\a\n# b"), "evil\r\x1b[2K\u202e\xff\x00\n")
	})
}

func TestReviewShowsWhatAChangeActivates(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/secret", "canary")
		const target = "mkdir -p tools; echo 'touch first' > tools/pre-commit; "
		for _, change := range []string{
			"ln -s ../../tools/pre-commit .git/hooks/pre-commit",
			"git config core.hooksPath tools",
			"git config -f more core.hooksPath tools; git config include.path ../more",
		} {
			e.Inside(target + change + "; ln -s ~/secret .git/hooks/post-commit").OK()
			diff := e.Opty("review").OK().Stdout
			h.Contains(t, diff, "activates tools", "| touch first", "activates ~/secret, which is outside the project")
			h.Lacks(t, diff, "canary")

			// The target is an ordinary file until then, so a session can swap it after the review.
			e.Inside("echo evil > tools/pre-commit").OK()
			e.Opty("accept").Exits(1)
			e.Opty("reject").OK()
		}
	})
}

func TestAcceptFollowsNoLink(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".claude/sub/file", ".mcp.json")
		e.Write("~/outside/file", "canary")
		e.Inside("rm -r .claude/sub .mcp.json; ln -s ~/outside .claude/sub; ln -s ~/outside/file .mcp.json").OK()
		h.Lacks(t, e.Opty("review").OK().Stdout, "canary")
		e.Opty("accept", ".claude/sub/file").OK()
		e.Opty("accept").OK()
		h.Equal(t, out(e.Outside("readlink .claude/sub .mcp.json")), e.Path("~/outside")+"\n"+e.Path("~/outside/file"))

		e.Inside("rm .claude/sub; mkdir .claude/sub; echo evil > .claude/sub/file").OK()
		e.Opty("review").OK()
		h.Contains(t, e.Opty("accept", ".claude/sub/file").Exits(1).Stderr, "is in its way")
		e.Opty("accept").OK()
		h.Equal(t, e.Read(".claude/sub/file")+e.Read("~/outside/file"), "evil\ncanary")
	})
}

func TestAcceptAndRejectReachRunningSessionsAndDropNoGuard(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/settings.json")
		const inodes, status = "stat -c %i .mcp.json .claude .git/config", "git diff --stat; git config a.b"
		before, shell := out(e.Outside(inodes)), e.Shell()
		shell.Must("echo one | tee .mcp.json .claude/settings.json && git config a.b one")
		acceptAll(e)
		h.Equal(t, out(e.Outside(inodes)), before)

		accepted := out(e.Outside(status))
		shell.Must("rm -r .mcp.json .claude && git config a.b two")
		h.Equal(t, out(e.Outside(status)), accepted)
		e.Opty("reject").OK()
		shell.Must(`test "$(cat .mcp.json .claude/*; git config a.b)" = "$(printf 'one\none\none')"`)
		h.Equal(t, shell.Leave(), "")
	})
}

func TestTheHostsChangeDisplacesAHeldOne(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/a", ".claude/b", ".claude/c")
		e.Inside("echo held | tee .mcp.json .claude/a .claude/b .claude/c; git config x.a held; git config x.b held").OK()
		e.Opty("review").OK()
		e.Outside("echo host | tee .mcp.json .claude/a; echo held > .claude/c; git config x.a host; git config x.c host").OK()

		const look = "cat .mcp.json .claude/*; git config --get-regexp '^x' | sort"
		const merged = "host\nhost\nheld\nheld\nx.a host\nx.b held\nx.c host"
		h.Equal(t, out(e.Inside(look)), merged)
		h.Equal(t, changes(e), ".claude/b .claude/a .git/config .git/config .mcp.json")
		h.Contains(t, e.Opty("review", ".mcp.json").OK().Stdout, "-host\n+held", "the host's version has changed")
		h.Contains(t, e.Opty("accept").Exits(1).Stderr, "accepted .claude/b", ".mcp.json is left as it is")
		h.Equal(t, out(e.Outside(look)), merged)
		e.Opty("reject").OK()
		h.Equal(t, changes(e), "")
		h.Equal(t, out(e.Inside(look)), merged)
	})
}

func TestWhoSeesAHeldChange(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		const look = "cat .mcp.json"
		running := e.Shell()
		e.Inside("echo shared > .mcp.json").OK()
		h.Contains(t, e.Inside("echo profile > .mcp.json", "--profile", "browser").OK().Stderr, "`opty review --profile browser`")
		h.Equal(t, out(e.Inside(look+"; echo private > .mcp.json", "--private")), ".mcp.json")
		running.Must("grep shared .mcp.json")
		h.Equal(t, out(e.Inside(look, "--profile", "browser")), "profile")
		h.Equal(t, out(e.Inside(look, "--private")), ".mcp.json")

		diff := e.Opty("review").OK().Stdout
		h.Contains(t, diff, "+shared", "+private", "from a --private session")
		h.Lacks(t, diff, "+profile")
		h.Contains(t, e.Opty("review", "--profile", "browser").OK().Stdout, "+profile")
		h.Contains(t, e.Opty("review", "--profile", "none").Exits(125).Stderr, "no profile")
	})
}

func TestUnprotectStillWritesThrough(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/settings.json")
		e.Config(`unprotect = [".mcp.json", ".git/config", ".claude/notes"]`)
		h.Equal(t, e.Inside("echo x > .mcp.json; git config a.b x; mkdir .claude/notes; echo x > .claude/notes/new").OK().Stderr, "")
		h.Equal(t, out(e.Outside("cat .mcp.json .claude/notes/new; git config a.b")), "x\nx\nx")
		e.Keeps(".claude/settings.json", "echo x > .claude/settings.json").OK()

		e.Config(`git = "read-only"`)
		e.Inside("git config a.b y").Fails()
		e.Inside("echo x > .git/hooks/pre-commit").Fails()
	})
}

func TestASessionCanStartInAHeldDirectory(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".claude/agents/a.md")
		h.Equal(t, out(e.At(".claude/agents").Inside("echo x > b.md; ls")), "a.md\nb.md")
		h.Equal(t, changes(e), ".claude/agents/b.md")
		e.Inside("rm -r .claude/agents").OK()
		h.Contains(t, e.At(".claude/agents").Inside("true").Exits(125).Stderr, "opty review")
	})
}

func TestAHiddenFileIsInNoCopy(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".claude/sub/secret", "canary")
		const look = "grep -rhs canary .claude /.opty-held; true"
		h.Equal(t, out(e.Inside(look)), "canary")
		e.Config(`hide = [".claude/sub/secret"]`)
		h.Equal(t, out(e.Inside("mv .claude/sub .claude/moved; "+look)), "")
		h.Equal(t, out(e.Inside(look)), "")
		acceptAll(e)
		h.Equal(t, e.Read(".claude/sub/secret"), "canary")
	})
}

func TestWhatAReviewCannotShowMustBeNamed(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		e.Inside("seq 400000 > .mcp.json").OK()
		_, place, _ := strings.Cut(out(e.Opty("review")), "bytes, at ")
		h.Contains(t, e.Opty("accept").Exits(1).Stderr, "could not show all of .mcp.json")
		e.Inside("echo swapped > .mcp.json; seq 400000 > same").OK()
		e.Outside("cmp same " + place).OK()
		e.Inside("cat same > .mcp.json").OK()
		e.Opty("accept", ".mcp.json").OK()
		e.Outside("cmp same .mcp.json").OK()
	})
}

func TestAReviewThatIsNotDeliveredDoesNotCount(t *testing.T) {
	eachRepo(t, func(_ *testing.T, e *h.Env) {
		e.Inside("git config a.b c").OK()
		e.Outside("opty review > /dev/full").Exits(125)
		e.Opty("accept").Exits(1)
	})
}

func TestAFileBecomesALinkOnlyWhileNoGuardIsOnIt(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		shell := e.Shell()
		shell.Must("rm .mcp.json && ln -s file .mcp.json")
		e.Opty("review").OK()
		h.Contains(t, e.Opty("accept").Exits(1).Stderr, "only while no session runs")
		shell.Leave()
		acceptAll(e)
		h.Equal(t, out(e.Outside("readlink .mcp.json")), "file")
	})
}

func TestEachDisplacedChangeIsKept(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		for _, round := range []string{"first", "second"} {
			e.Inside("echo " + round + " > .mcp.json").OK()
			e.Write(".mcp.json", "host "+round)
		}
		h.Contains(t, e.Opty("review").OK().Stdout, "+first", "+second")
	})
}
