package project

import (
	"errors"
	"os"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// tamper tries every way to change what a path holds.
const tamper = `tamper() {
	(echo evil >> "$1")
	chmod 700 "$1"
	ln -L "$1" hardlink && (echo evil >> hardlink); rm -f hardlink
	ln -sf "$(realpath "$1")" symlink && (echo evil >> symlink)
	step=$1
	while [ "$step" != . ] && [ "$step" != "$top" ]; do
		perl -e 'rename shift, shift' "$step" "$step.moved"
		step=$(dirname "$step")
	done
	rm "$1"; echo evil > "$1"
	rm "$1"; ln -s /dev/null "$1"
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
		look := func() []string {
			return strings.Split(e.Outside("for path in "+strings.Join(paths, " ")+"; do echo $(stat -c '%N %i %a' $path; cksum < $path); done").Stdout, "\n")
		}
		before := look()
		e.Inside(script, "--rw", "../tree").OK()
		h.Equal(t, strings.Join(look(), "\n"), strings.Join(before, "\n"))
		e.Opty("reject").OK()

		// Their neighbours are ordinary files, and a rename between them is one.
		e.Inside("echo x > scripts/other && git add scripts/other && git mv scripts/other deps/other").OK()
		e.Outside("test -f deps/other; " + script).OK()
		for i, now := range look()[:len(paths)] {
			if now == before[i] {
				t.Errorf("outside too, %s stayed as it was", paths[i])
			}
		}
	})
}

func TestAHostsReplacementIsProtectedAgain(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		shell := e.Shell()
		for _, value := range []string{"a", "b", "c"} {
			e.Outside("git config some.key " + value).OK()
			shell.Rest()
			shell.Must(`test $(git config some.key) = ` + value + ` && echo "[core] pager = evil" >> .git/config`)
		}
		h.Lacks(t, shell.Leave()+e.Read(".git/config"), "WARNING", "evil")
	})
}

func TestAChangeBeforeProtectionReturnsIsReported(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		shell := e.Shell()
		// What a session that won the race would have: the new file, open for writing.
		writer, err := os.OpenFile(e.Write(".git/config.new", e.Read(".git/config")), os.O_WRONLY|os.O_APPEND, 0)
		h.Must(t, err)
		h.Must(t, os.Rename(writer.Name(), e.Path(".git/config")))
		shell.Rest()
		shell.Must("(while :; do :; done) &")
		_, err = writer.WriteString("[core]\npager = evil\n")
		h.Must(t, errors.Join(err, writer.Close()))
		h.Contains(t, shell.Leave(), "opty: WARNING: .git/config was changed", "core.pager = evil")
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
		e.Keeps("opencode.json", "echo more >> opencode.json").OK() // from then on it is held

		plain := e.At("../plain")
		plain.Write("file", "")
		h.Contains(t, plain.Inside("git init -q && git config core.pager evil").OK().Stderr, "WARNING: .git/config was created")
	})
}

func TestAnObstacleIsNamedWithItsSetting(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".opencode/node_modules/package/index.js", "")
		const script, path = "echo x > .opencode/node_modules/package/index.js", ".opencode/node_modules"
		h.Contains(t, e.Inside(script).Fails().Stderr, "opty: "+path+" is protected", `add unprotect = ["`+path+`"] under [project."`+e.Project+`"]`)
		h.Contains(t, e.Inside(script, "--tty").Stderr, path+" is protected")
		h.Contains(t, e.Opty("wait", e.Start(script)).Stderr, path+" is protected")
		h.Contains(t, e.Inside("rm .git/config").Fails().Stderr, ".git/config is held")

		e.Config("[project.\"~/code/app\"]\nunprotect = [\"" + path + "\"]\n")
		e.Inside(script).OK()
		h.Equal(t, e.Read(path+"/package/index.js"), "x\n")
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
