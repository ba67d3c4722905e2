package placeholder

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/project"
	h "opencode-pty-supervisor/test/harness"
)

func setUp(t *testing.T) (Keeper, []Place) {
	top := t.TempDir()
	t.Chdir(top)
	h.Must(t, os.MkdirAll(".git/info", 0o700))
	write(t, ".git/HEAD", "")
	write(t, ".git/info/exclude", "mine")
	return Keeper(t.TempDir() + "/records"), []Place{
		{Path: top + "/.agent", Dir: true, Litter: Litter{[]string{"package.json", "cache"}, "@agent"}},
		{Path: top + "/a.json"},
		{Path: top + "/b.json"},
	}
}

func hold(t *testing.T, k Keeper, places []Place) *Hold {
	held, err := k.Hold(places)
	h.Must(t, err)
	return held
}

// crash stops a hold as if its process had died.
func crash(t *testing.T, held *Hold) {
	held.mu.Lock()
	for _, file := range append(held.records, held.events) {
		h.Must(t, file.Close())
	}
}

func write(t *testing.T, name, content string) {
	t.Helper()
	h.Must(t, os.WriteFile(name, []byte(content), 0o600))
}

func text(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

// entries marks a symlink with an @.
func entries(dir string) (names string) {
	list, _ := os.ReadDir(dir)
	for _, entry := range list {
		names += entry.Name() + map[bool]string{false: " ", true: "@ "}[entry.Type() == os.ModeSymlink]
	}
	return names
}

func TestTheLastUserClearsThemAway(t *testing.T) {
	k, places := setUp(t)
	first, second := hold(t, k, places), hold(t, k, places)
	h.Contains(t, text(".git/info/exclude"), "\n/.agent\n", "\n/a.json\n", "\n/b.json\n")
	write(t, ".agent/package.json", `{"dependencies": {"@agent/plugin": "1"}}`)
	h.Must(t, os.MkdirAll(".agent/cache/deep", 0o700))
	first.Release()
	h.Equal(t, entries("."), ".agent .git a.json@ b.json@ ")
	h.Equal(t, k.Has(places[0].Path), true)
	second.Release()
	h.Equal(t, entries(".")+entries(string(k))+entries(string(k)+targetsSuffix)+text(".git/info/exclude"), ".git mine")
}

func TestWhatIsTheUsersIsKept(t *testing.T) {
	for name, content := range map[string]string{"agent.md": "", "package.json": `{"dependencies": {"other": "1"}}`} {
		k, places := setUp(t)
		write(t, "b.json", "")
		held := hold(t, k, places)
		h.Equal(t, [2]bool{k.Has(places[1].Path), k.Has(places[2].Path)}, [2]bool{true, false})
		write(t, "a.json", "edited")
		write(t, ".agent/"+name, content)
		h.Must(t, held.review())
		h.Equal(t, entries(".")+text(".git/info/exclude"), ".agent .git a.json b.json mine")
		held.Release()
		h.Equal(t, entries(".")+entries(".agent")+text("a.json"), ".agent .git a.json b.json "+name+" edited")
	}
}

func TestAnEmptyDirectoryOfTheUsersIsKept(t *testing.T) {
	k, places := setUp(t)
	h.Must(t, os.Mkdir(".agent", 0o700))
	hold(t, k, places).Release()
	h.Equal(t, entries("."), ".agent .git ")
}

func TestAWriteIsCopiedFromAnotherFileSystemOnceItIsComplete(t *testing.T) {
	_, places := setUp(t)
	state, err := os.MkdirTemp("/dev/shm", "opty-test-")
	h.Must(t, err)
	defer os.RemoveAll(state)
	held := hold(t, Keeper(state+"/records"), places)
	file, err := os.Create("a.json")
	h.Must(t, err)
	h.Must(t, held.review())
	_, err = file.WriteString("late")
	h.Must(t, err)
	h.Must(t, file.Close())
	held.Release()
	h.Equal(t, entries(".")+text("a.json"), ".git a.json late")
}

func TestARemovedOneComesBackAndACrashIsSweptUp(t *testing.T) {
	k, places := setUp(t)
	held := hold(t, k, places)
	h.Must(t, os.Remove("a.json"))
	h.Must(t, held.review())
	h.Equal(t, k.Has(places[1].Path), true)

	crash(t, held)
	write(t, "b.json", "written meanwhile")
	k.Sweep()
	h.Equal(t, entries(".")+text(".git/info/exclude")+text("b.json"), ".git b.json minewritten meanwhile")
}

func TestLinksWithoutARecordAreTakenOver(t *testing.T) {
	k, places := setUp(t)
	crash(t, hold(t, k, places[1:]))
	h.Must(t, os.RemoveAll(filepath.Dir(string(k))))
	h.Must(t, os.Remove("b.json"))
	h.Must(t, os.Symlink(k.target("/elsewhere/b.json"), "b.json")) // as in a copy of a project
	held := hold(t, k, places[1:])
	h.Equal(t, [2]bool{k.Has(places[1].Path), k.Has(places[2].Path)}, [2]bool{true, true})
	write(t, "a.json", "mine")
	held.Release()
	h.Equal(t, entries(".")+text(".git/info/exclude"), ".git a.json mine")
}

func TestWhatTheReleaseLeftIsSweptUp(t *testing.T) {
	k, places := setUp(t)
	top := filepath.Dir(places[0].Path)
	h.Must(t, os.MkdirAll(string(k), 0o700))
	h.Must(t, os.MkdirAll(".opencode/node_modules", 0o700))
	write(t, "opencode.json", releasedContent)
	write(t, "opencode.jsonc", "edited")
	for _, name := range []string{"/.opencode", "/opencode.json", "/opencode.jsonc"} {
		write(t, k.recordOf(top+name), strings.Join([]string{top + name, top + "/.git/info/exclude", top}, "\x00"))
		write(t, ".git/info/exclude", fmt.Sprintf("# opty's stand-in %s\n%s\n%s", project.Hash(top+name), name, text(".git/info/exclude")))
	}
	k.Sweep()
	h.Equal(t, entries(".")+entries(string(k))+text(".git/info/exclude"), ".git opencode.jsonc mine")
}

func TestARecordOfALaterVersionIsLeftAlone(t *testing.T) {
	k, places := setUp(t)
	h.Must(t, os.MkdirAll(string(k), 0o700))
	write(t, k.recordOf(places[1].Path), "opty placeholder 3\n")
	_, err := k.Hold(places)
	h.Contains(t, fmt.Sprint(err), "upgrade opty")
	h.Equal(t, entries(".")+text(k.recordOf(places[1].Path)), ".git opty placeholder 3\n")
}

func TestNoLinkOfASessionsLeadsToAnotherExclude(t *testing.T) {
	k, places := setUp(t)
	h.Must(t, os.Rename(".git/info/exclude", "victim"))
	h.Must(t, os.Symlink("../../victim", ".git/info/exclude"))
	held := hold(t, k, places)
	h.Equal(t, text("victim"), "mine")
	held.Release()

	h.Must(t, os.Rename("victim", ".git/info/exclude"))
	h.Must(t, os.Rename(".git", "other"))
	write(t, ".git", "gitdir: other\n")
	defer hold(t, k, places).Release()
	h.Equal(t, text("other/info/exclude"), "mine")
	h.Equal(t, k.Has(places[1].Path), true)
}

func TestADanglingSymlinkIsRefused(t *testing.T) {
	k, places := setUp(t)
	h.Must(t, os.Symlink("missing", ".agent"))
	_, err := k.Hold(places)
	h.Contains(t, fmt.Sprint(err), "leads nowhere")
	h.Equal(t, entries("."), ".agent@ .git ")
}
