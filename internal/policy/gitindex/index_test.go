package gitindex

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestAgreesWithGit(t *testing.T) {
	h.Need(t, "git", "git")
	for _, format := range []string{"sha1", "sha256"} {
		for _, version := range []string{"2", "3", "4"} {
			cmd := exec.Command("sh", "-ec", `git init -q --object-format=$0
				long=$(printf %0200d 1); mkdir -p a/$long; touch .env a/$long/$long a/b abcdefg abcdefgh 'x y' é z
				git add . ':!z'; [ $1 = 2 ] || git add --intent-to-add z
				git update-index --index-version $1; git ls-files -z`, format, version)
			cmd.Dir = t.TempDir()
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir}
			want, err := cmd.Output()
			h.Must(t, err)
			index, err := os.ReadFile(cmd.Dir + "/.git/index")
			h.Must(t, err)
			h.Equal(t, strings.Join(slices.Collect(Names(index)), "\x00")+"\x00", string(want))
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, version := range "\x02\x04" {
		f.Add([]byte("DIRC\x00\x00\x00" + string(version) + "\x00\x00\x00\x02" + strings.Repeat(strings.Repeat("\x00", 63)+"name\x00", 2)))
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		Digest(index)
		for name := range Names(index) {
			if len(name) > maxName || strings.Contains(name, "\x00") {
				t.Fatalf("%q is no path", name)
			}
		}
	})
}
