package project

import (
	"os"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// A session makes its mount point only when its sandbox is built, some time after its claim.
func TestTheWayToAClaimedPointStaysWhileItIsEmpty(t *testing.T) {
	s, err := Dir(t.TempDir()).Open(t.Context(), "/code/app", "", false)
	h.Must(t, err)
	defer s.Close()
	exists := func(name string) bool {
		_, err := os.Lstat(s.Home + "/" + name)
		return err == nil
	}
	old := s.Claim([]string{"trees/old"})
	h.Must(t, os.MkdirAll(s.Home+"/trees/old", 0o755))
	unbuilt := s.Claim([]string{"trees/new"})
	old.Release()

	s.Claim(nil)
	h.Equal(t, exists("trees/old"), false)
	h.Equal(t, exists("trees"), true)

	unbuilt.Release()
	s.Claim(nil)
	h.Equal(t, exists("trees"), false)
}

func TestASpareIsNotBuiltOnceItsPointIsRemoved(t *testing.T) {
	s, err := Dir(t.TempDir()).Open(t.Context(), "/code/app", "", false)
	h.Must(t, err)
	defer s.Close()
	claim := s.Claim([]string{"data"})
	claim.Release()
	for _, want := range []bool{true, false} {
		end, ok := claim.BeginBuild()
		end()
		h.Equal(t, ok, want)
		s.Claim(nil)
	}
}
