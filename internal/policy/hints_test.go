package policy

import (
	"strings"
	"testing"
	"unicode"
)

func FuzzHints(f *testing.F) {
	f.Add("cat: '/etc/\x1b[2J': No such file or directory")
	f.Add("touch: cannot touch ‘/usr/x’: Read-only file system")
	f.Add("connect to 192.0.2.1 port 80: Network is unreachable")
	p := &Policy{Project: "/nonexistent/app", host: Host{Home: "/nonexistent", StateDir: "/nonexistent/state"}, request: Request{Dir: "/nonexistent/app"}, system: &system{}}
	f.Fuzz(func(t *testing.T, line string) {
		for _, hint := range p.Hints([]string{line}) {
			if strings.ContainsFunc(hint, unicode.IsControl) {
				t.Fatalf("%q is not plain text", hint)
			}
		}
	})
}
