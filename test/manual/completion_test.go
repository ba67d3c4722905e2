package manual

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	h "opencode-pty-supervisor/test/harness"
)

// offers returns what opty offers for the last word, and then its directive to the shell.
func offers(e *h.Env, words string) string {
	e.T.Helper()
	return oneLine(e.Opty(append([]string{"__completeNoDesc"}, strings.Split(words, " ")...)...).OK().Stdout)
}

// withChanges returns a project that has the entries 1 and 2, and held changes.
func withChanges(t *testing.T) *h.Env {
	e := h.New(t)
	e.Outside("git init -q && mkdir src").OK()
	e.Inside("echo one >src/file").OK()
	e.Inside(`cd .git/hooks && echo true >pre-commit && echo true >'$(touch odd)' && echo true >'two words'`).OK()
	return e
}

func TestOffers(t *testing.T) {
	// These directives are cobra's.
	const files, noFiles, dirs, inOrder = ":0", ":4", ":16", ":36"
	idle := h.New(t)
	for words, want := range map[string]string{
		"undo ": inOrder, "accept ": files, "kill ": noFiles, "allow ": noFiles, "publish ": noFiles,
		"agent ":           "claude codex gemini " + noFiles,
		"allow --remotes ": "fetch push all none " + inOrder,
		"run --remotes ":   "fetch push all none " + inOrder,
		"run -- opty":      "opty " + noFiles,
		"run cat ":         files, "why ": files, "cp ": files, "run --ro ": files, "undo 1 -- ": files,
		"history --project ": dirs, "start --workdir ": dirs,
		"history ": noFiles, "run --memory ": noFiles,
	} {
		h.Equal(t, words+": "+offers(idle, words), words+": "+want)
	}
	idle.Outside(`test ! -e "$OPTY_SOCKET"`).OK()

	e := withChanges(t)
	h.Equal(t, offers(e, "undo "), "2 1 "+inOrder)
	h.Equal(t, offers(e.At("/"), "diff --project "+e.Project+" "), "2 1 "+inOrder)
	h.Equal(t, offers(e, "accept "), ".git/hooks/pre-commit "+noFiles)
	h.Equal(t, offers(e, "accept .git/hooks/pre-commit "), noFiles)
	h.Equal(t, offers(e.At("src"), "review "), "../.git/hooks/pre-commit "+noFiles)
	e.Opty("accept", ".git/hooks/pre-commit").Exits(1) // Tab was no review
	e.At("src").Opty("reject", "../.git/hooks/pre-commit").OK()

	id := e.Start("getent hosts blocked.test; python3 -c 'import socket, time; s = socket.create_server((\"127.0.0.1\", 8123)); print(\"ready\", flush=True); time.sleep(600)'")
	e.Opty("wait", id, "--for", "^ready").OK()
	e.Opty("allow", "granted.test").OK()
	h.Equal(t, offers(e, "attach "), id+" "+noFiles)
	h.Equal(t, offers(e, "publish "), "8123 "+noFiles)
	h.Equal(t, offers(e, "allow "), "blocked.test "+noFiles)
	h.Equal(t, offers(e, "allow --revoke "), "granted.test "+noFiles)
}

// TestTabInEachShell loads the scripts as a shell does from an installation.
func TestTabInEachShell(t *testing.T) {
	e, share := withChanges(t), generate(t)
	e.Write("~/.bashrc", ". /usr/share/bash-completion/bash_completion\nPS1='ready> '\n")
	e.Write("~/.zshrc", "fpath=("+share+"/zsh/site-functions $fpath)\nautoload -U compinit && compinit -u -D\nPS1='ready> '\n")
	e.Write("~/.config/fish/config.fish", "function fish_prompt; echo 'ready> '; end\n")
	e.Write("~/.local/share/fish/generated_completions/none", "") // or fish makes them from every man page
	// This opty completes as the real one does, but only prints the command line that results.
	e.Write("~/bin/opty", "#!/bin/sh\ncase $1 in __complete*) exec "+h.Bin+"/opty \"$@\" ;; esac\necho \"<$*> done\"\n")
	for _, shell := range []string{"bash", "zsh", "fish"} {
		t.Run(shell, func(t *testing.T) {
			h.Need(t, shell, shell)
			if e.Outside("test -e /usr/share/bash-completion/bash_completion").Status != 0 {
				h.Skip(t, "this needs the package bash-completion")
			}
			cmd := e.Command(shell, "-i")
			cmd.Env = append(cmd.Environ(), "PATH="+e.Home+"/bin:/usr/bin:/bin", "XDG_DATA_DIRS="+share, "TERM=dumb")
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200})
			h.Must(t, err)
			defer func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), terminal.Close() }()
			for typed, want := range map[string]string{
				"und\t2\t":            "undo 2",
				"accept .\t":          "accept .git/hooks/pre-commit",
				"diff 1 -- src/f\t":   "diff 1 -- src/file",
				"allow --rem\tpu\t":   "allow --remotes push",
				"agent --pids 9 ge\t": "agent --pids 9 gemini",
			} {
				readUntil(t, terminal, "ready> ")
				_, _ = fmt.Fprintf(terminal, "opty %s\r", typed)
				h.Contains(t, readUntil(t, terminal, "> done"), "<"+want+">")
			}
		})
	}
}

func readUntil(t *testing.T, terminal io.Reader, text string) (shown string) {
	t.Helper()
	for next := make([]byte, 1); !strings.HasSuffix(shown, text); shown += string(next) {
		if _, err := terminal.Read(next); err != nil {
			t.Fatalf("%q did not appear in %q: %v", text, shown, err)
		}
	}
	return shown
}
