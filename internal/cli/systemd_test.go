package cli

import (
	"os"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestSetupLeavesAnAdministratorsUnitAlone(t *testing.T) {
	m := manager{"user", t.TempDir()}
	content := func(name string) string {
		data, _ := os.ReadFile(m.dir + "/" + name)
		return string(data)
	}
	h.Must(t, os.WriteFile(m.dir+"/theirs", []byte("tighter"), 0o600))
	for _, name := range []string{"theirs", "ours", "ours"} {
		h.Must(t, m.write(name, "shipped"))
	}
	h.Equal(t, content("theirs")+content("ours"), "tighter"+ownMark+"shipped")
	h.Must(t, m.delete("theirs"))
	h.Must(t, m.delete("ours"))
	h.Equal(t, content("theirs")+content("ours"), "tighter")
}
