package nofollow

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestASymlinkOnTheWayIsRefused(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(".", top+"/link"); err != nil {
		t.Fatal(err)
	}
	mkdir := func(name string) error { return os.Mkdir(name, 0o700) }
	if err := ByName(top+"/link/made", mkdir); !IsGone(err) || !strings.Contains(err.Error(), top+"/link/made") {
		t.Errorf("making a directory through the link: %v", err)
	}
	if err := ByName(top+"/made", mkdir); err != nil {
		t.Errorf("making it by its real path: %v", err)
	}
	if _, err := Open(top+"/link/made", unix.O_RDONLY, 0); !IsGone(err) {
		t.Errorf("opening it through the link: %v", err)
	}
}
