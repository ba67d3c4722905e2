package history

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// A change is read as it was written.
func FuzzChange(f *testing.F) {
	f.Add(uint32(0o100644), int64(-1), int64(1<<62), "sums", "")
	f.Add(uint32(0), int64(0), int64(0), "", "\x00")
	f.Fuzz(func(t *testing.T, mode uint32, a, b int64, content, meaning string) {
		before, after := node{mode, reason(a), flags(b), stamp{a, b, -a, -b}, content, meaning}, node{content: meaning, meaning: content}
		h.Equal(t, *readChange("name", after.appendTo(before.appendTo(nil))), change{"name", before, after})
	})
}

// What git would not ignore is never left out of the history.
func FuzzIgnoreRules(f *testing.F) {
	for _, seed := range []string{"*\n!*/\n!*.go", "/a/**/b\n[!a]b\\ \n", "\ufeffa/\r\n[[:upper:]]*", "**/\n!a", `\`, "[0\x00]"} {
		f.Add(seed)
	}
	h.Need(f, "git", "git")
	top := f.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = top, []string{"GIT_CONFIG_NOSYSTEM=1"}
		output, _ := cmd.Output()
		return string(output)
	}
	git("init", "--template=")
	h.Must(f, os.MkdirAll(top+"/a/ab", 0o755))
	// Each directory comes before what is in it.
	names := []string{"a", "a/ab", "a/ab/b", "a/b", "a/0", "a/x.go", "b", "0", "A", "bb ", "#", "!", "[", "]", "-", `\`, "*", ".b", "é"}
	f.Fuzz(func(t *testing.T, patterns string) {
		h.Must(t, os.WriteFile(top+"/.gitignore", []byte(patterns), 0o644))
		gits := "\n" + git(append([]string{"-c", "core.quotePath=false", "check-ignore", "--"}, names...)...)
		r := rules{home: "/nonexistent", project: top, scopes: map[string]*scope{}}
		for i, name := range names {
			if !strings.Contains(strings.ReplaceAll(gits, `"\\"`, `\`), "\n"+name+"\n") && r.ignores(top+"/"+name, i < 2) {
				t.Fatalf("%q is ignored, and git ignores only %q", name, gits)
			}
		}
	})
}
