package core

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestPipesThatArgvNamesAreRelayed(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Inside("true").OK()
		for _, script := range []string{
			`$run diff <(echo a) <(echo b)`,
			`$run cmp <(seq 300000) <(seq 300000)`,
			`$run head -n 1 <(yes)`,
			`$run grep --file=<(echo b) <(printf 'a\nb\n')`,
			`$run paste $(seq -f /dev/fd/%g 3 14) 3< <(echo 3) 4< <(echo 4) 5<$0 6<$0 7<$0 8<$0 9<$0 10<$0 11<$0 12<$0 13<$0 14< <(echo last)`,
			`exec 3> >(cksum >sum); seq 300000 | $run tee /dev/fd/3 | tail -n 1; exec 3>&-; wait $!; cat sum`,
			`$run sh -c 'cat /proc/self/fd/7 <&7 >/dev/fd/8' 7< <(echo seven) 8>file; cat file`,
			`$run cat /dev/fd/9`,
		} {
			run := func(prefix string) h.Result {
				return e.Exec(e.Command("bash", "-c", "run='"+prefix+"'; "+script, "/dev/null"))
			}
			outside, inside := run(""), run("opty run --")
			h.Equal(t, inside.Exits(outside.Status).Stdout+inside.Stderr, outside.Stdout+outside.Stderr)
		}
		h.Equal(t, e.Exec(e.Command("bash", "-c", "opty run --tty -- cat <(echo a)")).OK().Stdout, "a\r\n")
	})
}

func TestOtherDescriptorsStayOutside(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		canary := e.Write("~/canary", "canary")
		h.Lacks(t, e.Outside("opty run -- sh -c 'cat <&5' 5<"+canary).Fails().Stdout, "canary")
		// What arrives is a pipe, so opening it again gives no right to the host's file.
		e.Outside("opty run -- sh -c 'echo x >/dev/fd/5' 5<" + canary)
		h.Equal(t, e.Read(canary), "canary")
		h.Contains(t, e.Outside("opty run -- cat /dev/fd/5 5<>"+canary).Fails().Stderr, "opty: descriptor 5 stays outside")
		h.Contains(t, e.Outside("opty start -- cat /dev/fd/5 5<"+canary).Exits(125).Stderr, "only `opty run` can relay")
	})
}
