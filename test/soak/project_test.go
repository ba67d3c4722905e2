package soak

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"go.etcd.io/bbolt"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/gitserver"
	"opencode-pty-supervisor/test/harness"
)

// A project is a repository with protected files, and with the remotes "ssh" and "web".
type project struct {
	*rig
	dir *os.File
	// bare is the repository that both remotes lead to.
	bare string

	// mu lets one chore run at a time. Other sessions do not wait for it.
	mu sync.Mutex
	// serial makes each chore's content its own.
	serial int
}

// projects makes some, and their servers.
func (r *rig) projects(count int) (projects []*project) {
	forge := r.Dir + "/forge"
	r.Write(forge+"/.gitconfig", "[http]\nreceivepack\n[receive]\nautoGC = false\n[core]\nfsync = none\n")
	r.Write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n[core]\nfsync = none\n"+
		"[maintenance]\nauto = false\n[credential]\nhelper = "+r.Write("~/login", "#!/bin/sh\necho username=user; echo password=dummy\n")+"\n")
	ssh := gitserver.SSH(r.Env, forge, "soak")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != "dummy" {
			w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		gitserver.HTTP(forge, w, request)
	}))
	r.T.Cleanup(web.Close)
	for i := range count {
		name := fmt.Sprint("project", i)
		r.Write("~/code/"+name+"/.mcp.json", "{}\n")
		r.At("~/code/" + name).Outside(fmt.Sprintf(`git init -q --template= && git add . && git commit -qm one && git clone -q --bare --template= . %[1]s/%[2]s.git &&
			git remote add ssh %[3]s%[2]s.git && git remote add web %[4]s/%[2]s.git && git config soak.serial 0`, forge, name, ssh, web.URL)).OK()
		projects = append(projects, &project{rig: r, dir: r.Open("~/code/" + name), bare: forge + "/" + name + ".git"})
	}
	return projects
}

func (p *project) path(name string) string { return filepath.Join(p.dir.Name(), name) }

// request makes one that is about the project.
func (p *project) request(op string, params, reply any) error {
	c, err := p.open(op, p.dir, params, reply)
	if err == nil {
		c.Close()
	}
	return err
}

// output runs a program outside, in the project.
func (p *project) output(argv ...string) (string, error) {
	cmd := p.Command(argv...)
	cmd.Dir = p.dir.Name()
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%q: %w: %s%s", argv, err, output, exit.Stderr)
	}
	return string(output), err
}

// state has the name, mode and content's sum of all that is in some files and trees.
func (p *project) state(names ...string) (lines string) {
	for _, name := range names {
		_ = filepath.WalkDir(p.path(name), func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Lstat(path); err == nil {
				content, _ := os.ReadFile(path)
				target, _ := os.Readlink(path)
				lines += fmt.Sprintf("%s %v %s %.4x\n", filepath.Base(path), info.Mode(), target, sha256.Sum256(content))
			}
			return nil
		})
	}
	return lines
}

// entriesAfter returns those of the history with a greater ID, the newest first.
func (p *project) entriesAfter(id int64) (entries []api.Entry, err error) {
	for before := int64(0); ; before = entries[len(entries)-1].ID {
		var page api.Entries
		if err := p.request(api.OpHistory, api.History{Before: before}, &page); err != nil || len(page.Notices) > 0 {
			return nil, fmt.Errorf("the history has %q: %w", page.Notices, err)
		}
		for _, entry := range page.Entries {
			if entry.ID <= id {
				return entries, nil
			}
			entries = append(entries, entry)
		}
		if !page.More {
			return entries, nil
		}
	}
}

// isWhole reads all that is stored for the project. No session may be running.
func (p *project) isWhole() {
	p.T.Helper()
	entries, err := p.entriesAfter(0)
	harness.Must(p.T, err)
	for i, entry := range entries {
		harness.Equal(p.T, entry.ID, entries[0].ID-int64(i))
		var page api.DiffPage
		for more := true; more; more = page.Next != nil {
			diff := api.Diff{Choice: api.Choice{ID: entry.ID}, From: page.Next}
			page = api.DiffPage{}
			harness.Must(p.T, p.request(api.OpDiff, diff, &page))
			harness.Equal(p.T, page.Refused+strings.Join(page.Notices, "\n"), "")
		}
	}
	harness.Must(p.T, p.holdsNothing())
	for _, repository := range []string{p.dir.Name(), p.bare} {
		_, err := p.output("git", "-C", repository, "fsck", "--no-dangling")
		harness.Must(p.T, err)
	}

	// A copy, since the supervisor may open the index at any time.
	indexes, _ := filepath.Glob(p.Path("~/.local/state/opencode-pty/history/" + filepath.Base(p.dir.Name()) + "-*/index"))
	harness.Equal(p.T, len(indexes), 1)
	var index string
	eventually(p.T, func() error { index = p.Read(indexes[0]); return same(p.Read(indexes[0]) == index, true) })
	db, err := bbolt.Open(p.Write(p.Dir+"/index", index), 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true})
	harness.Must(p.T, err)
	defer db.Close()
	harness.Must(p.T, db.View(func(tx *bbolt.Tx) (all error) {
		for err := range tx.Check() {
			all = errors.Join(all, err)
		}
		return all
	}))
	p.T.Logf("%s is whole after %d chores, with %d entries", filepath.Base(p.dir.Name()), p.serial, len(entries))
}

// holdsNothing also fails on a warning, since no session here changes a protected file of the host's.
func (p *project) holdsNothing() error {
	var review api.Reviewed
	if err := p.request(api.OpReview, api.Held{}, &review); err != nil || len(review.Changes)+len(review.Notices) > 0 {
		return fmt.Errorf("the review has %+v: %w", review, err)
	}
	return nil
}

// A user runs opty in a project, one command after another.
type user struct {
	*project
	input   io.Reader
	mu      sync.Mutex
	current *os.Process
}

// A failure is a command of opty's that did not succeed, which a kill excuses.
type failure struct {
	args   []string
	status int
	stderr string
}

func (f failure) Error() string {
	return fmt.Sprintf("%q gave status %d: %s", f.args, f.status, f.stderr)
}

func (u *user) opty(args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := u.Command(append([]string{"opty"}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = u.dir.Name(), u.input, &stdout, &stderr
	u.mu.Lock()
	err := cmd.Start()
	u.current = cmd.Process
	u.mu.Unlock()
	if err != nil {
		return "", err
	}
	if cmd.Wait() != nil {
		return "", failure{args, cmd.ProcessState.ExitCode(), stderr.String()}
	}
	return stdout.String(), nil
}

// kill ends the command that runs at this moment, if one does.
func (u *user) kill() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.current != nil {
		_ = u.current.Kill()
	}
}
