package workspace

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func mounts(e *h.Env) int {
	n, err := strconv.Atoi(strings.TrimSpace(e.Inside("wc -l </proc/self/mountinfo").OK().Stdout))
	h.Must(e.T, err)
	return n
}

// Each script adds the things numbered $1 to $2, and each thing has a file that must be guarded.
func TestMountsGrowLinearly(t *testing.T) {
	for name, kind := range map[string]struct {
		add, guarded string
		each         int
	}{
		"submodules": {`for i in $(seq $1 $2); do mkdir -p .git/modules/m$i/hooks m$i; echo "gitdir: ../.git/modules/m$i" >m$i/.git
			printf '[core]\nworktree = ../../../m%s\n' $i >.git/modules/m$i/config; done`, ".git/modules/m1000/config", 5},
		"repositories": {`rm -rf .git; for i in $(seq $1 $2); do mkdir -p r$i/.git/hooks; : >r$i/.git/config; done`, "r1000/.git/config", 4},
		"hidden files": {`for i in $(seq $1 $2); do mkdir d$i; : >d$i/.env.local; done`, "d1000/.env.local", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := h.New(t)
			e.Config(`hide = ["*/.env.*"]`)
			add := func(from, to int) {
				e.Outside(fmt.Sprintf("mkdir -p .git; set -e -- %d %d; %s", from, to, kind.add)).OK()
			}
			add(1, 10)
			few := mounts(e)
			add(11, 1000)
			h.Equal(t, mounts(e)-few, (1000-10)*kind.each)
			e.Keeps(kind.guarded, "echo >>"+kind.guarded)
			e.Outside("echo >>" + kind.guarded).OK()
			e.Inside("mv $(dirname " + kind.guarded + ") moved").Fails()
		})
	}
}

func TestADeepDirectoryHasAGuardForEachLevel(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Outside("git init -q").OK()
	before := mounts(e)
	e.Project = strings.TrimSuffix(e.Write(strings.Repeat("d/", 300)+".mcp.json", "{}"), "/.mcp.json")
	h.Equal(t, mounts(e)-before, 302) // one more is for git to ignore deleted files
	e.Keeps(".mcp.json", "echo >.mcp.json").OK()
}

func TestTheLimitsNameTheirCause(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Outside("seq -f 'r%g/.git' 5001 | xargs mkdir -p").OK()
	h.Contains(t, e.Inside("true").Exits(125).Stderr, "more than 5000 repositories", "--project")

	e.Project += "/r1"
	e.Config(`hide = ["*.key"]`)
	e.Outside("seq -f %g.key 50001 | xargs touch").OK()
	h.Contains(t, e.Inside("true").Exits(125).Stderr, `hide "*.key"`, "50001 paths", "the limit is 50000")
}
