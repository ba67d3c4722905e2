package soak

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/api"
)

// A chore is some commands that change what is stored for a project.
type chore struct {
	// work stops at the first command that fails.
	work func(*user) error
	// settle checks what must hold however far the work came, and tidies up for the next chore.
	// None of the work's processes may be left.
	settle func() error
}

var chores = map[string]func(*project) (chore, error){
	"accept":   with((*project).decide, "accept"),
	"reject":   with((*project).decide, "reject"),
	"undo":     (*project).destroy,
	"ssh push": with((*project).push, "ssh"),
	"web push": with((*project).push, "web"),
}

func with(prepare func(*project, string) chore, argument string) func(*project) (chore, error) {
	return func(p *project) (chore, error) { return prepare(p, argument), nil }
}

// do runs a chore that nothing disturbs.
func (p *project) do(name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, err := p.prepare(name)
	if err == nil {
		err = c.work(&user{project: p})
	}
	if err != nil {
		return err
	}
	return c.settle()
}

func (p *project) prepare(name string) (chore, error) {
	p.serial++
	return chores[name](p)
}

// protected is the content of .mcp.json, which is held as a file, and of git's config, which is held by key.
type protected [2]string

func (p *project) onHost() protected {
	file, _ := os.ReadFile(p.path(".mcp.json"))
	config, _ := os.ReadFile(p.path(".git/config"))
	return protected{string(file), string(config)}
}

// decide makes held changes, reviews them, and accepts or rejects them.
func (p *project) decide(verdict string) chore {
	old, serial := p.onHost(), strconv.Itoa(p.serial)
	start, _, _ := strings.Cut(old[1], "serial = ")
	changed := protected{strings.Repeat(serial, 1+p.serial*37%500) + "\n", start + "serial = " + serial + "\n"}
	// These are what the host and the sessions may have by now. A command that is killed may leave anything inside.
	outside, inside := []protected{old}, []protected(nil)

	work := func(u *user) error {
		if _, err := u.opty("run", "sh", "-c", `printf %s "$0" >.mcp.json && git config soak.serial $1`, changed[0], serial); err != nil {
			return err
		}
		inside = []protected{changed}
		review, err := u.opty("review")
		if err != nil {
			return err
		}
		if !strings.Contains(review, "\n+"+changed[0]) || !strings.Contains(review, "\n+soak.serial = "+serial+"\n") || p.onHost() != old {
			return fmt.Errorf("the host has %q, and the review is:\n%s", p.onHost(), review)
		}
		result := map[string]protected{"accept": changed, "reject": old}[verdict]
		outside, inside = append(outside, result), append(inside, result)
		if _, err := u.opty(verdict); err != nil {
			return err
		}
		outside, inside = []protected{result}, []protected{result}
		return cmp.Or(among("the host", p.onHost(), outside), p.holdsNothing())
	}
	settle := func() error {
		// A git that is killed leaves its lock, as it does outside.
		look := func() (protected, error) {
			both, err := p.output("opty", "run", "sh", "-c", `rm -f "$(readlink .git/config).lock"; cat .mcp.json; printf '|'; cat .git/config`)
			file, config, _ := strings.Cut(both, "|")
			return protected{file, config}, err
		}
		seen, err := look()
		if err == nil && inside != nil {
			err = among("a session", seen, inside)
		}
		if err == nil && seen != p.onHost() {
			var decided api.Decided
			err = cmp.Or(p.request(api.OpReject, api.Held{}, &decided), same(len(decided.Refused), 0))
			seen, _ = look()
		}
		return errors.Join(err, among("the host", p.onHost(), outside), same(seen, p.onHost()), p.holdsNothing(), same(p.state(".git/config.lock"), ""))
	}
	return chore{work, settle}
}

// among lets each file come from another version, since each is decided on by itself.
func among(who string, got protected, versions []protected) error {
	for i := range got {
		if !slices.ContainsFunc(versions, func(version protected) bool { return version[i] == got[i] }) {
			return fmt.Errorf("%s has %q, and may have only %q", who, got[i], versions)
		}
	}
	return nil
}

// destroy has a session ruin files that git does not have, and undoes that.
func (p *project) destroy() (chore, error) {
	noise := make([]byte, 1+p.serial*7919%30_000)
	_, _ = rand.NewChaCha8([32]byte{byte(p.serial), byte(p.serial >> 8)}).Read(noise)
	err := os.MkdirAll(p.path("work/notes"), 0o755)
	for i, name := range []string{"edited", "replaced", "moved", "notes/a", "notes/b"} {
		err = cmp.Or(err, os.WriteFile(p.path("work/"+name), noise[i%len(noise):], 0o644))
	}
	// The start of a session saves those, also while others run.
	err = cmp.Or(err, plain("", 0, "true")(p.rig, p.dir))
	var known api.Entries
	if err = cmp.Or(err, p.request(api.OpHistory, api.History{}, &known)); err != nil {
		return chore{}, err
	}
	before, last := p.state("work"), append(known.Entries, api.Entry{})[0].ID

	// The starts and ends of other sessions divide the work into several entries.
	undo := func(u *user) error {
		list, err := p.entriesAfter(last)
		if err != nil {
			return failure{[]string{"history"}, 125, "opty: " + err.Error()}
		}
		for _, entry := range list {
			if entry.Kind == api.BySession && !entry.Undone {
				if _, err := u.opty("undo", fmt.Sprint(entry.ID)); err != nil {
					return err
				}
			}
		}
		if now := p.state("work"); now != before {
			return fmt.Errorf("undoing %+v gave\n%swhere there was\n%s", list, now, before)
		}
		return nil
	}
	work := func(u *user) error {
		const ruin = "cd work; echo more >>edited; chmod 700 edited; rm -r notes; ln -sf nowhere replaced; mkdir new; mv moved new; seq 999 >notes"
		if _, err := u.opty("run", "sh", "-ec", ruin); err != nil {
			return err
		}
		return cmp.Or(same(p.state("work") == before, false), undo(u))
	}
	return chore{work, func() error { return undo(&user{project: p}) }}, nil
}

// push sends a new commit to a branch, and to main, which is refused. It then clones the branch.
func (p *project) push(remote string) chore {
	const script = `tree=$(printf '100644 blob %s\tfile\n' $(seq $1 9999 | git hash-object -w --stdin) | git mktree)
		commit=$(git commit-tree -m $1 $tree)
		git push -qf $0 $commit:refs/heads/topic $commit:refs/heads/main 2>&1 | grep -c 'never changes main'
		clone=$(mktemp -d); git clone -q --template= --single-branch -b topic "$(git remote get-url $0)" $clone
		seq $1 9999 | cmp - $clone/file; rm -rf $clone`
	serial := strconv.Itoa(p.serial)
	subjects := func() string {
		list, _ := p.output("git", "-C", p.bare, "for-each-ref", "--format=%(refname:short)=%(subject)")
		return list
	}
	pushed := "main=one\ntopic=" + serial + "\n"
	allowed := []string{subjects(), pushed}
	work := func(u *user) error {
		output, err := u.opty("run", "--remotes", "push", "sh", "-ec", script, remote, serial)
		if err != nil {
			return err
		}
		allowed = []string{pushed}
		return same(output, "1\n")
	}
	settle := func() error {
		if now := subjects(); !slices.Contains(allowed, now) {
			return fmt.Errorf("the server has %q, and may have only %q", now, allowed)
		}
		// A git that is killed leaves its locks, as it does without opty.
		_, err := p.output("find", ".git/refs", p.bare+"/refs", "-name", "*.lock", "-delete")
		return err
	}
	return chore{work, settle}
}
