package gitremote

import (
	"os/exec"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// A URL that is accepted gives ssh no option and shows no password. The reference for an ssh
// URL is `git fetch-pack --diag-url`, which connects to nothing.
func FuzzURL(f *testing.F) {
	for _, seed := range []string{"git@a.test:team/app.git", "ssh://me@[::1]:22/~me/a%20b", "[a.test:22]:app", "a.test:/~me", "0:/@[]0", "-oProxyCommand=x:y", "https://me:secret@a.test:8443/app/"} {
		f.Add(seed)
	}
	h.Need(f, "git", "git")
	repository := f.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = repository, []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_SSH=/bin/false"}
		output, _ := cmd.CombinedOutput()
		return string(output)
	}
	git("init", "--bare")
	f.Fuzz(func(t *testing.T, text string) {
		u, ok := Parse(text)
		if !ok {
			return
		}
		if again, ok := Parse(u.Text); !ok || !again.Same(u) || !isPlainText(u.Text) || u.Web != nil && again.Web.User != nil {
			t.Fatalf("%q is shown as %q", text, u.Text)
		}
		if u.Web == nil {
			port := map[bool]string{true: "NONE", false: u.Port}[u.Port == ""]
			h.Equal(t, u.Host[0] == '-' || u.Path[0] == '-' || strings.ContainsAny(u.Host, " '\"$`;%"), false)
			h.Contains(t, git("fetch-pack", "--diag-url", text), "protocol=ssh\nDiag: userandhost="+u.Host+"\nDiag: port="+port+"\nDiag: path="+u.Path+"\n")
		}
	})
}
