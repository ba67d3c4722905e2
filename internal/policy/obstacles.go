package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/sandbox"
)

const (
	maxObstacles = 3
	keepInside   = "Keep the files inside the project (for a worktree: git worktree add .worktrees/NAME)"
)

// obstacles explains a command's complaints about read-only or busy files. It names the
// protected paths that they mention, each with the setting that lifts it.
func (p *Policy) obstacles(lines []string) []string {
	var notices []string
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		dir := p.refusedAncestor(line)
		if dir != "" && len(notices) == 0 {
			notices = []string{p.Display(dir) + " is outside the project, and read-only here, since a write would not reach the host. " + keepInside}
			if !p.keptOut(dir) {
				notices[0] += ", or add --rw " + p.Display(dir)
			}
		}
		return dir != ""
	})
	text := strings.Join(lines, "\n")
	for _, g := range slices.Backward(p.guards) { // the inner paths first
		name := p.Display(g.Path)
		mention := name
		if strings.Contains(text, g.Path) {
			mention = g.Path
		}
		if !strings.Contains(text, mention) || len(notices) == maxObstacles {
			continue
		}
		text = strings.ReplaceAll(text, mention, "")
		notices = append(notices, name+p.liftedBy(g))
	}
	// After a cd, a bare name could be anywhere. A line's first word may be the program's own path.
	unplaced := func(line string) bool {
		words := refusedWords(line)
		return len(words) > 0 && !slices.ContainsFunc(words[1:], filepath.IsAbs)
	}
	if len(notices) == 0 && p.writable(p.Project) && slices.ContainsFunc(lines, unplaced) {
		return []string{"if that write was meant for a directory outside the project: those are read-only here. " + keepInside + ", or add --rw DIR"}
	}
	return notices
}

// refusedWords returns the words of a complaint about a read-only file, and none of any other line.
func refusedWords(line string) []string {
	if !strings.Contains(line, "-only file system") {
		return nil
	}
	return strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t:'\"`‘’", r) })
}

// refusedAncestor returns the directory on the way to the project that a complaint is about, or "".
func (p *Policy) refusedAncestor(line string) string {
	for _, word := range refusedWords(line) {
		if !filepath.IsAbs(word) {
			word = p.request.Dir + "/" + word
		}
		if dir := p.ancestorHolding(filepath.Clean(word)); dir != "" {
			return dir
		}
	}
	return ""
}

// ancestorHolding returns the innermost directory that holds both path and one of the
// user's trees, if path is in none of those and the directory could be given with --rw.
func (p *Policy) ancestorHolding(path string) (found string) {
	if _, shown := p.hostMountAt(path); shown || p.system.shows(path) && !within(path, p.host.Home) {
		return ""
	}
	for _, tree := range p.trees {
		dir := parentOf(tree.Path)
		for !within(path, dir) {
			dir = parentOf(dir)
		}
		if p.tooWide(dir) == "" && len(dir) > len(found) {
			found = dir
		}
	}
	return found
}

func (p *Policy) liftedBy(g sandbox.Guard) string {
	where := fmt.Sprintf("under [project.%q] in %s", p.Project, p.host.ConfigFile)
	switch {
	case hides(g):
		return " is hidden; `opty why` says why"
	case p.linked[g.Path] != "" || p.linked[parentOf(g.Path)] != "":
		return " belongs to a worktree, which only `git worktree remove` or `git worktree move` can take away inside"
	case g.Kind == sandbox.GuardHold:
		return " is held: its content can be changed inside, but it cannot be moved or replaced in this way. Write to it instead, or make this change outside"
	case g.Kind == sandbox.GuardPin:
		return " leads to a protected path, so it can be moved or removed only outside"
	case p.gitReadOnly && within(p.GitDir, g.Path):
		return ` is read-only. Make this change outside, or set git = "commit" ` + where
	}
	return fmt.Sprintf(" is protected, since the host runs what it holds. Make this change outside, or add unprotect = [%q] %s", p.Display(g.Path), where)
}
