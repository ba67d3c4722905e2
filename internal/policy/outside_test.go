package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTrustedPath(t *testing.T) {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	host := Host{Home: home, StateDir: home + "/state", ExposureMark: func(tree string) string { return tree + ".exposed" }}
	for _, dir := range []string{"bin", "app/bin", "other/bin", "other.exposed", "state/homes/bin"} {
		if err := os.MkdirAll(home+"/"+dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"into": "app/bin", "other/out": "../bin", "alias": "bin"} {
		if err := os.Symlink(target, home+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	path := strings.ReplaceAll("~/app/bin::.:bin:~/bin:~/other/bin:~/other/later:~/other/out:~/app/../bin:~/into:~/state/homes/bin:/proc/self/cwd:~/alias:/usr/bin", "~", home)
	if got, want := host.TrustedPath(path, home+"/app"), home+"/bin:"+home+"/alias:/usr/bin"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}
