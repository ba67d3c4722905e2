package gitconfig

import (
	"os/exec"
	"slices"
	"testing"
)

func TestFromEnvironAgreesWithGit(t *testing.T) {
	counted := []string{"GIT_CONFIG_KEY_0=User.Name", "GIT_CONFIG_VALUE_0=a b", "GIT_CONFIG_KEY_1=a.Sub.Section.B", "GIT_CONFIG_VALUE_1="}
	for _, environ := range [][]string{
		counted,
		append([]string{"GIT_CONFIG_COUNT="}, counted...),
		append([]string{"GIT_CONFIG_COUNT=1"}, counted...),
		append([]string{"GIT_CONFIG_COUNT=2", "GIT_CONFIG_PARAMETERS='c.d'='last'"}, counted...),
		{`GIT_CONFIG_PARAMETERS='a.b'='it'\''s'\!''  'a.bare'= 'a.empty'='' 'url.x=y.insteadOf'='z'`},
		{`GIT_CONFIG_PARAMETERS='a.old=b=c' 'a.bare' 'a.empty='`},
		AddToEnviron(nil, []Entry{{"a.b", "c\nd"}, {"e.F.g", ""}}),
	} {
		cmd := exec.Command("git", "config", "--list", "-z")
		cmd.Dir, cmd.Env = t.TempDir(), append([]string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}, environ...)
		out, err := cmd.Output()
		if got, want := FromEnviron(environ), gitList(string(out)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q (%v)", environ, got, want, err)
		}
	}
}

func TestFromEnvironStopsAtAnError(t *testing.T) {
	got := FromEnviron([]string{"GIT_CONFIG_COUNT=999999999999", "GIT_CONFIG_KEY_0=a.b", "GIT_CONFIG_VALUE_0=c", "GIT_CONFIG_PARAMETERS='nodot'='x' 'open"})
	if want := []Entry{{"a.b", "c"}}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAddToEnvironKeepsWhatIsThere(t *testing.T) {
	environ := []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=a.b", "GIT_CONFIG_VALUE_0=c"}
	if got := AddToEnviron(environ, nil); got != nil {
		t.Errorf("got %q for no entries", got)
	}
	got := AddToEnviron(environ, []Entry{{"d.e", "f"}})
	if want := []string{"GIT_CONFIG_KEY_1=d.e", "GIT_CONFIG_VALUE_1=f", "GIT_CONFIG_COUNT=2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
