package policy

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	h "opencode-pty-supervisor/test/harness"
)

// given returns the sources of a policy's mounts, which for a copy is the content.
func given(p *Policy) string {
	var sources []string
	for _, m := range p.mounts {
		sources = append(sources, m.Source)
	}
	return strings.Join(sources, "\n")
}

func TestWhichGitKeysAreShared(t *testing.T) {
	for key, want := range map[string]bool{
		"user.name": true, "filter.x.clean": true, "merge.x.driver": true, "url.https://a.test/.insteadof": true, "remote.origin.pushurl": true,
		"user.signingkey": false, "credential.helper": false, "credential.https://a.test.username": false, "http.extraheader": false,
		"core.sshcommand": false, "core.askpass": false, "remote.origin.proxy": false, "merge.tool": false, "include.path": false, "filters.x": false,
	} {
		if got := isSharedGitKey(gitconfig.Entry{Key: key}); got != want {
			t.Errorf("%s: got %v", key, got)
		}
	}
}

func TestURLsLoseTheirCredentials(t *testing.T) {
	for base, want := range map[string]string{
		"https://a.test/":                 "https://a.test/",
		"git@a.test:":                     "git@a.test:",
		"ssh://git@a.test/":               "ssh://git@a.test/",
		"/srv/mirror/":                    "/srv/mirror/",
		"https://canary@a.test/":          "https://a.test/",
		"https://user:canary@a.test/b":    "https://a.test/b",
		"https://user:can@ary@a.test":     "https://a.test",
		"https://user:canary@":            "https://",
		"ssh://git:canary@a.test/":        "ssh://git@a.test/",
		"https://user:can/ary@a.test/":    withheldURL,
		"https://a.test/?private=canary&": withheldURL,
		"user:canary@a.test:":             withheldURL,
	} {
		h.Equal(t, publicBase(base), want)
	}
	_, shared := withoutCredentials(gitconfig.Entry{Key: "url.https://a.test/.insteadof", Value: "https://canary@b.test/"})
	h.Equal(t, shared, false)
}

func TestCommandsWithCredentialsAreWithheld(t *testing.T) {
	for command, withheld := range map[string]bool{
		"git-lfs clean -- %f": false, "crypt --password=$PASSWORD": false, "crypt --token ~/.token": false,
		"openssl enc -pass file:key": false, "openssl enc -pass pass:canary": true, "openssl enc -k canary": true, "TOKEN=canary crypt": true,
		"crypt --password canary": true, "curl -H 'Authorization: Bearer canary'": true, "curl https://user:canary@a.test": true,
	} {
		got, shared := withoutCredentials(gitconfig.Entry{Key: "filter.x.clean", Value: command})
		if !shared || (got.Value == withheldCommand) != withheld {
			t.Errorf("%q became %q", command, got.Value)
		}
	}
}

func TestWhichCommandsMaySign(t *testing.T) {
	for line, want := range map[string]bool{
		"git commit": true, "/usr/bin/git -C lib tag -m v1 v1": true, "sh -c make && git pull;": true, "bash": true, "/bin/zsh -l": true,
		"git status": false, "git merge-base a b": false, "git status; echo commit": false, "git add commit.go": false, "sh build.sh": false, "make": false,
	} {
		if got := maySign(strings.Fields(line)); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}

func TestGitOverridesAreOnlySetWhereNeeded(t *testing.T) {
	s := newScratchHome(t, "")
	overrides := func(flags ...string) string {
		env, err := s.policy("~/app", api.Flags{}).Env(&api.Launch{Environ: []string{"A=b"}, Env: flags})
		h.Must(t, err)
		return fmt.Sprint(gitconfig.FromEnviron(env), len(filterEnv(env, []string{"GIT_CONFIG_COUNT"})))
	}
	s.write("~/.gitconfig", "[filter \"lfs\"]\nprocess = git-lfs filter-process\nrequired\n")
	h.Equal(t, overrides(), "[] 0")
	s.write("~/app/.git/config", "[gc]\nautoDetach\n[tag]\ngpgSign\n[filter \"x\"]\nclean = a | b\n")
	h.Equal(t, overrides("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=a.b", "GIT_CONFIG_VALUE_0=c"),
		"[{a.b c} {gc.autodetach false} {tag.gpgsign false} {filter.x.required true}] 1")
}

func TestSettingsThatSessionsCouldWriteShowNoOtherFile(t *testing.T) {
	s := newScratchHome(t, "", "~/hooks/pre-commit")
	s.write("~/private", "[user]\nname = canary\n")
	s.write("~/.gitignore", "customary")
	s.write("~/dotfiles/gitconfig", "[core]\nexcludesFile = ~/.gitignore\nattributesFile = ~/private\nhooksPath = ~/hooks\n[include]\npath = ~/private\n")
	h.Must(t, os.Symlink("dotfiles/gitconfig", s.path("~/.gitconfig")))
	h.Contains(t, given(s.policy("~/app", api.Flags{})), "customary", "canary", s.path("~/hooks"))

	s.write(s.host.ExposureMark(s.path("~/dotfiles")), "")
	p := s.policy("~/app", api.Flags{})
	h.Contains(t, given(p), "customary")
	h.Lacks(t, given(p), "canary", s.path("~/hooks"))
	h.Contains(t, strings.Join(p.Warnings, "\n"), s.path("~/private"), s.path("~/hooks"))
}

func TestHiddenGitFilesAreNotCopied(t *testing.T) {
	s := newScratchHome(t, `hide = ["~/private"]`)
	s.write("~/private/file", "[user]\nname = canary\n")
	s.write("~/.gitconfig", "[commit]\ntemplate = ~/private/file\n[include]\npath = private/file\n")
	p := s.policy("~/app", api.Flags{})
	h.Lacks(t, given(p), "canary")
	h.Contains(t, strings.Join(p.Warnings, "\n"), s.path("~/private/file"))
}

func TestAlternatesAreBoundedAndNeverMounted(t *testing.T) {
	s := newScratchHome(t, "", "~/a/objects/pack/file", "~/b/objects/pack/file")
	s.write("~/app/.git/objects/info/alternates", "# comment\n../../../a/objects\n/absent\n")
	s.write("~/a/objects/info/alternates", strings.Repeat(`"`+s.path("~/b/objects")+"\"\n../../a/objects\n", 10_000))
	p := s.policy("~/app", api.Flags{})
	h.Equal(t, len(p.Warnings), 2)
	h.Contains(t, p.Warnings[1], "--ro", s.path("~/b/objects"))
	s.wantAccess(p, map[string]string{"~/a/objects": "absent", "~/b/objects": "absent"})
}
