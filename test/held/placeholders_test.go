package held

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// relay connects and then becomes the helper, as the plugin's does.
const relay = `
import os, socket, sys
peer = socket.socket(socket.AF_UNIX)
peer.connect(os.environ["OPTY_SOCKET"])
assert (peer.fileno(), os.open(".", os.O_RDONLY)) == (3, 4)
os.set_inheritable(3, True)
os.set_inheritable(4, True)
os.execvp("opencode-pty-client", ["opencode-pty-client", "--relay"])`

// withPlaceholders registers an agent in e's directory. Leave returns once they are gone.
func withPlaceholders(t *testing.T, e *h.Env) (leave func()) {
	h.Need(t, "python3", "python3")
	e.Opty("denials").OK()
	agent := e.Spawn(e.Command("env", "python3", "-ISc", relay))
	_, _ = fmt.Fprintln(agent.Stdin, `host {"standIns": true}`)
	h.Contains(t, agent.Line(), `"host"`)
	return func() {
		h.Must(t, agent.Stdin.Close())
		agent.Finish()
		await(e, "! test -L tui.jsonc")
	}
}

func await(e *h.Env, condition string) {
	e.T.Helper()
	e.Outside("until " + condition + "; do sleep 0.01; done").OK()
}

// awaitExcluded is for the host, where nothing can hold git up until opty has seen a new repository.
const awaitExcluded = "until git check-ignore -q tui.jsonc; do sleep 0.01; done"

func TestToolsTakePlaceholdersForNothing(t *testing.T) {
	t.Parallel()
	h.Need(t, "npm", "npm")
	e := h.New(t)
	e.Write("package.json", "{\n  \"name\": \"app\",\n  \"version\": \"1.0.0\"\n}\n")
	copyModules(e, hookManagers(t))
	withPlaceholders(t, e)
	const script = "node_modules/.bin/prettier --check . >&2 && npm pack --offline --dry-run --json | grep '\"path\"'"
	h.Equal(t, out(e.Outside(script)), `"path": "package.json",`)
	h.Equal(t, out(e.Inside(script)), `"path": "package.json",`)
}

func TestANewRepositoryGetsNoPlaceholder(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		const add = "git add -A && git ls-files && git status --porcelain"
		e.Outside("rm -rf .git").OK()
		leave := withPlaceholders(t, e)
		inside := e.Inside("git init -q && " + add)
		h.Equal(t, out(inside)+inside.Stderr, "file\nA  file")
		h.Equal(t, out(e.Outside(awaitExcluded+"; "+add)), "file\nA  file")
		h.Equal(t, out(e.Outside("rm -rf .git && git init -q && "+awaitExcluded+"; "+add)), "file\nA  file")
		leave()
		await(e, "! grep -q opty .git/info/exclude")
	})
}

func TestPlaceholdersInSubdirectoriesAndWorktreesAreNotCommitted(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		const status = "git add -A && git status --porcelain"
		track(e, "pkg/app/file")
		e.Outside("git worktree add -q ../linked").OK()
		for _, dir := range []string{"pkg/app", "../linked/pkg/app"} {
			at := e.At(dir)
			leave := withPlaceholders(t, at)
			at.Outside("test -L tui.json && test -L ../tui.json && test -L ../../tui.json").OK()
			h.Equal(t, out(at.Outside(status))+out(at.Inside(status)), "")
			h.Equal(t, out(at.Inside("git init -q && "+status)), "A  file")
			h.Equal(t, out(at.Outside(awaitExcluded+"; "+status)), "A  file")
			leave()
		}
	})
}

func TestPlaceholdersMakeNoNoticeAndNoEntry(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		earlier := e.Shell()
		leave := withPlaceholders(t, e)
		h.Equal(t, earlier.Run("echo x > opencode.json || rm opencode.json || ln -sf file opencode.json"), "1")
		h.Equal(t, e.Inside("! test -e opencode.json && rm -f tui.json").OK().Stderr, "")
		leave()
		h.Equal(t, earlier.Leave()+e.Inside("true").OK().Stderr+changes(e), "")
		h.Equal(t, out(e.Opty("history", "--json")), "[]")
	})
}

func TestWhatASessionPutsAtAPlaceholderIsHeld(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		withPlaceholders(t, e)
		const onHost = "readlink opencode.json && ! test -e opencode.json"
		link := out(e.Outside(onHost))
		for _, plant := range []string{"echo one > opencode.json", "cp file x && mv x opencode.json", "ln -sf file opencode.json"} {
			planted := e.Inside(plant + " && cat opencode.json")
			h.Equal(t, out(planted), "one")
			h.Contains(t, planted.Stderr, "held for review: opencode.json", "git ignores opencode.json")
			h.Lacks(t, planted.Stderr, "WARNING")
			h.Equal(t, out(e.Outside(onHost)), link)
			e.Opty("reject").OK()
			e.Inside("! test -e opencode.json").OK()
		}
		// Not even a session that is given the whole state directory's parent reaches the target.
		e.Inside(`mkdir -p "$(dirname `+link+`)"; echo x > `+link, "--rw", e.Path("~/.local"))
		e.Outside(onHost).OK()

		running := e.Shell()
		running.Must("echo accepted > opencode.json")
		h.Contains(t, e.Opty("review").OK().Stdout, "+accepted")
		h.Contains(t, e.Opty("accept").Exits(1).Stderr, "only while no session runs")
		running.Leave()
		acceptAll(e)
		await(e, "! git check-ignore -q opencode.json")
		h.Equal(t, out(e.Outside("test ! -L opencode.json && cat opencode.json")), "accepted")
		h.Equal(t, out(e.Inside("cat opencode.json; git status --porcelain")), "accepted\n?? opencode.json")
	})
}

func TestGitSwitchesToABranchThatTracksAPlaceholdersName(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		e.Outside("git switch -qc other && echo theirs > opencode.json && git add -A && git commit -qm theirs && git switch -q main").OK()
		withPlaceholders(t, e)
		const look = " && git status --porcelain && (cat opencode.json 2>/dev/null || echo none)"
		switched := e.Inside("git switch -q other" + look)
		h.Equal(t, out(switched), "theirs")
		h.Contains(t, switched.Stderr, "held for review: opencode.json")
		e.Outside("! test -e opencode.json").OK()
		h.Equal(t, out(e.Inside("git switch -q main"+look))+changes(e), "none")

		running := e.Shell()
		running.Rest()
		h.Equal(t, out(e.Outside("git switch -q other"+look)), "theirs")
		running.Rest()
		running.Must("grep theirs opencode.json")
		running.Rest()
		e.Outside("git switch -q main").OK()
		await(e, "test -L opencode.json")
		running.Rest()
		running.Must("! test -e opencode.json")
		h.Equal(t, running.Leave()+out(e.Outside("true"+look))+changes(e), "none")
		h.Equal(t, out(e.Inside("true"+look)), "none")
	})
}

func TestTheUserWritesTheRealFileThroughAPlaceholder(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		h.Need(t, "vim", "vim")
		leave := withPlaceholders(t, e)
		running := e.Shell()
		running.Rest()
		e.Outside("echo shell > opencode.json; vim -es -u NONE -c 'normal ivim' -c wq opencode.jsonc; echo renamed > x; mv x tui.json").OK()
		await(e, "! test -L opencode.json && ! test -L opencode.jsonc && ! git check-ignore -q opencode.json opencode.jsonc tui.json")
		const cat = "cat opencode.json opencode.jsonc tui.json"
		running.Rest()
		running.Must(`test "$(echo $(` + cat + `))" = "shell vim renamed"`)
		running.Must("echo planted > opencode.json")
		h.Lacks(t, running.Leave(), "WARNING")
		leave()
		h.Equal(t, strings.Join(strings.Fields(out(e.Outside(cat))), " "), "shell vim renamed")
	})
}

func TestUndoBringsAFileBackInPlaceOfAPlaceholder(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("opencode.json", "mine")
		withPlaceholders(t, e)
		e.Inside("rm opencode.json").OK()
		acceptAll(e)
		await(e, "test -L opencode.json")
		var entries []struct{ ID json.Number }
		h.Must(t, json.Unmarshal([]byte(out(e.Opty("history", "--json"))), &entries))
		e.Opty("undo", entries[0].ID.String()).OK()
		h.Equal(t, e.Read("opencode.json"), "mine")
	})
}
