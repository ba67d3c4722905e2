package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A name in a trapped call is read whole, also up to an unmapped page, and is resolved to the
// file that the kernel would find. The test's own process stands for the caller.
func FuzzTrappedName(f *testing.F) {
	for _, seed := range []string{"file", "link/../file", "dir//./file/", "link", "dir/..", "loop/file", strings.Repeat("./", 300) + "file"} {
		f.Add(seed, uint16(0))
	}
	must := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	top, page := f.TempDir(), os.Getpagesize()
	must(os.MkdirAll(top+"/dir/sub", 0o755))
	must(os.Symlink("dir/sub", top+"/link"))
	must(os.Symlink("loop", top+"/loop"))
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	must(err)
	must(unix.Mprotect(memory[2*page:], unix.PROT_NONE))
	f.Fuzz(func(t *testing.T, name string, gap uint16) {
		if name, _, _ = strings.Cut(top+"/"+name, "\x00"); len(name) >= unix.PathMax {
			return
		}
		at := 2*page - len(name) - 1 - int(gap)%page
		copy(memory[at:], name+"\x00")
		n := notification{pid: uint32(os.Getpid()), args: [6]uint64{uint64(uintptr(unsafe.Pointer(&memory[at])))}}
		if got := n.text(1, make([]byte, 2*unix.PathMax)); got != name {
			t.Fatalf("it is read as %q", got)
		}
		dir, base := filepath.Split(strings.TrimRight(name, "/"))
		realDir, dirErr := filepath.EvalSymlinks(dir)
		if got, err := n.resolve(name); err == nil && (dirErr != nil || got != strings.TrimSuffix(realDir, "/")+"/"+base) {
			t.Fatalf("it is resolved to %q, and its directory is %q: %v", got, realDir, dirErr)
		}
	})
}
