package history

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestRulesAgreeWithGit(t *testing.T) {
	h.Need(t, "git", "git")
	f := newFixture(t)
	f.sh("git init -q; for a in a b .c; do for b in a b ab; do mkdir -p $a/$b/a $a/$b/b.d; done; done")
	dirs := strings.Fields(f.sh("find . -name .git -prune -o -mindepth 1 -type d -printf '%P\\n'"))
	parts := []string{"a", "b", "ab", "*", "**", "a*", "?", "[ab]", "[!a]", ".c", "*.d", `\a`}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(list ...string) string { return list[random.IntN(len(list))] }
		var shown string
		for _, file := range []string{".gitignore", "a/.gitignore", "b/ab/.gitignore", ".git/info/exclude"} {
			text := pick("", "", "\ufeff")
			for range random.IntN(3) {
				text += pick("", "", "!") + pick("", "/") + pick(parts...) + pick("", "", "/"+pick(parts...)) + pick("", "/", " ") + pick("\n", "\r\n", "\n# a\n")
			}
			h.Must(t, os.WriteFile(f.project+"/"+file, []byte(text), 0o644))
			shown += fmt.Sprintf("%s: %q\n", file, text)
		}
		r, ours := rules{home: f.Home, project: f.project, scopes: map[string]*scope{}}, map[string]bool{}
		var list string
		for _, dir := range dirs {
			if ours[dir] = ours[parentOf(dir)] || r.ignores(f.project+"/"+dir, true); ours[dir] {
				list += dir + "\n"
			}
		}
		if gits := f.sh("git check-ignore " + strings.Join(dirs, " ") + " || true"); gits != list {
			t.Fatalf("with\n%sgit ignores %q, and we %q", shown, gits, list)
		}
	}
}
