package route

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestCutOption(t *testing.T) {
	values, rest := cutOption(strings.Fields("-c a exec --config=b -cc --configure d --config e -- -c f"), "-c", "--config")
	h.Equal(t, fmt.Sprint(values, rest), "[a b c e] [exec --configure d -- -c f]")
	values, rest = cutOption([]string{"-c"}, "-c")
	h.Equal(t, fmt.Sprint(values, rest), "[] [-c]")
}

func TestSpells(t *testing.T) {
	for arg, want := range map[string]bool{"-s": true, "-ys": true, "-s=true": true, "--settings": false, "-y": false, "s": false, "- a list in a prompt": false} {
		h.Equal(t, fmt.Sprint(arg, spells(arg, "-s")), fmt.Sprint(arg, want))
	}
	h.Equal(t, spells("--bg=true", "--bg") && !spells("--bgcolor", "--bg") && !spells("agents=1", "agents"), true)
}

func TestTheModelsOwnCommandIsFound(t *testing.T) {
	h.Equal(t, evaluated(`{ 'eval' 'x'; } && eval 'echo '"'a'"' && eval b' < /dev/null && pwd -P >| /tmp/cwd`), "echo 'a' && eval b")
	h.Equal(t, evaluated("something else"), "")
}

// Whatever the user's settings are, taking opty's out again leaves them as they were.
func FuzzGeminiSettings(f *testing.F) {
	for _, seed := range []string{"", "{}", "{\"a\": 1,} // end", `{"advanced": {"ignoreLocalEnv": true}}`, `{"advanced": {}, "hooks": {"BeforeTool": [{"hooks": []}]}}`, `{"hooks": 1}`, `{"hooks": {}, "hooks": {}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, original []byte) {
		extended, err := withOptySettings(original)
		if err != nil {
			return
		}
		with, err := parseJSON(extended, "extended")
		h.Must(t, err)
		if with.at("advanced", "ignoreLocalEnv") != true || !strings.Contains(fmt.Sprint(with.at("hooks", "BeforeTool")), hookCommand) {
			t.Fatalf("opty's settings are missing from %s", extended)
		}
		restored, err := withoutOptySettings(extended, original)
		h.Must(t, err)
		want, _ := parseJSON(original, "original")
		if got, _ := parseJSON(restored, "restored"); !reflect.DeepEqual(got, want) {
			t.Fatalf("%s became %s", original, restored)
		}
	})
}
