package gitconfig

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var samples = []string{
	"",
	"[User]\n\tName = Ada Lovelace  \n\temail=ada@example.com",
	"\ufeff[a]\r\nb = c\r\nbare\r\nd = e \\\r\n f\r\n",
	"# one\n; two\n[a] # three\nb = c ; four\nd = \"e # f\" g\n",
	"[a] b = c\n[d]e\n[f][g]h=\n",
	`[a "Sub.\"x\\\y"]` + "\n" + `b = "\n\t\b\\\"" ""`,
	"[Old.Form]\nb=c\n[a.B \"C\"]\nd=e\n[a \"\"]\nf=g\n",
	"[a]\nb = \\\n  c\nd = e\\",
	"[core \"pager\x00\"]\nx = less\x00more\n",
	"[a]\nb = \xff\xfe é\n",
	"[a]\nb=c\nd = \\q\ne=f\n",
	"[a]\nb=c\nd = \"open\ne=f\n",
	"[a]\nb=c\nbare # comment\n",
	"[a]\nb=c\n1d=e\n",
	"[a]\nb=c\n[]\nd=e\n",
	"[a]\nb=c\n[d \"e\" ]\nf=g\n",
	"[a]\nb=c\n[d\n\"e\"]\nf=g\n",
}

func TestParseAgreesWithGit(t *testing.T) {
	for _, sample := range samples {
		if got, want := Parse([]byte(sample)), gitParse(t, sample); !slices.Equal(got, want) {
			t.Errorf("%q:\n got %q\nwant %q", sample, got, want)
		}
	}
}

func TestParseAgreesWithGitOnNoise(t *testing.T) {
	// No tab or lone CR: inside a value, git before 2.45 turns them into spaces.
	pieces := rapid.SampledFrom([]string{"\nk=", "\nK", "\r\n[s]", "\n[s \"", "\"]", " ", "\"", "\\", "\\\n", "n", "#", ";", "=", "."})
	rapid.Check(t, func(r *rapid.T) {
		text := "[a]k=" + strings.Join(rapid.SliceOf(pieces).Draw(r, "pieces"), "")
		if got, want := Parse([]byte(text)), gitParse(t, text); !slices.Equal(got, want) {
			r.Fatalf("%q:\n got %q\nwant %q", text, got, want)
		}
	})
}

func TestFormatRoundTrip(t *testing.T) {
	entry := rapid.Custom(func(r *rapid.T) Entry {
		return Entry{
			rapid.StringMatching(`[a-b0-]{1,2}(\.[^\n\x00]{0,5})?\.[a-z][a-z0-9-]?`).Draw(r, "key"),
			rapid.StringMatching(`([ \t\r\n\x08"\\#;]|[^\x00]){0,8}`).Draw(r, "value"),
		}
	})
	rapid.Check(t, func(r *rapid.T) {
		entries := rapid.SliceOf(entry).Draw(r, "entries")
		file := Format(entries)
		if ours, gits := Parse(file), gitParse(t, string(file)); !slices.Equal(ours, entries) || !slices.Equal(gits, entries) {
			r.Fatalf("%q:\nwe read %q\ngit read %q", file, ours, gits)
		}
	})
}

func TestFormatCannotBeInjectedInto(t *testing.T) {
	if file := Format([]Entry{{"a.b\n[core]\n.c", "x"}, {"a]\n[core.pager", "x"}, {"a.b=c", "x"}, {"a", "x"}, {"a.b", "\x00"}}); len(file) > 0 {
		t.Errorf("got %q", file)
	}
}

func FuzzParse(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Add([]byte("[includeIf \"gitdir:**/[!a-]*\"]\npath = ../x\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		Loader{Home: "/h.test", GitDir: "/h.test/.git", ReadFile: func(string) ([]byte, error) { return data, nil }}.Load("/h.test/config")
		want := slices.DeleteFunc(Parse(data), func(e Entry) bool { return !expressible(e) })
		got := Parse(Format(want))
		if !slices.EqualFunc(got, want, func(a, b Entry) bool { return a.Value == b.Value && strings.EqualFold(a.Key, b.Key) }) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func gitParse(t *testing.T, text string) []Entry {
	return gitList(git(t, t.TempDir(), text, "config", "--file", "-", "--list", "-z"))
}

// git returns the output even on failure: git lists what precedes a syntax error.
func git(t *testing.T, home, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env, cmd.Stdin = home, []string{"HOME=" + home, "GIT_CONFIG_NOSYSTEM=1"}, strings.NewReader(stdin)
	out, err := cmd.Output()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(out)
}

func gitList(out string) (entries []Entry) {
	for record := range strings.FieldsFuncSeq(out, func(r rune) bool { return r == 0 }) {
		key, value, ok := strings.Cut(record, "\n")
		if !ok {
			value = "true"
		}
		entries = append(entries, Entry{key, value})
	}
	return entries
}
