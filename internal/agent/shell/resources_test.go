package shell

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

func TestResources(t *testing.T) {
	for _, c := range []struct{ argv, want []string }{
		{nil, nil},
		{[]string{"git", "log", "--format=%h", "HEAD~1", "é"}, []string{"git log --format=%h HEAD~1 é"}},
		{[]string{"/bin/echo", "it's", "", "*"}, []string{`/bin/echo 'it'\''s' '' '*'`, `echo 'it'\''s' '' '*'`}},
		{[]string{"sh", "-c", "ls *.go ~/a | wc >n; ls *.go ~/a"}, []string{"sh -c 'ls *.go ~/a | wc >n; ls *.go ~/a'", "ls *.go ~/a", "wc"}},
		{[]string{"bash", "-c", `A=1; "echo" "$A" "b c"`}, []string{`bash -c 'A=1; "echo" "$A" "b c"'`, `echo "$A" 'b c'`}},
		{[]string{"bash", "-c", `echo "a; touch x"`}, []string{`bash -c 'echo "a; touch x"'`, "echo 'a; touch x'"}},
		{[]string{"bash", "run.sh", "-c", "x"}, []string{"bash run.sh -c x"}},
		{[]string{"command", "-v", "touch"}, []string{"command -v touch"}},
		{[]string{"nice", "-n", "5", "nohup", "make"}, []string{"nice -n 5 nohup make", "nohup make", "make"}},
		{[]string{"dash", "-c", "a; b ("}, []string{"dash -c 'a; b ('", "a; b (", "a", "b"}},
	} {
		if got := Resources(c.argv); !slices.Equal(got, c.want) {
			t.Errorf("%q:\n got %q\nwant %q", c.argv, got, c.want)
		}
	}
}

// Each of these runs touch x.
var disguises = []string{
	`'touch' "x"`, `t\ou''ch x`, `$'\x74ouch' x`, "tou\\\nch x", `/usr/bin/touch x`, `"$HOME"/bin/touch x`,
	`A=1 B=2 touch x`, `>out touch x 2>&1`, `a | touch x`, `a && b || touch x &`, `(touch x)`, `! { touch x; }`,
	`echo "$(touch x)"`, "echo `touch x`", `A=$(touch x)`, `export A=$(touch x)`, `cat <(touch x)`, `: ${A:-$(touch x)}`,
	`f() { touch x; }; f`, `if a; then touch x; fi`, `for a in b; do touch x; done`, `case a in a) touch x;; esac`,
	"cat <<E\n$(touch x)\nE", "sh <<E\ntouch x\nE", "sh <<'E'\ntouch x\nE", `bash <<<'touch x'`,
	`eval 'touch x'`, `eval -- touch x`, `trap 'touch x' EXIT`, `sh -c "sh -c 'touch x'"`, `/bin/dash -ec 'touch x'`,
	`bash --norc --rcfile f -euo pipefail -lc -- 'touch x'`, `zsh -c -x 'touch x'`, `ksh +e -c 'touch x'`,
	`sh -c 'exec "$@"' sh touch x`, `sh -c '"$0" "$1"' touch x`,
	`env -iu A - B=1 touch x`, `env -S 'touch x'`, `env --split-string=touch x`, `exec -a b touch x`, `command -p touch x`,
	`time -p touch x`, `/usr/bin/time -f %e touch x`, `timeout -sKILL --kill-after 1 5 touch x`, `nice -5 touch x`,
	`xargs -0 -n 1 touch x`, `sudo -Eu root -- touch x`, `su - root -c 'touch x'`, `flock f -c 'touch x'`, `watch -n1 'touch x'`,
	`find . -exec a {} + -exec touch x \;`, `busybox sh -c 'touch x'`,
	"touch x\n)", "if a; then A=1 env 'touch' x; fi\n\"", "touch x # \xff",
	strings.Repeat("echo $(", 2000) + "touch x" + strings.Repeat(")", 2000),
	strings.Repeat("eval ", 100) + "'a; touch x'",
}

func TestADenyRuleIsNotMissed(t *testing.T) {
	for _, script := range disguises {
		for _, shell := range []string{"sh", "bash"} {
			if got := Resources([]string{shell, "-c", script}); !slices.ContainsFunc(got, func(s string) bool { return strings.TrimSuffix(s, " # \xff") == "touch x" }) {
				t.Errorf("%s -c %.80q: got %.80q", shell, script, got[:min(len(got), 10)])
			}
		}
	}
}

func TestARealShellReadsOurQuotingBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOfN(rapid.StringMatching(`[ -~\n\té]{0,6}`), 1, 5).Draw(t, "args")
		typed := Resources(append([]string{"printf", `%s\0`}, args...))[0]
		out, err := exec.Command("sh", "-c", typed).Output()
		if err != nil || string(out) != strings.Join(args, "\x00")+"\x00" {
			t.Fatalf("%s printed %q, %v", typed, out, err)
		}
		if got := Resources([]string{"bash", "-c", typed}); !slices.Equal(got[1:], []string{typed}) {
			t.Fatalf("%s was read as %q", typed, got)
		}
	})
}

func FuzzResources(f *testing.F) {
	for _, script := range disguises {
		f.Add(script[:min(len(script), 100)])
	}
	f.Fuzz(func(t *testing.T, script string) {
		for _, shell := range []string{"sh", "zsh", "ksh"} {
			if got := Resources([]string{shell, "-c", script, "a", "b"}); !strings.HasPrefix(got[0], shell+" -c ") {
				t.Errorf("got %q", got)
			}
		}
	})
}
