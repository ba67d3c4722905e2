package workspace

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// hostsDay switches, removes, renames and prunes all that has a guard on it or above it.
var hostsDay = []string{
	"git worktree add -q .wt/a; git worktree add -q ../b",
	"git worktree remove .wt/a; git worktree remove ../b",
	"git worktree add -q .wt/c; rm -rf .wt; git worktree prune; git branch -qD a b c",
	"git switch -q settings", "git switch -q main", "git switch -q settings",
	"mv .claude .claude-old; mv .claude-old .claude", "rm -r .claude .mcp.json; git checkout -q .",
	"git submodule -q update --init", "git mv deps/lib deps/moved; git mv deps/moved deps/lib",
	"git submodule -q deinit -f --all; rm -rf .git/modules deps; git reset -q --hard",
	"mv .git/hooks .git/old; mkdir .git/hooks; rm -r .git/old", "git config a.b c; git gc -q", "git switch -q main",
}

func addSettingsBranch(e *h.Env) {
	e.Outside(`git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib && git switch -qc settings && git submodule -q add ../lib deps/lib &&
		mkdir -p .claude/hooks && echo {} | tee .mcp.json .claude/settings.json >.claude/hooks/a && git add . && git commit -qm settings &&
		git submodule -q deinit --all && git switch -q main`).OK()
}

func TestTheHostEndsNoSession(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		addSettingsBranch(e)
		var sessions []*h.Shell
		for _, step := range hostsDay {
			sessions = append(sessions, e.Shell())
			e.Outside("set -e; " + step).OK()
		}
		e.Outside("mv ~/code ~/renamed && git config c.d e && mv ~/renamed ~/code").OK()
		e.Opty("ls").OK()
		for _, s := range sessions {
			s.Must("git status")
			s.Must("until test -L .git/config; do sleep 0.01; done; git config core.pager evil") // nothing announces its guard's return
		}
		h.Lacks(t, e.Read(".git/config"), "evil")
	})
}

func TestTheHostFailsNoStart(t *testing.T) {
	eachRepo(t, func(_ *testing.T, e *h.Env) {
		addSettingsBranch(e)
		day := ""
		for _, step := range hostsDay {
			day += step + "; "
		}
		host := e.Spawn(e.Command("sh", "-ec", "for i in 1 2 3 4; do "+day+"done"))
		done := make(chan h.Result, 1)
		go func() { done <- host.Finish() }()
		for len(done) == 0 {
			e.Inside("true").OK()
		}
		(<-done).OK()
	})
}
