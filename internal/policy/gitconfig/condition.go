package gitconfig

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/pathname"
)

// maxPattern is PATH_MAX. It bounds the time that one match can take.
const maxPattern = 4096

// pathConditions match a directory of the repository against a pattern.
var pathConditions = []string{"gitdir", "gitdir/i", "worktree", "worktree/i"}

// anchor spells out the "~" or "./" that begins the pattern of a condition in file.
func (l Loader) anchor(condition, file string) string {
	kind, pattern, _ := strings.Cut(condition, ":")
	if !slices.Contains(pathConditions, kind) {
		return condition
	}
	if rest, ok := strings.CutPrefix(pattern, "./"); ok && file != "" {
		dir, _ := filepath.Split(physical(file))
		return kind + ":" + pathname.EscapeGlob(dir) + rest
	}
	if l.Home != "" && strings.HasPrefix(pattern, "~") {
		l.Home = physical(l.Home)
	}
	if expanded, ok := l.expand(pattern); ok {
		return kind + ":" + expanded
	}
	return condition
}

// CouldHold reports whether the setting could be active for some repository in one of
// the directories, whatever its branch and its remotes.
func (s Setting) CouldHold(dirs []string) bool {
	return s.Active || !slices.ContainsFunc(s.Conditions, func(condition string) bool {
		kind, start, _ := strings.Cut(strings.ToLower(condition), ":")
		if !slices.Contains(pathConditions, kind) || !filepath.IsAbs(start) {
			return false
		}
		if i := strings.IndexAny(start, `*?[\`); i >= 0 {
			start = start[:i]
		}
		return !slices.ContainsFunc(dirs, func(dir string) bool {
			dir = strings.ToLower(dir) + "/"
			return strings.HasPrefix(dir, start) || strings.HasPrefix(start, dir)
		})
	})
}

// holds evaluates an anchored condition. An unknown one is false.
func (w *walk) holds(condition string) bool {
	if len(condition) > maxPattern {
		w.Incomplete = true
		return false
	}
	if pattern, ok := strings.CutPrefix(condition, "hasconfig:remote.*.url:"); ok {
		w.askedForURLs = true
		return matchAny(translate(pattern), w.urls...)
	}
	if w.GitDir == "" {
		return false
	}
	switch kind, pattern, _ := strings.Cut(condition, ":"); kind {
	case "gitdir":
		return matchDir("", pattern, w.GitDir)
	case "gitdir/i":
		return matchDir("(?i)", pattern, w.GitDir)
	case "worktree":
		return w.WorkTree != "" && matchDir("", pattern, physical(w.WorkTree))
	case "worktree/i":
		return w.WorkTree != "" && matchDir("(?i)", pattern, physical(w.WorkTree))
	case "onbranch":
		head, err := w.ReadFile(filepath.Join(w.GitDir, "HEAD"))
		branch, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
		return err == nil && ok && len(branch) <= maxPattern && matchAny(translate(andBelow(pattern)), branch)
	}
	return false
}

func matchDir(flags, pattern, dir string) bool {
	if !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	return matchAny(flags+translate(andBelow(pattern)), dir, physical(dir))
}

func andBelow(pattern string) string {
	if strings.HasSuffix(pattern, "/") {
		return pattern + "**"
	}
	return pattern
}

func matchAny(expression string, candidates ...string) bool {
	re, err := regexp.Compile("(?s)^" + expression + "$")
	return err == nil && slices.ContainsFunc(candidates, re.MatchString)
}

// globToken is a run of stars, an escape, a bracket expression or a character.
var globToken = regexp.MustCompile(`(?s)\*+/?|\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|.`)

// translate turns a glob of git's into a regular expression, which cannot backtrack.
func translate(glob string) string {
	var out strings.Builder
	tokens := globToken.FindAllString(glob, -1)
	for i, token := range tokens {
		deep := strings.HasPrefix(token, "**") && (i == 0 || strings.HasSuffix(tokens[i-1], "/"))
		switch {
		case deep && strings.HasSuffix(token, "/"):
			out.WriteString("(?:.*/)?")
		case deep && i == len(tokens)-1:
			out.WriteString(".*")
		case token[0] == '*':
			out.WriteString("[^/]*" + strings.TrimLeft(token, "*"))
		case token == "?":
			out.WriteString("[^/]")
		case token == "[" || token == `\`:
			return `[^\s\S]` // malformed, so it matches nothing
		case strings.HasPrefix(token, "[!") || strings.HasPrefix(token, "[^"):
			members := strings.TrimSuffix(token[2:], "]")
			if before, ok := strings.CutSuffix(members, "-"); ok {
				members = before + `\-`
			}
			out.WriteString("[^" + members + "/]")
		case token[0] == '[':
			out.WriteString(token)
		default:
			out.WriteString(regexp.QuoteMeta(strings.TrimPrefix(token, `\`)))
		}
	}
	return out.String()
}
