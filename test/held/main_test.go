// Package held tests that a session can change its own version of a protected path,
// and that the host's version changes only when the user accepts.
package held

import (
	"encoding/json"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eachRepo runs a test in a repository with one commit. One session has run there already,
// so the notices that are given only once are past.
func eachRepo(t *testing.T, test func(t *testing.T, e *h.Env)) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Opty("run", "true").OK()
		test(t, e)
	})
}

// eachGit is eachRepo with the system's git, and with a current one.
func eachGit(t *testing.T, test func(t *testing.T, e *h.Env)) {
	t.Parallel()
	t.Run("system git", func(t *testing.T) { eachRepo(t, test) })
	t.Run("new git", func(t *testing.T) {
		eachRepo(t, func(t *testing.T, e *h.Env) {
			e.UseNewGit()
			test(t, e)
		})
	})
}

// track commits files, each with its own name as content.
func track(e *h.Env, names ...string) {
	for _, name := range names {
		e.Write(name, name+"\n")
	}
	e.Outside("git add -A && git commit -qm track").OK()
}

// changes returns the paths that `opty review` lists, on one line.
func changes(e *h.Env, args ...string) string {
	e.T.Helper()
	var list []struct{ Path string }
	h.Must(e.T, json.Unmarshal([]byte(e.Opty(append([]string{"review", "--json"}, args...)...).OK().Stdout), &list))
	var paths []string
	for _, change := range list {
		paths = append(paths, change.Path)
	}
	return strings.Join(paths, " ")
}

func acceptAll(e *h.Env) {
	e.T.Helper()
	e.Opty("review").OK()
	e.Opty("accept").OK()
	h.Equal(e.T, changes(e), "")
}

func out(r h.Result) string { return strings.TrimSpace(r.OK().Stdout) }

const (
	// addOrigin keeps the remote in the project, where sessions reach it.
	addOrigin = "git init -q --bare .git/origin && git remote add origin .git/origin && git push -qu origin main"
	makeLib   = "git init -q .git/lib && echo lib > .git/lib/lib && git -C .git/lib add . && git -C .git/lib commit -qm lib"
)
