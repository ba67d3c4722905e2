package network

import (
	"strings"
	"testing"
)

func TestALookupsHintTakesThePortFromItsProgram(t *testing.T) {
	for command, want := range map[string]string{
		"curl https://x.test/": "x.test", "curl https://X.test:8443/a:1": "x.test:8443", "curl x.test:443": "x.test", "curl -p 1 other.test:99 x.test": "x.test",
		"/usr/bin/ssh -o SendEnv=GIT_PROTOCOL git@x.test git-upload-pack": "x.test:22", "ssh -p 2222 x.test": "x.test:2222", "scp -P2222 a x.test:b": "x.test:2222",
		"psql -h x.test": "x.test:5432", "node app postgres://user@x.test/db": "x.test:5432", "nc x.test 25": "x.test:25", "bash -c </dev/tcp/x.test/25": "x.test:25",
		"ssh x.test docker run -p 80": "x.test:22", "ssh x.test -p 2222 ls": "x.test:2222", "curl a.x.test:81 x.test": "x.test",
		"curl x.test:99999": "x.test", "": "x.test",
	} {
		hint := Denial{Host: "x.test"}.Hint(strings.Fields(command), func(rule string) string { return "allow " + rule })
		if !strings.HasSuffix(hint, "allow "+want) {
			t.Errorf("%q: %s", command, hint)
		}
	}
}
