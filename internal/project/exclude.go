package project

import "bytes"

// ExcludeMark begins the comment above each pattern that opty puts in git's info/exclude.
const ExcludeMark = "# opty's stand-in "

// WithoutOwnExcludes returns the user's part of an info/exclude.
func WithoutOwnExcludes(text []byte) (rest []byte) {
	isPattern := false
	for line := range bytes.Lines(text) {
		isMark := bytes.HasPrefix(line, []byte(ExcludeMark))
		if !isMark && !isPattern {
			rest = append(rest, line...)
		}
		isPattern = isMark
	}
	return rest
}
