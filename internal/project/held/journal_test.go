package held

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestACrashLeavesNoLockOfOursInGitsWay(t *testing.T) {
	for _, hasWritten := range []bool{false, true} {
		f := newFixture(t)
		path := filepath.Dir(f.host) + "/config"
		h.Must(t, os.WriteFile(path, []byte("old"), 0o644))
		_, err := f.takeLock(path + ".lock")
		h.Must(t, err)
		_, err = os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL, 0o644) // as git does
		h.Equal(t, errors.Is(err, fs.ErrExist), true)
		if hasWritten {
			h.Must(t, f.writeInPlace(path, textFile([]byte("old")), textFile([]byte("new")), path+".lock"))
		}
		f.sync()
		_, err = os.Lstat(path + ".lock")
		h.Equal(t, errors.Is(err, fs.ErrNotExist), true)
		h.Equal(t, string(Read(path)), map[bool]string{false: "old", true: "new"}[hasWritten])
	}
}
