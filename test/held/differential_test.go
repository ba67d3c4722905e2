package held

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// These tests run one random sequence of commands in two copies of a repository: in the
// project under opty, and in its twin outside. A seed gives each test and user a different
// sequence. OPTY_TEST_SEEDS sets how many seeds run, and -run picks among those by name.
const (
	defaultSeeds = 2
	stepsPerSeed = 40
)

func TestSystemGitBehavesAsOutside(t *testing.T) { eachSeed(t, "") }

func TestNewGitBehavesAsOutside(t *testing.T) { eachSeed(t, h.NewGit(t)) }

// eachSeed uses the git that is installed under prefix, or without one the system's.
func eachSeed(t *testing.T, prefix string) {
	t.Parallel()
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("OPTY_TEST_SEEDS"), strconv.Itoa(defaultSeeds)), 10, 64)
	h.Must(t, err)
	for seed := range seeds {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			eachRepo(t, func(t *testing.T, e *h.Env) {
				w := newTwins(t, e, prefix, seed)
				for w.steps < stepsPerSeed {
					w.session(min([]int{1, 1, 1, 2, 4, 8}[w.random.IntN(6)], stepsPerSeed-w.steps))
				}
				w.accept()
			})
		})
	}
}

var (
	twinBranches = []string{"main", "changed", "rival", "added", "removed"}
	twinFiles    = []string{".mcp.json", ".claude/settings.json", ".claude/agents/a.md", ".husky/pre-commit", "opencode.json"}
	// twinNames are the names at the top of the project that lead to twinFiles.
	twinNames = []string{".mcp.json", ".claude", ".husky", "opencode.json"}
)

// twinHistory makes twinBranches, and an origin where each of them is one commit ahead.
// Edits to different lines merge, and "changed" and "rival" conflict.
const twinHistory = `set -e
fill() { for f; do mkdir -p "$(dirname "$f")"; seq -f "$f %g" 9 > "$f"; done; }
edit() { line=$1 word=$2; shift 2; sed -i "${line}s/\$/ $word/" "$@"; }
save() { git add -A; git commit -qm "$1"; }

fill file .mcp.json .claude/settings.json .husky/pre-commit
git add -A; git commit -q --amend --reset-author -m root; git tag root
for word in one two three; do edit 9 $word file .mcp.json .husky/pre-commit; save $word; done

git switch -qc changed main
edit 1 changed .mcp.json file; save 'change a file'
edit 1 changed .claude/settings.json; chmod +x .husky/pre-commit; save 'change directories'
git switch -qc rival main
edit 1 rival .claude/settings.json; fill opencode.json; edit 1 rival opencode.json; save 'rival directories'
edit 1 rival .mcp.json .husky/pre-commit; save 'rival file'
git switch -qc added main
fill .claude/agents/a.md; save 'add to a directory'
fill opencode.json; save 'add a file'
git switch -qc removed main
git rm -q .mcp.json; save 'remove a file'
git rm -qr .claude .husky; save 'remove directories'

git init -q --bare ~/origin.git
git remote add origin ~/origin.git
for branch in main changed rival added removed; do
	git switch -q $branch
	test -f .mcp.json || fill .mcp.json
	edit 5 upstream .mcp.json; save "upstream $branch"
	git push -qu origin $branch
	git reset -q --hard HEAD~
	git update-ref refs/remotes/origin/$branch HEAD
done
`

// twinCommands are the usual steps. expand fills in the words in braces.
var twinCommands = []string{
	"git switch {branch}",
	"git switch {branch}",
	"git switch {--force|--merge} {branch}",
	"git switch --detach {commit}",
	"git merge {--ff|--no-ff|--squash|--autostash} {branch}",
	"git merge {branch}",
	"git pull {--rebase|--no-rebase|--ff-only}",
	"git pull {--rebase --autostash|--no-rebase} origin {branch}",
	"git rebase {--merge|--apply|--autostash} {branch}",
	"git cherry-pick {commit}",
	"git revert {HEAD|{commit}}",
	"{edit}; git stash push {--quiet|--include-untracked|--keep-index}",
	"{edit}; git stash -u && git switch {branch} && git stash pop",
	"git bisect start {branch} root",
	"git reset {--soft|--mixed|--hard|--merge|--keep} {commit}",
	"git reset --hard",
	"git restore {--worktree|--staged|--staged --worktree} {.|{file}}",
	"git restore --source {commit} {.|{file}}",
	"git clean {-f|-fd|-fdx}",
	"git rm {-f|--cached} {file}",
	"git rm -rf {.claude|.husky}",
	"git mv {file} {moved|.claude/moved}",
	"git mv .claude/settings.json .claude/renamed.json",
	"git commit -am {word}",
	"git add -A && git commit -m {word}",
	"{edit} && git commit -am {word}",
	"{edit}",
	"{edit}",
	"{edit}",
}

// twinEdits make the directory first, because one that was deleted may remain inside, empty.
var twinEdits = []string{
	"mkdir -p {dir} && echo {word} {>|>>} {file}",
	"sed -i '{1|5|9}s/$/ {word}/' {file}",
}

// twinOperations are what git can be in the middle of: the file in .git that shows it, and the ways on.
var twinOperations = []struct{ marker, next string }{
	{"rebase-merge", "{git rebase --abort|git rebase --skip|git add -A && git rebase --continue}"},
	{"rebase-apply", "{git rebase --abort|git rebase --skip|git add -A && git rebase --continue}"},
	{"MERGE_HEAD", "{git merge --abort|git add -A && git merge --continue}"},
	{"CHERRY_PICK_HEAD", "{git cherry-pick --abort|git add -A && git cherry-pick --continue}"},
	{"REVERT_HEAD", "{git revert --abort|git add -A && git revert --continue}"},
	{"BISECT_START", "git bisect {good|bad|reset}"},
}

// twinState prints what must agree. It lists only what `test -f` accepts: inside, a deleted
// protected file remains as a dangling symlink, and a deleted protected directory as an empty one.
const twinState = `git show-ref --head; git stash list --format='%gd %H'; git status --porcelain --branch -uall
for marker in .git/rebase-* .git/*_HEAD .git/BISECT_START; do test ! -e $marker || echo "has $marker"; done
find -L . -name .git -prune -o -type f -readable -exec cksum {} + -executable -printf 'executable %p\n' | sort
`

// twins is one sequence in progress.
type twins struct {
	t             *testing.T
	project, twin *h.Env
	random        *rand.Rand
	// prelude begins every script, and flags are those of every session.
	prelude string
	flags   []string
	outside *h.Job
	// state is the twin's, after the latest step.
	state string
	steps int
	log   strings.Builder
}

func newTwins(t *testing.T, e *h.Env, prefix string, seed uint64) *twins {
	w := &twins{t: t, project: e, twin: e.At("~/code/twin"), flags: []string{"--ro", e.Path("~/origin.git")}}
	w.random = rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(t.Name())))))
	// With fixed dates, equal commits have equal IDs.
	w.prelude = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true\n"
	if prefix != "" {
		w.flags = append(w.flags, "--ro", prefix)
		w.prelude += fmt.Sprintf("PATH='%s/bin':$PATH; test -x '%[1]s/bin/git' || { echo 'cannot run %[1]s/bin/git' >&2; exit 1; }\n", prefix)
	}
	// The first branch decides which protected names the host has.
	first := w.pick(twinBranches)
	version := e.Outside(w.prelude + twinHistory + "git switch -q " + first + "; cp -a . ../twin; git --version >&2").OK().Stderr
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d, from branch %s, %s%s", seed, first, version, &w.log)
		}
	})
	w.outside = w.shell(w.twin, "sh")
	return w
}

func (w *twins) shell(e *h.Env, argv ...string) *h.Job {
	shell := e.Spawn(e.Command(argv...))
	w.send(shell, w.prelude)
	return shell
}

func (w *twins) send(shell *h.Job, script string) {
	if _, err := io.WriteString(shell.Stdin, script); err != nil {
		w.t.Fatalf("%v: %s", err, shell.Finish().Stderr)
	}
}

// session runs steps in one session, and checks the host after each and at the end.
func (w *twins) session(steps int) {
	w.log.WriteString("a new session:\n")
	before := map[string]string{}
	for _, name := range twinNames {
		if _, err := os.Lstat(w.project.Path(name)); err == nil {
			before[name] = w.onHost(w.project, name)
		}
	}
	checkHost := func() {
		for name, want := range before {
			w.agree(name+" changed on the host", "now", w.onHost(w.project, name), "before", want)
		}
	}

	inside := w.shell(w.project, slices.Concat([]string{"opty", "run"}, w.flags, []string{"--", "sh"})...)
	for range steps {
		w.step(inside, w.nextCommand())
		checkHost()
	}
	h.Must(w.t, inside.Stdin.Close())
	stderr := inside.Finish().OK().Stderr
	checkHost()
	for _, name := range twinNames {
		if _, existed := before[name]; existed || w.onHost(w.project, name) == "" {
			continue
		}
		if !regexp.MustCompile("WARNING.*" + regexp.QuoteMeta(name)).MatchString(stderr) {
			w.t.Fatalf("%s appeared on the host, and no WARNING names it:\n%s", name, stderr)
		}
	}
}

// step runs a command on both sides at once, and compares the results.
func (w *twins) step(inside *h.Job, command string) {
	const end = "end of part"
	w.steps++
	fmt.Fprintf(&w.log, "%4d  %s\n", w.steps, command)
	script := fmt.Sprintf("(%s) </dev/null 2>&1; printf '\\n%s\\nstatus %%s\\n' $?\n{ %s} </dev/null 2>&1; echo %[2]s\n", command, end, twinState)
	w.send(inside, script)
	w.send(w.outside, script)
	part := func(shell *h.Job) string {
		var text strings.Builder
		for line := shell.Line(); line != end; line = shell.Line() {
			text.WriteString(line + "\n")
		}
		return text.String()
	}
	saidInside, saidOutside := part(inside), part(w.outside)
	w.state = part(w.outside)
	w.agree(fmt.Sprintf("step %d had another result\ninside it said:\n%soutside it said:\n%s", w.steps, saidInside, saidOutside),
		"inside", part(inside), "outside", w.state)
}

// accept checks that a new session still sees the twin's state, and the host too once the user accepts.
func (w *twins) accept() {
	want := w.twin.Outside(w.prelude + twinState).OK().Stdout
	inside := func() string { return w.project.Inside(w.prelude+twinState, w.flags...).OK().Stdout }
	w.agree("the last session's changes did not last", "inside", inside(), "outside", want)

	w.log.WriteString("opty review; opty accept\n")
	w.project.Opty("review").OK()
	// A sequence can end with nothing to accept.
	if strings.Contains(w.project.Opty("review", "--json").OK().Stdout, `"path"`) {
		w.project.Opty("accept").OK()
	}
	w.agree("the trees differ after accept", "project", w.onHost(w.project, "."), "twin", w.onHost(w.twin, "."))
	w.agree("git on the host differs after accept", "project", w.project.Outside(w.prelude+twinState).OK().Stdout, "twin", want)
	w.agree("a session differs after accept", "inside", inside(), "outside", want)
	h.Lacks(w.t, w.project.Opty("review", "--json").OK().Stdout, `"path"`)
}

var unmergedPath = regexp.MustCompile(`(?m)^(U.|.U|AA|DD) `)

// nextCommand usually deals with a conflict or an unfinished operation first, since most
// other commands would only be refused.
func (w *twins) nextCommand() string {
	if w.random.IntN(4) > 0 {
		for _, operation := range twinOperations {
			if strings.Contains(w.state, "has .git/"+operation.marker+"\n") {
				return w.expand(operation.next)
			}
		}
		if unmergedPath.MatchString(w.state) {
			return w.expand("{git reset --hard|git reset --merge|git commit -am {word}}")
		}
	}
	if strings.Contains(w.state, "stash@") && w.random.IntN(6) == 0 {
		return w.expand("git stash {pop|pop --index}")
	}
	return w.expand(w.pick(twinCommands))
}

var innermostBraces = regexp.MustCompile(`\{[^{}]*\}`)

// expand replaces {a|b} with a or b, and a word in braces with a value of that kind.
func (w *twins) expand(command string) string {
	file := w.pick(twinFiles)
	for innermostBraces.MatchString(command) {
		command = innermostBraces.ReplaceAllStringFunc(command, func(braces string) string {
			switch braces {
			case "{branch}":
				return w.pick(twinBranches)
			case "{commit}":
				return w.pick(twinBranches) + w.pick([]string{"", "~"})
			case "{file}":
				return file
			case "{dir}":
				return filepath.Dir(file)
			case "{edit}":
				return w.pick(twinEdits)
			case "{word}":
				return fmt.Sprintf("step%d", w.steps+1)
			}
			return w.pick(strings.Split(strings.Trim(braces, "{}"), "|"))
		})
	}
	return command
}

func (w *twins) pick(choices []string) string { return choices[w.random.IntN(len(choices))] }

// onHost describes everything at or below a name, except directories and .git. It follows no symlink.
func (w *twins) onHost(e *h.Env, name string) string {
	var text strings.Builder
	h.Must(w.t, filepath.Walk(e.Path(name), func(path string, info fs.FileInfo, err error) error {
		switch {
		case os.IsNotExist(err):
			return nil
		case err != nil:
			return err
		case info.Name() == ".git":
			return filepath.SkipDir
		case info.IsDir():
			return nil
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		// Like git, keep only the type and the owner's bits: the rest depend on the umask.
		fmt.Fprintf(&text, "%s %v %q\n", strings.TrimPrefix(path, e.Project+"/"), info.Mode()&^0o077, content)
		return err
	}))
	return text.String()
}

// agree fails with the lines that only one of two texts has.
func (w *twins) agree(problem, gotLabel, got, wantLabel, want string) {
	w.t.Helper()
	if got == want {
		return
	}
	only := func(text, other string) string {
		others := slices.Collect(strings.Lines(other))
		return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return slices.Contains(others, line) }), "")
	}
	w.t.Fatalf("%s\nonly %s:\n%sonly %s:\n%s", problem, gotLabel, only(got, want), wantLabel, only(want, got))
}
