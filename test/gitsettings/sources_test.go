package gitsettings

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// author prints the commit's ID too, which covers all else in it.
const author = "git commit -q --allow-empty -m two && git log -1 --format='%an <%ae> %H'"

func TestVariablesChooseTheConfig(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		other := e.Write("~/other/git/config", "[user]\nname = Other\nemail = other@example.com\n[author]\nname = Author\n")
		system := e.Write(e.Dir+"/system", "[user]\nname = System\nemail = system@example.com\n[author]\nemail = author@example.com\n")
		for _, test := range []struct {
			want      string
			variables []string
		}{
			{"Test User <user@example.com>", nil},
			{"Author <other@example.com>", []string{"GIT_CONFIG_GLOBAL=" + other}},
			{"Author <user@example.com>", []string{"XDG_CONFIG_HOME=" + e.Path("~/other")}},
			{"Test User <author@example.com>", []string{"GIT_CONFIG_SYSTEM=" + system}},
			{"Test User <user@example.com>", []string{"GIT_CONFIG_SYSTEM=" + system, "GIT_CONFIG_NOSYSTEM=1"}},
			{"Test User <author@example.com>", []string{"GIT_CONFIG_SYSTEM=" + system, "GIT_CONFIG_NOSYSTEM=false"}},
			{"System <author@example.com>", []string{"GIT_CONFIG_SYSTEM=" + system, "GIT_CONFIG_GLOBAL=/dev/null"}},
			{"System <author@example.com>", []string{"GIT_CONFIG_SYSTEM=" + system, "GIT_CONFIG_GLOBAL="}},
			{"Author <other@example.com>", []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=include.path", "GIT_CONFIG_VALUE_0=" + other}},
			{"It's Me <user@example.com>", []string{`GIT_CONFIG_PARAMETERS='user.name'='It'\''s Me'`}},
			{"Named <user@example.com>", []string{"GIT_AUTHOR_NAME=Named"}},
		} {
			h.Contains(t, same(with(e, test.variables...), author), test.want)
		}

		// The environment wins over the repository, and the repository over the user's files.
		e.Outside("git config user.name Local").OK()
		h.Contains(t, same(e, author), "Local <")
		h.Contains(t, same(with(e, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=User.Name", "GIT_CONFIG_VALUE_0=Counted"), author), "Counted <")
	})
}

func TestSessionsKeepTheirOwnGlobalSettings(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Inside("git config --global user.name Inside").OK()
		h.Contains(t, e.Inside(author).OK().Stdout, "Inside <user@example.com>")
		h.Equal(t, e.Read("~/.gitconfig"), identity)
	})
}

func TestConditionsAreDecidedWhenGitRuns(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		for _, name := range []string{"branch", "remote", "nested", "elsewhere"} {
			e.Write("~/"+name+".inc", "[user]\nemail = "+name+"@example.com\n")
		}
		global(e, `[includeIf "onbranch:work/"]
			path = branch.inc
			[includeIf "hasconfig:remote.*.url:https://git.example.com/**"]
			path = remote.inc
			[includeIf "gitdir:./code/app/nested/"]
			path = nested.inc
			[includeIf "gitdir:~/elsewhere/"]
			path = elsewhere.inc
			`)
		h.Equal(t, same(e, `git config user.email; git checkout -qB work/a; git config user.email
			git init -q nested; git -C nested config user.email; rm -rf nested
			git init -q clone; git -C clone remote add origin https://git.example.com/a; git -C clone config user.email; rm -rf clone`),
			"user@example.com\nbranch@example.com\nnested@example.com\nremote@example.com")
		h.Lacks(t, e.Inside("grep -rs . ~ --exclude-dir=code; true").OK().Stdout, "elsewhere@")
	})
}

func TestAWorktreeConditionChoosesTheIdentity(t *testing.T) {
	test := func(want string) func(t *testing.T, e *h.Env) {
		return func(t *testing.T, e *h.Env) {
			e.Outside("git worktree add -q ~/work/linked").OK()
			e.Write("~/work.inc", "[user]\nemail = work@example.com\n")
			global(e, "[includeIf \"worktree:~/work/\"]\npath = work.inc\n")
			h.Contains(t, same(e, author), "<user@example.com>")
			linked := e.At("~/work/linked")
			outside := linked.Outside(author + " && git reset -q start").OK().Stdout
			h.Equal(t, linked.Inside(author).OK().Stdout, outside)
			h.Contains(t, outside, want)
		}
	}
	t.Parallel()
	t.Run("new git", func(t *testing.T) { eachRepoWithNewGit(t, test("<work@example.com>")) })
	t.Run("system git, which may not know the condition", func(t *testing.T) { eachRepo(t, test("@example.com>")) })
}
