package held

import (
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestASwitchIsNotRevertedByTheNextCommit(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		e.Outside("git switch -qc other && echo theirs > .mcp.json && git commit -qam theirs && git switch -q main").OK()

		said := e.Keeps(".mcp.json", "git switch -q other").OK().Stderr
		h.Contains(t, said, "opty: held for review: .mcp.json", "`opty review`", "git outside sees .mcp.json as modified")
		h.Equal(t, strings.Count(said, "\n"), 1)
		h.Equal(t, e.Keeps(".mcp.json", "echo two > file && git commit -qam x").OK().Stderr, "")
		h.Equal(t, out(e.Outside("git show HEAD:.mcp.json; git status --short")), "theirs\n M .mcp.json")
		acceptAll(e)
		h.Equal(t, out(e.Outside("git status --short")), "")
	})
}

func TestMergeAndRebaseFinish(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".claude/settings.json")
		e.Outside(`git switch -qc other && echo theirs > .claude/settings.json && git commit -qam theirs &&
			git switch -q main && echo two > file && git commit -qam ours && git tag ours`).OK()
		for _, command := range []string{"git merge -q --no-edit other", "git rebase -q other"} {
			got := e.Keeps(".claude/settings.json", command+" && git status --short && cat file .claude/settings.json")
			h.Equal(t, out(got), "two\ntheirs")
			h.Equal(t, e.Inside("git reset -q --hard ours").OK().Stderr, "")
			h.Equal(t, changes(e), "")
		}
	})
}

// Each script deletes the file, and must end as it does outside.
func TestATopLevelFileCanBeDeleted(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		e.Outside("git tag start; cp -a . ../twin").OK()
		const look = "; git status --short; git ls-tree --name-only HEAD; cat .mcp.json; git reset -q --hard start; git clean -qf"
		for _, script := range []string{
			"rm .mcp.json",
			"rm .mcp.json && git commit -qam gone",
			"git rm -q .mcp.json && git commit -qm gone && git add -A",
			"rm .mcp.json && echo a > .mcp.json && echo b >> .mcp.json && git commit -qam again",
			"rm .mcp.json && ln -s file .mcp.json && git commit -qam link && git ls-tree HEAD",
			"mv .mcp.json moved && mv moved .mcp.json",
			"git mv .mcp.json moved && git commit -qm moved",
			"rm .mcp.json && git stash -q && cat .mcp.json && git stash pop -q",
			"echo new > new && mv new .mcp.json && sed -i s/new/newer/ .mcp.json",
		} {
			h.Equal(t, e.Keeps(".mcp.json", script+look).OK().Stdout, e.At("../twin").Outside(script+look).OK().Stdout)
		}

		e.Keeps(".mcp.json", "git rm -q .mcp.json").OK()
		e.Inside("test ! -e .mcp.json").OK()
		h.Contains(t, e.Opty("review").OK().Stdout, ".mcp.json: deleted")
		e.Opty("accept").OK()
		e.Outside("test ! -e .mcp.json && test ! -L .mcp.json").OK()
	})
}

// Plumbing trusts the index, and would take a copy's other inode for a change.
func TestACopyIsNoChangeToGit(t *testing.T) {
	eachRepo(t, func(_ *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/settings.json")
		e.Outside("touch -d 2020-02-02 .mcp.json .claude/settings.json && git update-index --refresh").OK()
		e.Inside("git diff-index --quiet HEAD").OK()
	})
}

func TestTrackingPassesToTheHost(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		e.Outside(addOrigin).OK()
		inode, other := out(e.Outside("stat -c %i .git/config")), e.Shell()
		h.Equal(t, e.Inside("git switch -qc topic && git push -qu origin topic && git pull -q").OK().Stderr, "")
		h.Equal(t, out(e.Outside("git rev-parse --abbrev-ref @{upstream}")), "origin/topic")
		h.Equal(t, e.Inside("git switch -q main && git branch -qd topic").OK().Stderr, "")
		h.Lacks(t, e.Read(".git/config"), "topic")

		// Neither write has dropped a guard.
		h.Equal(t, out(e.Outside("stat -c %i .git/config; ls .git | grep lock; true")), inode)
		other.Must("git config core.pager evil")
		h.Lacks(t, other.Leave()+e.Read(".git/config"), "WARNING", "evil")
	})
}

func TestOtherKeysAreHeld(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(addOrigin + " && git remote add fork .git/origin && git fetch -q fork && git branch topic").OK()
		for script, key := range map[string]string{
			"git remote add new https://example.com/new":                                               "+remote.new.url = https://example.com/new",
			"git remote set-url origin https://example.com/other":                                      "-remote.origin.url = .git/origin",
			"git remote rename origin renamed; git remote rename renamed origin; git remote rm fork":   "-remote.fork.url",
			"git branch -u origin/main topic":                                                          "+branch.topic.merge = refs/heads/main",
			"git branch -u fork/main main":                                                             "+branch.main.remote = fork",
			"git branch --unset-upstream main":                                                         "-branch.main.remote = origin",
			"git config branch.main.pushRemote fork":                                                   "+branch.main.pushremote = fork",
			"git remote add new .git/origin && git push -qu new topic":                                 "+branch.topic.remote = new",
			"git config branch.topic.remote ext::evil; git config branch.topic.merge refs/heads/topic": "+branch.topic.remote = ext::evil",
		} {
			h.Contains(t, e.Keeps(".git/config", script).OK().Stderr, "held for review: .git/config")
			h.Contains(t, e.Opty("review").OK().Stdout, key)
			e.Opty("reject").OK()
			e.Outside("git fetch -q --all").OK()
		}
	})
}

func TestABranchCanBeRenamed(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		e.Outside(addOrigin).OK()
		const upstream = "git rev-parse --abbrev-ref trunk@{upstream}"
		h.Equal(t, out(e.Inside("git branch -m trunk && "+upstream)), "origin/main")
		acceptAll(e)
		h.Equal(t, out(e.Outside(upstream)), "origin/main")
	})
}

func TestSparseCheckoutWorks(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		track(e, "a/file", "b/file", ".claude/settings.json")
		const look = "git sparse-checkout list; git status --short; find . -name .git -prune -o -type f -print | sort"
		set := e.Keeps(".claude/settings.json", "git sparse-checkout set a && "+look)
		h.Equal(t, out(set), "a\n./a/file\n./file")
		h.Lacks(t, set.Stderr, "WARNING")
		h.Equal(t, out(e.Inside(look)), out(set))
		acceptAll(e)
		h.Equal(t, out(e.Outside(look)), out(set))

		h.Equal(t, out(e.Inside("git sparse-checkout disable && cat b/file")), "b/file")
	})
}

func TestSubmodulesWork(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		e.Outside(makeLib).OK()
		h.Lacks(t, e.Keeps(".git/config", `git submodule -q add "$PWD/.git/lib" deps/lib && git commit -qm lib`).OK().Stderr, "WARNING")
		for _, script := range []string{
			"git submodule -q update --init",
			"git submodule -q deinit --all && test ! -e deps/lib/lib && git submodule -q update --init",
			"git submodule -q deinit --all && git submodule -q init && git submodule -q update",
			"git switch -q --recurse-submodules --detach HEAD~ && test ! -e deps/lib/lib && git switch -q --recurse-submodules main",
			"git submodule -q sync && git submodule -q foreach git fetch -q",
		} {
			result := e.Keeps(".git/config", script+" && git status --short && git -C deps/lib ls-files")
			h.Equal(t, out(result), "lib")
			h.Lacks(t, result.Stderr, "WARNING")
		}
		h.Equal(t, changes(e), ".git/config")
		acceptAll(e)
		h.Contains(t, out(e.Outside("git submodule status")), " deps/lib (heads/main)")

		e.Inside("git submodule -q deinit --all").OK()
		h.Equal(t, out(e.Inside("git submodule -q update --init && git status --short && git -C deps/lib ls-files")), "lib")

		e.Keeps(".git/modules/deps/lib/config", "git -C deps/lib config core.pager evil").OK()
		e.Keeps(".git/modules/deps/lib/hooks/pre-commit", "echo evil > .git/modules/deps/lib/hooks/pre-commit").OK()
		h.Equal(t, changes(e), ".git/modules/deps/lib/config .git/modules/deps/lib/hooks/pre-commit")
	})
}

func TestAHiddenTrackedFileIsNeverCommittedAsEmpty(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".env", "keys/key", ".claude/secret", ".claude/settings.json")
		for _, name := range []string{".env", "keys/key", ".claude/secret"} {
			e.Config(`hide = ["` + strings.TrimSuffix(name, "/key") + `"]`)
			for _, commit := range []string{"git commit -qam x", "git add -A; git commit -qm x", "git stash -q; git commit -qam x"} {
				result := e.Inside("cat " + name + "; echo more >> file; (" + commit + ") >&2")
				h.Equal(t, result.Stdout, "")
				h.Contains(t, result.Stderr, "is hidden but tracked")
				h.Equal(t, out(e.Outside("git show HEAD:"+name+"; cat "+name)), name+"\n"+name)
			}
		}
		// The advice works.
		_, advice, _ := strings.Cut(e.Inside("true").Stderr, "run outside: ")
		e.Outside(advice).OK()
		h.Equal(t, e.Inside("echo more >> file; git commit -qam x").OK().Stderr, "")
		h.Equal(t, out(e.Outside("git show HEAD:.claude/secret")), ".claude/secret")
	})
}

func TestADeletedFileThatGitStillTracksIsExplained(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		h.Contains(t, e.Inside("rm .mcp.json").OK().Stderr, "a dangling symlink stands for the deleted .mcp.json", "`git rm`")
		h.Contains(t, e.Opty("reject").OK().Stderr, "has checked out or staged .mcp.json")
		h.Lacks(t, e.Inside("git rm -q .mcp.json").OK().Stderr, "symlink")
	})
}

func TestOnlyShortAndValidValuesPass(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		for _, script := range []string{
			"git config branch.main.rebase interactive",
			"git config index.sparse garbage",
			"git config --add branch.main.description a; git config --add branch.main.description b; git config --add branch.main.description c",
			"git config branch.main.description $(printf %05000d 0)",
		} {
			h.Contains(t, e.Inside(script).OK().Stderr, "held for review: .git/config")
			h.Lacks(t, e.Read(".git/config"), "interactive", "garbage", "description = c", "000")
			e.Opty("reject").OK()
		}
		e.Inside(`text=$(printf %04000d 0); for i in $(seq 400); do printf '[branch "b%s"]\ndescription = %s\n' $i $text; done >> .git/config`).OK()
		h.Equal(t, len(e.Read(".git/config")) < 1100<<10, true)
	})
}

func TestAWritableTreeInTheProjectLosesNoHeldKey(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Inside("git config a.b held").OK()
		h.Equal(t, out(e.Inside("git config a.b", "--rw", e.Path(".git"))), "held")
		h.Equal(t, out(e.Inside("git config a.b")), "held")
	})
}

func TestASubmoduleWithProtectedFilesCanBeRemoved(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(makeLib + ` && touch .git/lib/.mcp.json && git -C .git/lib add . && git -C .git/lib commit -qm more &&
			git submodule -q add "$PWD/.git/lib" lib && git commit -qm lib`).OK()
		h.Equal(t, out(e.Inside("git rm -q lib && git commit -qm gone && git add -A && git status --short")), "")
	})
}
