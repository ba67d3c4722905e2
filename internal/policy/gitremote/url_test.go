package gitremote

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// With --diag-url, git says how it reads a URL, and connects to nothing.
func TestSSHURLsAreReadAsByGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is missing")
	}
	dir := t.TempDir()
	for _, text := range []string{
		"git@example.com:team/app.git", "example.com:/srv/my app", "example.com:~user/app", "example.com:/~user/app", "example.com:a%20b", "example.com:it's/a@b",
		"[example.com:2222]:app", "[git@example.com:2222]:app", "git@[2001:db8::1]:app", "ssh://example.com/app", "ssh://example.com:/app",
		"ssh://a@b@example.com:2222/~/a%20b", "git+ssh://git@[2001:db8::1]:22/app",
	} {
		cmd := exec.Command("sh", "-c", `git init -q && git fetch-pack --diag-url "$0"`, text)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "PATH=/usr/local/bin:/usr/bin:/bin"}
		output, err := cmd.Output()
		u, ok := Parse(text)
		if want := fmt.Sprintf("userandhost=%s\nDiag: port=%s\nDiag: path=%s\n", u.Host, cmp.Or(u.Port, "NONE"), u.Path); err != nil || !ok || !strings.HasSuffix(string(output), want) {
			t.Errorf("%s is %+v, %v; git says %s%v", text, u, ok, output, err)
		}
	}
}

func TestOtherURLsAreRefused(t *testing.T) {
	for _, text := range []string{
		"", "/srv/app", "./a:b", "file:///srv/app", "git://example.com/app", "ext::sh -c x", "example.com:", "ssh://example.com", "https://",
		"-oProxyCommand=x:app", "ssh://-x/app", "ssh://%2dx/app", "example.com:-app", "ssh://a%60b%60/app", "$(x)@example.com:app", "ssh://example.com/a%0ab",
		"ssh://user:password@example.com/app", "user:password@example.com:app", "https://example.com/app?token=x", "https://a%0ahost=b@example.com/app",
	} {
		if u, ok := Parse(text); ok {
			t.Errorf("%q is read as %+v", text, u)
		}
	}
}

func TestAWebURLIsShownWithoutItsLogin(t *testing.T) {
	u, _ := Parse("https://user:password@example.com/app.git/")
	same, _ := Parse("https://EXAMPLE.com:443/app.git")
	other, _ := Parse("https://example.com/app")
	if u.Text != "https://example.com/app.git" || !u.Same(same) || u.Same(other) {
		t.Errorf("got %+v", u)
	}
}

func TestJoin(t *testing.T) {
	for _, c := range [][3]string{
		{"https://example.com/team/app.git/", "../lib.git", "https://example.com/team/lib.git"},
		{"git@example.com:team/app", "./../../other/lib/", "git@example.com:other/lib"},
		{"git@example.com:app", "./lib", "git@example.com:app/lib"},
		{"", "../lib", ""},
	} {
		if got := Join(c[0], c[1]); got != c[2] {
			t.Errorf("%q gives %q", c, got)
		}
	}
}
