package gitconfig

import (
	"slices"
	"strconv"
	"strings"
)

// A Config is what a list of files and their includes add up to.
type Config struct {
	Entries []Entry
	// Settings are all the entries that were read, also those whose conditions do not hold.
	Settings []Setting
	// Includes holds the absolute path of every include, nested ones too,
	// whether or not the file exists and its condition holds.
	Includes []string
	// Incomplete says that the files exceeded our bounds, so git may see more.
	Incomplete bool
}

// A Setting is an entry, and how git comes to read it.
type Setting struct {
	Entry
	// File holds the entry, and Root is the file whose includes lead there.
	// Either is "" for the environment.
	File, Root string
	// Conditions are those of the includes on the way, outermost first. They are
	// spelled so that they mean the same in any file.
	Conditions []string
	// Active says that all the conditions hold.
	Active bool
	// Include is the file that the entry includes, if any.
	Include string
}

// Split returns the parts of a key. The subsection is "" if there is none.
func (e Entry) Split() (section, subsection, name string) {
	section, middle, name := splitKey(e.Key)
	return section, strings.TrimSuffix(strings.TrimPrefix(middle, "."), "."), name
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
func (c Config) Bool(key string) bool { return IsTrue(c.Get(key)) }

// IsTrue reports whether git takes a value as true.
func IsTrue(value string) bool {
	value = strings.ToLower(value)
	if value == "true" || value == "yes" || value == "on" {
		return true
	}
	n, err := strconv.ParseInt(strings.TrimRight(value, "kmg"), 0, 64)
	return err == nil && n != 0
}
