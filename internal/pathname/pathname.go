// Package pathname compares and spells paths. It looks at no file.
package pathname

import "strings"

// Within reports whether path is dir or lies beneath it. Both must be clean, but dir may end in a slash.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// EscapeGlob returns the pattern that matches only path, for filepath.Match and for git.
func EscapeGlob(path string) string { return globEscaper.Replace(path) }
