package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/sandbox"
)

const maxObstacles = 3

// Obstacles explains a command's complaints about read-only or busy files. It names the
// protected paths that they mention, each with the setting that lifts it.
func (p *Policy) Obstacles(lines []string) []string {
	text := strings.Join(lines, "\n")
	var notices []string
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
	return append(notices, p.besideProject(lines, len(notices) > 0)...)
}

// besideProject explains a write to one of the directories that lead to the project.
func (p *Policy) besideProject(lines []string, explained bool) []string {
	const fix = "Keep the files inside the project (for a worktree: git worktree add .worktrees/NAME), or add --rw "
	unplaced := false
	for _, line := range lines {
		if !strings.Contains(line, "-only file system") {
			continue
		}
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t:'\"`‘’", r) })
		for _, word := range words {
			path := word
			if !filepath.IsAbs(word) {
				path = filepath.Join(p.workdir, word)
			}
			if dir := p.ancestorHolding(filepath.Clean(path)); dir != "" {
				return []string{fmt.Sprintf("%s is outside the project, and read-only here, since a write would not reach the host. %s%s",
					p.Display(dir), fix, p.Display(dir))}
			}
		}
		// The first word may be the program's own path.
		unplaced = unplaced || !slices.ContainsFunc(words[1:], filepath.IsAbs)
	}
	// After a cd, a bare name could be anywhere.
	if unplaced && !explained && p.writable(p.Project) {
		return []string{"if that write was meant for a directory outside the project: those are read-only here. " + fix + "DIR"}
	}
	return nil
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
	case g.Kind == sandbox.GuardHide:
		return " is hidden; `opty policy` says why"
	case g.Kind == sandbox.GuardPin:
		return " leads to a protected path, so it can be moved or removed only outside"
	case p.gitReadOnly && within(p.GitDir, g.Path):
		return ` is read-only. Make this change outside, or set git = "commit" ` + where
	}
	return fmt.Sprintf(" is protected, since the host runs what it holds. Make this change outside, or add unprotect = [%q] %s", p.Display(g.Path), where)
}
