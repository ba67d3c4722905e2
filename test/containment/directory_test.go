package containment

import (
	"os"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// Each case begins with a live workspace and a spare for the path.
func TestTheDescriptorDecidesWhereACommandRuns(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (*h.Env, *os.File) {
		e := h.New(t)
		e.Project = e.Home + "/.code/app" // a visible directory on the way would be read-only
		e.Write("name", "original")
		e.Supervise()
		dir := e.Open(".")
		h.Equal(t, e.Dial().Start(dir, "cat name; echo mark > /tmp/mark").Finish().Output, "original")
		t.Cleanup(func() { _ = os.MkdirAll(e.Project, 0o755) })
		return e, dir
	}

	t.Run("renamed", func(t *testing.T) {
		e, dir := setUp(t)
		h.Must(t, os.Rename(e.Project, e.Project+"-moved"))
		e.Write("name", "impostor")
		h.Equal(t, e.Dial().Start(dir, "cat name; pwd").Finish().Output, "original"+e.Project+"-moved\r\n")
		h.Equal(t, e.Dial().Start(e.Open("."), "cat name; cat /tmp/mark 2>/dev/null").Finish().Output, "impostor")
	})
	t.Run("swapped for a symlink", func(t *testing.T) {
		e, dir := setUp(t)
		e.Write("../other/name", "impostor")
		h.Must(t, os.Rename(e.Project, e.Project+"-moved"))
		h.Must(t, os.Symlink("other", e.Project))
		h.Equal(t, e.Dial().Start(dir, "cat name; cat ../other/name 2>/dev/null").Finish().Output, "original")
	})
	t.Run("removed and made again", func(t *testing.T) {
		e, dir := setUp(t)
		h.Must(t, os.RemoveAll(e.Project))
		e.Write("name", "impostor")
		h.Contains(t, e.Dial().Start(dir, "cat name").Finish().Error, "has been removed")
		h.Must(t, dir.Close())
		h.Equal(t, e.Dial().Start(e.Open("."), "cat name; cat /tmp/mark 2>/dev/null").Finish().Output, "impostor")
	})
	t.Run("a session cannot move it", func(t *testing.T) {
		e, dir := setUp(t)
		h.Contains(t, e.Dial().Start(dir, "cd; mv .code moved").Finish().Output, "busy")
		h.Equal(t, e.Dial().Start(dir, "cat name").Finish().Output, "original")
	})
}

func TestAClientsReadOnlyMountIsHonoured(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Inside("touch control").OK()
		// The same uid inside, so that the supervisor is the client's own.
		script := `unshare --user --map-current-user --keep-caps --mount sh -c 'mount --bind -o ro "$PWD" "$PWD" && cd "$PWD" && opty run touch file'`
		h.Contains(t, e.Outside(script).Fails().Stderr, "Read-only file system")
	})
}
