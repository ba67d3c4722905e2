package history

import (
	"encoding/hex"
	"os"
	"testing"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
)

func TestANodeIsStoredAsInFormat1(t *testing.T) {
	n := node{0o100644, overBudget, planted | linked, stamp{1, 2, 3, 4}, "content", "meaning"}
	h.Equal(t, hex.EncodeToString(n.appendTo(nil)), "c886040414020406080e0e"+hex.EncodeToString([]byte("contentmeaning")))
	read, rest := readNode(n.appendTo(nil))
	h.Equal(t, read, n)
	h.Equal(t, len(rest), 0)
}

// A damaged store may fail in any way, except by a crash or by restoring other bytes.
func FuzzDamage(f *testing.F) {
	for offset := range uint32(12) {
		f.Add(offset%2 == 0, offset*4096+offset*16, []byte{0xff, byte(offset)})
	}
	for page := range uint32(16) {
		f.Add(true, page*4096+15, []byte{0x53}) // the top byte of a page's length
	}
	f.Fuzz(func(t *testing.T, inIndex bool, offset uint32, damage []byte) {
		f := newFixture(t)
		f.sh("mkdir dir; seq 99 > dir/file")
		f.run("rm -r dir")
		path := f.dir + map[bool]string{true: "/index", false: "/packs/0"}[inIndex]
		data, err := os.ReadFile(path)
		h.Must(t, err)
		copy(data[int(offset)%len(data):], damage)
		h.Must(t, os.WriteFile(path, data, 0o600))
		f.pagesChecked.Store(false) // as in the supervisor that starts after a loss of power

		_, _ = f.List(0)
		_, _ = f.Diff(api.Diff{})
		_, _ = f.Undo(t.Context(), api.Undo{}, request())
		if content, err := os.ReadFile(f.project + "/dir/file"); err == nil {
			h.Equal(t, string(content), f.sh("seq 99"))
		}
		removed, err := f.Remove()
		h.Must(t, err)
		h.Equal(t, removed, true)
	})
}
