package gitconfig

import (
	"slices"
	"strconv"
	"strings"
)

// A Config is what a list of files and their includes add up to.
type Config struct {
	Entries []Entry
	// Includes holds the absolute path of every include, nested ones too,
	// whether or not the file exists and its condition holds.
	Includes []string
	// Incomplete says that the files exceeded our bounds, so git may see more.
	Incomplete bool
}

// Get returns the last value of key, or "" if it has none.
func (c Config) Get(key string) string {
	section, middle, name := splitKey(key)
	key = strings.ToLower(section) + middle + strings.ToLower(name)
	for _, e := range slices.Backward(c.Entries) {
		if e.Key == key {
			return e.Value
		}
	}
	return ""
}

// Bool reports whether git takes the last value of key as true.
func (c Config) Bool(key string) bool {
	value := strings.ToLower(c.Get(key))
	if value == "true" || value == "yes" || value == "on" {
		return true
	}
	n, err := strconv.ParseInt(strings.TrimRight(value, "kmg"), 0, 64)
	return err == nil && n != 0
}
