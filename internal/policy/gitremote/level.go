// Package gitremote reads the URLs of git's remotes, and the levels at which sessions may use them.
package gitremote

import (
	"fmt"
	"slices"
)

// A Level says what sessions may do with the project's remotes. Each includes those before it.
type Level uint8

// The levels.
const (
	None Level = iota
	Fetch
	Push
	All
)

var levelNames = []string{"none", "fetch", "push", "all"}

// ParseLevel reads the value of --remotes.
func ParseLevel(text string) (Level, error) {
	if i := slices.Index(levelNames, text); i >= 0 {
		return Level(i), nil
	}
	return None, fmt.Errorf(`expected "fetch", "push", "all" or "none", not %q`, text)
}

func (l Level) String() string { return levelNames[l] }
