package rewrite

import (
	"errors"
	"os"
	"testing"
)

func TestTheFileKeepsItsLinkAndModeAndSurvivesAFailure(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("real", []byte("old"), 0o600), os.Chmod("real", 0o640), os.Symlink("real", "link")); err != nil {
		t.Fatal(err)
	}
	if err := File("link", func(old []byte) ([]byte, error) { return append(old, " new"...), nil }); err != nil {
		t.Fatal(err)
	}
	if err := File("link", func([]byte) ([]byte, error) { return nil, os.ErrInvalid }); !errors.Is(err, os.ErrInvalid) {
		t.Fatal(err)
	}
	content, _ := os.ReadFile("real")
	info, _ := os.Stat("real")
	entries, _ := os.ReadDir(".")
	if string(content) != "old new" || info.Mode() != 0o640 || len(entries) != 2 {
		t.Errorf("got %q, %v, %v", content, info.Mode(), entries)
	}
}
