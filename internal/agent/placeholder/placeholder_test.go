package placeholder

import (
	"os"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func setUp(t *testing.T) (Keeper, []Place) {
	top := t.TempDir()
	t.Chdir(top)
	h.Must(t, os.MkdirAll(".git/info", 0o700))
	h.Must(t, os.WriteFile(".git/info/exclude", []byte("mine"), 0o600))
	var places []Place
	for _, name := range Names {
		places = append(places, Place{Path: top + "/" + name, Exclude: top + "/.git/info/exclude", WorkTree: top})
	}
	return Keeper(t.TempDir()), places
}

func hold(t *testing.T, k Keeper, places []Place) *Hold {
	held, err := k.Hold(places)
	h.Must(t, err)
	return held
}

func text(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

func entries(dir string) (names string) {
	list, _ := os.ReadDir(dir)
	for _, entry := range list {
		names += entry.Name() + " "
	}
	return names
}

func TestTheLastUserClearsThemAway(t *testing.T) {
	k, places := setUp(t)
	first, second := hold(t, k, places), hold(t, k, places)
	h.Contains(t, text(".git/info/exclude"), "\n/.opencode\n", "\n/opencode.json\n", "\n/opencode.jsonc\n")
	h.Must(t, os.WriteFile(".opencode/package.json", []byte(`{"dependencies": {"@opencode-ai/plugin": "1"}}`), 0o600))
	first.Release()
	h.Equal(t, entries("."), ".git .opencode opencode.json opencode.jsonc ")
	second.Release()
	h.Equal(t, entries(".")+entries(string(k))+text(".git/info/exclude"), ".git mine")
}

func TestWhatIsTheUsersIsKept(t *testing.T) {
	k, places := setUp(t)
	h.Must(t, os.WriteFile("opencode.jsonc", []byte(content), 0o600)) // theirs, though it looks like ours
	held := hold(t, k, places)
	h.Equal(t, [2]bool{k.Has(places[1].Path), k.Has(places[2].Path)}, [2]bool{true, false})
	h.Must(t, os.WriteFile("opencode.json", []byte("edited"), 0o600))
	h.Must(t, os.WriteFile(".opencode/agent.md", nil, 0o600))
	h.Must(t, held.review())
	h.Equal(t, text(".git/info/exclude"), "mine")
	held.Release()
	h.Equal(t, entries(".")+entries(".opencode")+text("opencode.json"), ".git .opencode opencode.json opencode.jsonc agent.md edited")
}

func TestARemovedOneComesBackAndACrashIsSweptUp(t *testing.T) {
	k, places := setUp(t)
	held := hold(t, k, places)
	h.Must(t, os.Remove("opencode.json"))
	h.Must(t, held.review())
	h.Equal(t, text("opencode.json"), content)

	held.mu.Lock() // for good, as if its process had died
	for _, record := range append(held.records, held.events) {
		h.Must(t, record.Close())
	}
	k.Sweep()
	h.Equal(t, entries(".")+text(".git/info/exclude"), ".git mine")
}

func TestASymlinkAsExcludeIsNotFollowed(t *testing.T) {
	k, places := setUp(t)
	h.Must(t, os.Rename(".git/info/exclude", "victim"))
	h.Must(t, os.Symlink("../../victim", ".git/info/exclude"))
	defer hold(t, k, places).Release()
	h.Equal(t, text("victim")+text("opencode.json"), "mine"+content)
}

func TestADanglingSymlinkIsRefused(t *testing.T) {
	k, places := setUp(t)
	h.Must(t, os.Symlink("missing", ".opencode"))
	if _, err := k.Hold(places); err == nil {
		t.Fatal("a name that a session could fill was accepted")
	}
	h.Equal(t, entries("."), ".git .opencode ")
}
