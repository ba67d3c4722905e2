package held

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/printable"
)

// This file shows what a change would make the host run besides its own content. Sessions
// can write those files until then, so a change is accepted only while they are as shown.

const (
	maxQuotedFiles = 40
	maxQuotedSize  = 16 << 10
	// scanCost is the room in a review that looking at one file takes, so that its time is bounded too.
	scanCost = 16
)

func (r *report) explainContent(old, held version) {
	dir := filepath.Dir(r.Path)
	target, isGitLink := strings.CutPrefix(strings.TrimSpace(string(held.Data)), "gitdir: ")
	switch base := filepath.Base(r.Path); {
	case held.Kind == Link:
		r.activates("the link", fromDir(dir, string(held.Data)))
	case held.Kind != File:
	case base == ".git" && isGitLink, base == "commondir":
		r.activates("the link", fromDir(dir, target)+"/config")
		r.activates("the link", fromDir(dir, target)+"/hooks")
	default: // it may be a file that git's config includes
		before := map[gitconfig.Entry]bool{}
		for _, entry := range gitconfig.Parse(old.Data) {
			before[entry] = true
		}
		for _, entry := range gitconfig.Parse(held.Data) {
			if !before[entry] {
				r.explainKey(entry, r.Path)
			}
		}
	}
}

func fromDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// explainKey is about a new setting in a file.
func (r *report) explainKey(entry gitconfig.Entry, file string) {
	loader := gitconfig.Loader{Home: r.store.Home}
	switch {
	case !r.hasRoom():
	case entry.IsInclude():
		included := loader.Path(entry.Value, filepath.Dir(file))
		for _, inner := range gitconfig.Parse(r.activates(entry.Key, included)) {
			r.explainKey(inner, included)
		}
	case entry.Key == "core.hookspath":
		hooks := loader.Path(entry.Value, r.workTree())
		if filepath.Base(hooks) == "_" { // husky's stubs, which run the scripts beside them
			hooks = filepath.Dir(hooks)
		}
		r.activates("core.hooksPath", hooks)
	case entry.Key == "extensions.worktreeconfig":
		others, _ := filepath.Glob(pathname.EscapeGlob(filepath.Dir(file)) + "/worktrees/*/config.worktree")
		for _, config := range append(others, filepath.Dir(file)+"/config.worktree") {
			if _, err := os.Lstat(config); err == nil {
				r.activates("extensions.worktreeConfig", config)
			}
		}
	case entry.Runs():
		r.note(entry.Key + " makes git run a program")
	}
}

// workTree returns where git runs the hooks of the repository whose config is changed.
func (r *report) workTree() string {
	gitDir := filepath.Dir(r.Path)
	if tree := (gitconfig.Config{Entries: gitconfig.Parse(r.slot.Text)}).Get("core.worktree"); tree != "" {
		return fromDir(gitDir, tree)
	}
	if filepath.Base(gitDir) == ".git" && pathname.Within(gitDir, r.slot.Tree) && r.slot.Tree != gitDir {
		return filepath.Dir(gitDir)
	}
	return r.store.project
}

// activates quotes what the host has at a path, and returns that if it is one file. It
// quotes nothing outside the trees that sessions can write.
func (r *report) activates(cause, path string) []byte {
	target, err := filepath.EvalSymlinks(path)
	_, _ = fmt.Fprintf(r.hash, "%q\n", target)
	switch name := r.store.Display(cmp.Or(target, filepath.Clean(path))); {
	case err != nil:
		r.note(cause + " activates " + name + ", which does not exist on the host. A session could make it later")
		return nil
	case !pathname.Within(target, r.slot.Tree) && !pathname.Within(target, r.store.project):
		r.note(cause + " activates " + name + ", which is outside the project")
		return nil
	case r.quoted >= maxQuotedFiles:
		r.note(cause + " activates " + name + ", NOT SHOWN")
		return nil
	default:
		r.quoted++
		r.note(cause + " activates " + name + ", where the host has:")
	}
	tree, err := r.store.Scanner.Scan(target, Scope{OmitSamples: true})
	if r.scanned += scanCost * len(tree); err != nil {
		r.note("not all of it can be shown: " + err.Error())
	}
	var data []byte
	shown := map[Entry]string{}
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		if tree[name].HasContent() {
			data = r.quote(target+name, tree[name].Entry, shown)
		}
	}
	if tree[""].Kind != File {
		return nil
	}
	return data
}

// quote shows equal files only once, since hook managers make many.
func (r *report) quote(path string, scanned Entry, shown map[Entry]string) []byte {
	name := printable.Text(r.store.Display(path))
	if r.quoted++; r.quoted > maxQuotedFiles {
		if _, _ = fmt.Fprintf(r.hash, "%q %v\n", path, scanned); r.quoted == maxQuotedFiles+1 {
			r.text.WriteString("#   further files are NOT SHOWN\n")
		}
		return nil
	}
	v, _ := read(path)
	_, _ = fmt.Fprintf(r.hash, "%q %v\n", path, v.Entry)
	switch {
	case shown[v.Entry] != "":
		fmt.Fprintf(&r.text, "#   %s, the same as %s\n", name, shown[v.Entry])
	case len(v.Data) > maxQuotedSize:
		fmt.Fprintf(&r.text, "#   %s, NOT SHOWN: %d bytes\n", name, len(v.Data))
	default:
		shown[v.Entry] = name
		fmt.Fprintf(&r.text, "#   %s, %s\n", name, v.kindName())
		for line := range strings.Lines(string(escaped(v))) {
			fmt.Fprintf(&r.text, "#   | %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	if v.Kind == Link {
		r.activates("the link "+r.store.Display(path), fromDir(filepath.Dir(path), string(v.Data)))
	}
	return v.Data
}
