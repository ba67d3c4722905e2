// Package hints tests that the user learns when the sandbox is the reason for a failure, and how to fix that.
package hints

import (
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eachUser runs a test once the notices that are given only once are past.
func eachUser(t *testing.T, test func(t *testing.T, e *h.Env)) {
	h.Need(t, "curl", "curl")
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Inside("true").OK()
		test(t, e)
	})
}

// said returns opty's own lines.
func said(r h.Result) (lines string) {
	for line := range strings.Lines(r.Stderr) {
		if strings.HasPrefix(line, "opty: ") {
			lines += line
		}
	}
	return lines
}
