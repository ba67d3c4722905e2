// Package manual tries the man pages, the shells' completions and the docs as a user would.
package manual

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	listedFlag    = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`)
)

// generate writes the share directory that `make install` copies. test/install checks that it does.
func generate(t *testing.T) string {
	share := t.TempDir()
	cmd := exec.Command("go", "run", "-trimpath", "./deploy/manual", share)
	cmd.Dir, cmd.Env = h.Checkout(t), append(cmd.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return share
}

func TestEveryCommandHasAPage(t *testing.T) {
	h.Need(t, "groff", "man-db")
	e, share := h.New(t), generate(t)
	h.Contains(t, strings.Join(checkPages(t, e, share, "opty"), "\n"), "opty undo", "opty setup service")
	checkPages(t, e, share, "opencode-pty-supervisor")
}

// checkPages wants a page for a command and each one beneath it, with the text and the flags of its help.
// It returns those commands.
func checkPages(t *testing.T, e *h.Env, share string, command ...string) (checked []string) {
	help := e.Exec(e.Command(append(command, "--help")...)).OK().Stdout
	// This is what man runs, with every warning on.
	page := e.Exec(e.Command("groff", "-man", "-ww", "-Tutf8", "-P-cbou", share+"/man/man1/"+strings.Join(command, "-")+".1")).OK()
	h.Equal(t, page.Stderr, "")
	text, usage, _ := strings.Cut(help, "\nUsage:\n")
	h.Contains(t, oneLine(page.Stdout), oneLine(text))
	for _, flag := range listedFlag.FindAllStringSubmatch(usage, -1) {
		h.Contains(t, page.Stdout, flag[1])
	}
	for _, sub := range listedCommand.FindAllStringSubmatch(usage, -1) {
		if sub[1] != "help" {
			checked = append(checked, checkPages(t, e, share, append(command, sub[1])...)...)
		}
	}
	return append(checked, strings.Join(command, " "))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
