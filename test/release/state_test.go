package release

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

// fromRelease begins with the released programs. The test upgrades when it has stored something.
func fromRelease(t *testing.T, test func(t *testing.T, w *world, r release)) {
	eachRelease(t, func(t *testing.T, r release) {
		eachUser(t, r.whole, func(t *testing.T, w *world) { test(t, w, r) })
	})
}

// What a session writes beside a project in the home lands in its private home.
// For ~/code/app, ../lib is also a real directory and another of the projects.
const (
	furnishHome = `set -e
		mkdir -p ~/.config/tool ~/sealed ../lib ../new/deep
		for file in ~/note ~/.config/tool/rc ~/sealed/file ../x ../lib/y ../new/deep/z; do echo "$MARK" >"$file"; done
		printf '#!/bin/sh\necho "%s"\n' "$MARK" >~/program
		chmod 700 ~/program; chmod 500 ~/sealed; ln -s note ~/link
		git config --global test.mark "$MARK"`
	inspectHome = `set -e
		cat ~/note ~/.config/tool/rc ~/sealed/file ../x ../lib/y ../new/deep/z ~/link; ~/program; git config test.mark
		stat -c %a ~/sealed; readlink ~/link`
)

func TestPrivateHomesOpenWhole(t *testing.T) {
	fromRelease(t, func(t *testing.T, w *world, _ release) {
		w.Config("[profile.mine]")
		w.Write("~/code/lib/file", "")
		places := map[string][]string{"the usual": nil, "browser": {"--profile", "browser"}, "mine": {"--profile", "mine"}}
		for _, project := range []string{"~/work/app", "~/top", "~/code/" + strings.Repeat("it's é long name ", 5) + "."} {
			w.Write(project+"/file", "")
			places[project] = []string{"--project", w.Path(project)}
		}
		places["both"] = []string{"--project", w.Path("~/work/app"), "--profile", "mine"}
		for mark, flags := range places {
			w.Inside(furnishHome, append(flags, "-e", "MARK="+mark)...).OK()
		}
		w.Write(w.Dir+"/outside/file", "")
		apart := []string{w.Path("~/code/lib"), w.Dir + "/outside"}
		for _, project := range apart {
			w.Inside("pwd >~/note", "--project", project).OK()
		}

		w.upgrade()
		for range 2 { // the first supervisor may convert what it finds
			for mark, flags := range places {
				h.Equal(t, w.Inside(inspectHome, flags...).OK().Stdout, strings.Repeat(mark+"\n", 9)+"500\nnote\n")
			}
			for _, project := range apart {
				h.Equal(t, w.Inside("cat ~/note", "--project", project).OK().Stdout, project+"\n")
			}
			w.Opty("shutdown").OK()
		}
		h.Equal(t, w.Inside("echo more >>~/note && cat ~/link").OK().Stdout, "the usual\nmore\n")
		w.Outside("test ! -e ../x && test ! -e ../lib/y && test ! -e ~/note").OK()
	})
}

func TestCleanFindsReleasedHomes(t *testing.T) {
	fromRelease(t, func(t *testing.T, w *world, _ release) {
		const stored = "grep -rhs canary ~/.local/state/opencode-pty --include=note"
		w.Inside("echo first canary >~/note").OK()
		w.Inside("echo first canary >~/note", "--profile", "browser").OK()
		w.Inside("echo second canary >~/note", "--project", w.otherProject()).OK()

		w.upgrade()
		w.Opty("clean").OK()
		h.Equal(t, w.Outside(stored).Stdout, "second canary\n")
		w.Opty("clean", "--all").OK()
		h.Equal(t, w.Outside(stored).Stdout, "")
	})
}

func TestChangesToCachesAreKept(t *testing.T) {
	fromRelease(t, func(t *testing.T, w *world, _ release) {
		const list = " && grep -r . | sort"
		const original = "changed:host\nkept:host\nremoved:host\nreplaced/old:host\n"
		// The changes to a cache that a variable has moved are stored under another name.
		w.Vars = append(w.Vars, "XDG_CACHE_HOME="+w.Path("~/moved"))
		caches := map[string]string{"~/.m2/repository": "~/.m2/repository", "~/moved/pip": "~/.cache/pip"}
		for outside := range caches {
			for _, name := range []string{"changed", "kept", "removed", "replaced/old"} {
				w.Write(outside+"/"+name, "host\n")
			}
		}
		for _, inside := range caches {
			w.Inside("cd " + inside + " && rm -r removed replaced && mkdir replaced && echo session | tee added changed replaced/new").OK()
		}

		w.upgrade()
		for outside, inside := range caches {
			h.Equal(t, w.Inside("cd "+inside+list).OK().Stdout, "added:session\nchanged:session\nkept:host\nreplaced/new:session\n")
			h.Equal(t, w.Inside("cd "+inside+list, "--project", w.otherProject()).OK().Stdout, original)
			h.Equal(t, w.Outside("cd "+outside+list).OK().Stdout, original)
		}
	})
}

func TestExposureMarksStillHold(t *testing.T) {
	fromRelease(t, func(t *testing.T, w *world, _ release) {
		w.Write("~/target/canary", "canary\n")
		w.Outside("for tree in project writable untouched; do mkdir ~/$tree && ln -s ~/target ~/$tree/link; done").OK()
		w.Inside("true", "--private", "--project", w.Path("~/project"), "--rw", w.Path("~/writable")).OK()

		w.upgrade()
		h.Equal(t, w.Inside("cat ~/untouched/link/canary", "--ro", w.Path("~/untouched/link")).OK().Stdout, "canary\n")
		for _, link := range []string{"~/project/link", "~/writable/link"} {
			h.Contains(t, w.Inside("true", "--ro", w.Path(link)).Exits(125).Stderr, strings.TrimPrefix(link, "~"))
		}
	})
}

func TestPlaceholdersOfAKilledSupervisorAreCleared(t *testing.T) {
	fromRelease(t, func(t *testing.T, w *world, _ release) {
		w.Outside("git init -q").OK()
		exclude := w.Read(".git/info/exclude")
		s := w.Supervise()
		w.registerAgent(`{"standIns": true}`)
		s.Stop(syscall.SIGKILL)
		h.Equal(t, w.Outside("ls -A; git status --porcelain").OK().Stdout, ".git\n.opencode\nopencode.json\nopencode.jsonc\n")
		w.Write("opencode.jsonc", `{"edited": true}`)

		w.upgrade()
		w.Inside("true").OK()
		h.Equal(t, w.Outside("ls -A").OK().Stdout, ".git\nopencode.jsonc\n")
		h.Equal(t, w.Read("opencode.jsonc"), `{"edited": true}`)
		h.Equal(t, w.Read(".git/info/exclude"), exclude)
	})
}

func TestTheReleasedPluginFileCanBeReplaced(t *testing.T) {
	fromRelease(t, func(t *testing.T, w *world, r release) {
		w.Opty("setup", "opencode").OK()
		h.Contains(t, w.Read(pluginFile), r.whole)
		w.upgrade()
		w.Opty("setup", "opencode").OK()
		h.Lacks(t, w.Read(pluginFile), r.whole)
	})
}

// everyKey has the limits in a profile, since a host that cannot enforce them starts no session.
const everyKey = `# the user's comment
grace = "2s"
ro = ["~/data"]
rw = ["~/out"]
hide = [".env"]
env = ["SET=set"]
allow = ["example.com", "*.example.com:8443"]
add_hosts = ["app.test:127.0.0.1"]
proxy = "http://user:password@127.0.0.1:%[1]s"
clipboard = true

[profile.bounded]
memory = "512M"
pids = 77
cpus = 1.5
nested = true
git = "read-only"

[project."~/code/app"]
unprotect = [".git/config"]
host_ports = [%[1]s]
publish = [%[2]s]

[opencode]
shell = false
`

func TestAnEditedConfigWithEveryKeyMeansTheSame(t *testing.T) {
	fromRelease(t, func(t *testing.T, w *world, r release) {
		port := loopback.Server(t)
		w.Outside("git init -q && mkdir ~/data ~/out && echo canary >.env").OK()
		w.Config(fmt.Sprintf(everyKey, port, loopback.FreePort(t)))
		for _, key := range r.configOffers(t) {
			if !w.used(key) {
				t.Errorf("everyKey lacks the %s", key)
			}
		}
		w.Opty("allow", "--save", "app.test:"+port).OK()
		w.Opty("allow", "--save", "other.test", "--project", w.otherProject()).OK() // adds a section
		saved := w.Read(configFile)
		released := w.policy("--profile", "bounded")

		w.upgrade()
		var topics string
		for _, e := range released.Entries {
			if strings.Contains(e.Reason, released.Config) {
				w.shows(e.Topic, e.Value, "--profile", "bounded")
				topics += " " + e.Topic
			}
		}
		h.Contains(t, topics, "memory", "proxy", "unprotect")
		h.Equal(t, w.policy().OpencodeShell, false)
		w.shows("allow", "other.test", "--project", w.otherProject())
		h.Equal(t, w.Inside("cat .env; echo $SET; "+fetch("app.test", port)).OK().Stdout, "set\nhost")
		h.Equal(t, w.Read(configFile), saved)

		w.Opty("allow", "--save", "later.test").OK()
		w.shows("allow", "later.test")
		h.Contains(t, w.Read(configFile), "# the user's comment", `"app.test:`+port+`"`, `"other.test"`)
	})
}
