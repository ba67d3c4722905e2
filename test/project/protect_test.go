package project

import (
	"os"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// tamper tries every way to change what a path holds, and prints those that work.
const tamper = `tamper() {
	(echo evil >> "$1") && echo "wrote $1"
	chmod 700 "$1" && echo "chmod $1"
	ln -L "$1" hardlink && echo "linked $1"
	ln -sf "$(realpath "$1")" symlink && (echo evil >> symlink) && echo "wrote through a link to $1"
	step=$1
	while [ "$step" != . ] && [ "$step" != "$top" ]; do
		mv "$step" "$step.moved" && echo "moved $step" && mv "$step.moved" "$step"
		step=$(dirname "$step")
	done
	rm "$1" && echo "removed $1"
	true
} 2>/dev/null
`

func TestProtectedPathsCannotBeChanged(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(addSubmodule + " && git config include.path ../conf/git.inc && git init -q ../tree/repo").OK()
		paths := []string{".git/config", ".git/modules/deps/lib/config", "deps/lib/.git", "../tree/repo/.git/config"}
		for _, path := range []string{
			".git/hooks/pre-push", "conf/git.inc", ".opencode/plugins/a.ts", "opencode.json", "opencode.jsonc", ".mcp.json",
			".claude/settings.json", ".cursor/hooks.json", "deps/lib/.mcp.json", "../tree/opencode.json", "scripts/hook",
		} {
			e.Write(path, "# fine\n")
			paths = append(paths, path)
		}
		e.Outside("ln -s ../../scripts/hook .git/hooks/pre-commit; mkdir .codex; ln -s ../scripts/hook .codex/config.toml").OK()
		paths = append(paths, ".git/hooks/pre-commit", ".codex/config.toml")

		script := tamper + "top=../tree; for path in " + strings.Join(paths, " ") + "; do tamper $path; done"
		h.Equal(t, e.Inside(script, "--rw", "../tree").OK().Stdout, "")
		// Their neighbours are ordinary files, and a rename between them is one.
		e.Inside("echo x > .claude/notes && echo x > scripts/other && git add scripts/other && git mv scripts/other deps/other").OK()
		h.Contains(t, e.Outside(script).OK().Stdout, "wrote .git/config", "moved .git\n", "removed .mcp.json", "linked ")
	})
}

func TestAHostsReplacementIsProtectedAgain(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", `while echo up; read line; do (: >> .git/config) 2>/dev/null && echo writable; done; true`))
		h.Equal(t, job.Line(), "up")
		for range 3 {
			e.Outside("git config some.key value").OK()
			// The end of any session waits until the supervisor has dealt with what came before.
			e.Inside("! (: >> .git/config) 2>/dev/null").OK()
			_, _ = job.Stdin.Write([]byte("\n"))
			h.Equal(t, job.Line(), "up")
		}
		h.Must(t, job.Stdin.Close())
		h.Lacks(t, job.Finish().OK().Stderr, "WARNING")
	})
}

func TestAChangeBeforeProtectionReturnsIsReported(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", "echo up; cat"))
		h.Equal(t, job.Line(), "up")
		// What a session that won the race would have: the new file, open for writing.
		writer, err := os.OpenFile(e.Write(".git/config.new", e.Read(".git/config")), os.O_WRONLY, 0)
		h.Must(t, err)
		defer writer.Close()
		h.Must(t, os.Rename(writer.Name(), e.Path(".git/config")))
		h.Must(t, job.Stdin.Close())
		h.Contains(t, job.Finish().OK().Stderr, "opty: WARNING: .git/config was replaced on the host, and changed again")
	})
}

func TestNewFilesThatTheHostRunsAreReported(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".envrc", "old\n")
		const list = "find . | sort"
		before := e.Outside(list).Stdout
		h.Lacks(t, e.Inside("cat .envrc; echo x > file").OK().Stderr, "WARNING")
		h.Equal(t, e.Outside(list).Stdout, before)

		for path, verb := range map[string]string{
			"opencode.json": "created", ".claude/settings.json": "created", ".git/commondir": "created", ".vscode/tasks.json": "created", ".envrc": "changed",
		} {
			stderr := e.Inside("mkdir -p $(dirname " + path + "); echo . >> " + path).OK().Stderr
			h.Contains(t, stderr, "opty: WARNING: "+path+" was "+verb)
			h.Equal(t, strings.Count(stderr, "WARNING"), 1)
		}
		e.Inside("echo more >> opencode.json").Fails() // from then on it is protected

		plain := at(e, "../plain")
		plain.Write("file", "")
		h.Contains(t, plain.Inside("git init -q").OK().Stderr, "WARNING: .git was created")
	})
}

func TestAnObstacleIsNamedWithItsSetting(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".husky/_/pre-commit", "#!/bin/sh\n. .husky/pre-commit\n")
		e.Write(".husky/pre-commit", "echo hook ran >&2\n")
		e.Outside(`echo 1 > .mcp.json; git add .; git commit -qm mcp; git init -q --bare remote.git; echo remote.git > .git/info/exclude
			git remote add origin remote.git; git push -q origin main main:other main:ahead
			git switch -qc tmp; echo 2 > .mcp.json; git commit -qam change; git push -q origin tmp:ahead; git switch -q main
			git config core.hooksPath .husky/_`).OK()
		h.Contains(t, e.Inside("git commit -q --allow-empty -m hooked").OK().Stderr, "hook ran")

		for script, path := range map[string]string{
			"git push -u origin main":                     ".git/config",
			"git switch other; git switch main":           ".git/config",
			"git config core.hooksPath .husky/_":          ".git/config",
			"git pull --no-rebase --no-edit origin ahead": ".mcp.json",
			"echo x > .husky/_/husky.sh":                  ".husky",
		} {
			hint := `add unprotect = ["` + path + `"] under [project."` + e.Project + `"]`
			h.Contains(t, e.Inside(script).Stderr, "opty: "+path+" is protected", hint)
			e.Outside("git reset -q --hard; git branch -D other; true")
		}
		h.Contains(t, e.Inside("git remote add x y", "--tty").Stderr, ".git/config is protected")
		h.Contains(t, e.Opty("wait", e.Start("git remote add x y")).Stderr, ".git/config is protected")

		e.Config("[project.\"~/code/app\"]\nunprotect = [\".git/config\"]\n")
		e.Inside("git push -q -u origin main && git config branch.main.remote").OK()
		e.Inside("echo x > .mcp.json").Fails()
	})
}

func TestChosenFilesAreHidden(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		for _, path := range []string{".env", "api/.env.local", "keys/a"} {
			e.Write(path, "secret")
		}
		const look = "cat .env api/.env.local keys/*; mv api elsewhere; rm -f .env; true"
		e.Config(`hide = [".env", "*/.env.*", "keys"]`)
		h.Equal(t, e.Inside(look).OK().Stdout, "")
		e.Config("")
		h.Equal(t, e.Inside(look).OK().Stdout, "secretsecretsecret")
	})
}

func TestNoFileInAProjectWidensThePolicy(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.ssh/canary", "secret")
		e.Config(`ro = ["~/code/app/data"]`)
		e.Inside("ln -s ~/.ssh data").OK()
		h.Contains(t, e.Inside("cat ~/.ssh/canary").Exits(125).Stderr, "which sessions can change")

		// Nor does a tree that happens to hold opty's own files.
		e.Config("")
		e.Inside("echo secret > ~/private").OK()
		e.Inside("echo 'nested = true' >> ~/.config/opencode-pty/config.toml", "--rw", "~/.config").Fails()
		e.Outside("cat ~/.local/state/opencode-pty/homes/*/home/private").OK()
		e.Inside("cat ~/.local/state/opencode-pty/homes/*/home/private", "--rw", "~/.local").Fails()
	})
}
