package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const maxAlternatives = 256

// EscapePattern returns the pattern that matches only the given path.
var EscapePattern = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `{`, `\{`, `}`, `\}`).Replace

var braceOrEscape = regexp.MustCompile(`(?s)\\.|[{}]`)

func (home homeDir) patterns(field *[]string, example string) setter {
	return func(value any) error {
		var groups [][]string
		err := list(&groups, example, text("a path in quotes", home.alternatives))(value)
		*field = append(*field, slices.Concat(groups...)...)
		return err
	}
}

// alternatives expands braces as a shell does, so that each result is checked, and can be
// matched one name at a time. The text as written counts too, since a name may hold braces.
func (home homeDir) alternatives(s string) (patterns []string, err error) {
	texts := []string{s}
	if word := (&syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: s}}}); syntax.SplitBraces(word) {
		for alternative, err := range expand.BracesSeq(nil, word) {
			if err != nil || len(texts) > maxAlternatives {
				return nil, fmt.Errorf("%q has more than %d alternatives; use * or [...] instead", s, maxAlternatives)
			}
			texts = append(texts, alternative.Lit())
		}
	}
	for _, text := range texts {
		pattern, err := home.pattern(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns, nil
}

// pattern takes any brace literally.
func (home homeDir) pattern(s string) (string, error) {
	escaped := braceOrEscape.ReplaceAllStringFunc(s, func(match string) string {
		if len(match) == 1 {
			return `\` + match
		}
		return match
	})
	for part := range strings.SplitSeq(escaped, "/") {
		if !doublestar.ValidatePattern(part) {
			return "", fmt.Errorf(`%q is a malformed pattern; close its [ or write \[`, s)
		}
		if part == ".." {
			return "", fmt.Errorf(`%q contains ".."; expected a path inside the project, or one that starts with / or ~/`, s)
		}
	}
	return homeDir(EscapePattern(string(home))).expand(escaped)
}
