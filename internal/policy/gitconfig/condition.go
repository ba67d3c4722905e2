package gitconfig

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxPattern is PATH_MAX. It bounds the time that one match can take.
const maxPattern = 4096

// holds evaluates the condition of an includeIf in file. An unknown one is false.
func (w *walk) holds(condition, file string) bool {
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
		return w.inGitDir("", pattern, file)
	case "gitdir/i":
		return w.inGitDir("(?i)", pattern, file)
	case "onbranch":
		head, err := w.ReadFile(filepath.Join(w.GitDir, "HEAD"))
		branch, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
		return err == nil && ok && len(branch) <= maxPattern && matchAny(translate(andBelow(pattern)), branch)
	}
	return false
}

func (l Loader) inGitDir(flags, pattern, file string) bool {
	if l.Home != "" {
		l.Home = physical(l.Home)
	}
	pattern, ok := l.expand(pattern)
	switch {
	case !ok:
		return false
	case strings.HasPrefix(pattern, "./"):
		dir, _ := filepath.Split(physical(file))
		pattern = regexp.QuoteMeta(dir) + pattern[2:] // globs share the backslash
	case !filepath.IsAbs(pattern):
		pattern = "**/" + pattern
	}
	return matchAny(flags+translate(andBelow(pattern)), l.GitDir, physical(l.GitDir))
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
