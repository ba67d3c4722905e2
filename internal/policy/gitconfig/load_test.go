package gitconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLoadAgreesWithGit(t *testing.T) {
	home := physical(t.TempDir())
	git(t, home, "", "init", "-q", "-b", "topic/one", "Work/app")
	git(t, home, "", "-C", "Work/app", "remote", "add", "origin", "https://example.com/team/app.git")
	global := "[include]\npath = missing\npath = ~/link/nested\n"
	for _, condition := range []string{
		"gitdir:~/Work/", "gitdir:~/Work", "gitdir:~/work/", "gitdir/i:~/work/", "gitdir:./Work/", "gitdir:./app/",
		"gitdir:app/", "gitdir:pp/", "gitdir:app/.git", "gitdir:app/.git/", "gitdir:~/*/.git", "gitdir:~/*/*/.git",
		"gitdir:~/**/.git", "gitdir:~/W**/.git", "gitdir:~/Work/**/app/", "gitdir:a?p/", "gitdir:Work?app/",
		"gitdir:[a-c]pp/", "gitdir:[!a]pp/", "gitdir:[^b-]pp/", "gitdir:Work[!x]app/", "gitdir:[[:lower:]]pp/",
		"gitdir:[]a]pp/", "gitdir:[app/", `gitdir:\\app/`, "gitdir:", "gitdir:" + home + "/",
		"onbranch:topic/", "onbranch:topic", "onbranch:*", "onbranch:*/one",
		"hasconfig:remote.*.url:https://example.com/**", "hasconfig:remote.*.url:https://example.com/*", "unknown:x", "",
	} {
		global += fmt.Sprintf("[includeIf \"%s\"]\npath = extra\n", condition)
	}
	write(t, home, map[string]string{
		".gitconfig": global, "extra": "[a]\nb = c\n", "dot/files/nested": "[include]\npath = ../up\n", "dot/up": "[d]\ne\n",
	})
	if err := os.Symlink("dot/files", home+"/link"); err != nil {
		t.Fatal(err)
	}

	gitDir := home + "/Work/app/.git"
	got := Loader{Home: home, GitDir: gitDir, ReadFile: os.ReadFile}.Load(home+"/absent", home+"/.gitconfig", gitDir+"/config")
	want := gitList(git(t, home, "", "-C", "Work/app", "config", "--list", "-z"))
	if !slices.Equal(got.Entries, want) || got.Incomplete {
		t.Errorf("got\n%s\nwant\n%s", Format(got.Entries), Format(want))
	}
}

func TestIncludesListsWhatCouldBeRead(t *testing.T) {
	home := physical(t.TempDir())
	write(t, home, map[string]string{
		"config": "[includeIf \"onbranch:other\"]\npath = off\n",
		"off":    "[a]\nb = c\n[include]\npath = ~/absent\npath = config\npath = absent\n",
	})
	got := Loader{Home: home, ReadFile: os.ReadFile}.Load(home + "/config")
	if want := []string{home + "/off", home + "/absent", home + "/config"}; !slices.Equal(got.Includes, want) || got.Get("a.b") != "" {
		t.Errorf("got %+v, want includes %q", got, want)
	}
}

func TestWorkTreeConditions(t *testing.T) {
	home := physical(t.TempDir())
	for condition, want := range map[string]bool{
		"worktree:~/Work/": true, "worktree:~/Work/app": true, "worktree:app": true, "worktree:./Work/*": true, "worktree/i:~/work/": true,
		"worktree:~/Work/app/": false, "worktree:~/work/": false, "worktree:~/main/": false,
	} {
		write(t, home, map[string]string{"config": "[includeIf \"" + condition + "\"]\npath = extra\n", "extra": "[a]\nb\n"})
		loader := Loader{Home: home, GitDir: home + "/main/.git/worktrees/app", WorkTree: home + "/Work/app", ReadFile: os.ReadFile}
		if got := loader.Load(home + "/config").Bool("a.b"); got != want {
			t.Errorf("%s: got %v", condition, got)
		}
		if loader.WorkTree = ""; loader.Load(home + "/config").Bool("a.b") {
			t.Errorf("%s holds in a bare repository", condition)
		}
	}
}

func TestPath(t *testing.T) {
	for value, want := range map[string]string{
		"hooks": "/app/hooks", "/hooks": "/hooks", "~/hooks": "/home/hooks", ":(optional)hooks": "/app/hooks", ":(optional)~/hooks": "/home/hooks",
		"": "", ":(optional)": "", "%(prefix)/hooks": "",
	} {
		if got := (Loader{Home: "/home"}).Path(value, "/app"); got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}

func TestHostileFilesAreBounded(t *testing.T) {
	for name, text := range map[string]string{
		"fan-out":      "[include]\npath = a/x\npath = b/x\npath = c/x\n",
		"long section": "[" + strings.Repeat("s", 1<<20) + "]\n" + strings.Repeat("k\n", 1<<20),
	} {
		got := Loader{ReadFile: func(string) ([]byte, error) { return []byte(text), nil }}.Load("/config")
		if !got.Incomplete || len(got.Includes) > maxIncludes {
			t.Errorf("%s: incomplete %v, %d includes", name, got.Incomplete, len(got.Includes))
		}
	}
}

func TestGetAndBool(t *testing.T) {
	c := Config{Entries: Parse([]byte("[core]\nhooksPath = a\nhooksPath = b\n[x \"Y\"]\nz = 1\n"))}
	if c.Get("Core.hooksPath") != "b" || c.Get("X.Y.Z") != "1" || c.Get("x.y.z") != "" {
		t.Errorf("wrong look-up in %q", c.Entries)
	}
	for value, want := range map[string]bool{"": true, "=YES": true, "=on": true, "=2k": true, "=": false, "=0": false, "=off": false} {
		if got := (Config{Entries: Parse([]byte("[a]b" + value))}).Bool("a.b"); got != want {
			t.Errorf("b%s: got %v", value, got)
		}
	}
}

func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
