package gitconfig

import (
	"regexp"
	"strconv"
	"strings"
)

// Lookup returns a variable, and whether it is set. To git, an empty one is set.
func Lookup(environ []string, name string) (string, bool) {
	for _, variable := range environ {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// FromEnviron returns the entries of GIT_CONFIG_COUNT, and then those that `git -c`
// hands to the programs that it starts. Each list ends at its first error.
func FromEnviron(environ []string) (entries []Entry) {
	for i := range count(environ) {
		key, hasKey := Lookup(environ, "GIT_CONFIG_KEY_"+strconv.Itoa(i))
		value, hasValue := Lookup(environ, "GIT_CONFIG_VALUE_"+strconv.Itoa(i))
		if !hasKey || !hasValue {
			break
		}
		entries = appendValid(entries, key, value)
	}
	rest, _ := Lookup(environ, "GIT_CONFIG_PARAMETERS")
	for m := parameter.FindStringSubmatch(rest); m != nil; m = parameter.FindStringSubmatch(rest) {
		key, value, hasValue := unquote(m[1]), unquote(m[3]), m[3] != ""
		if m[2] == "" {
			key, value, hasValue = strings.Cut(key, "=")
		}
		if !hasValue {
			value = "true"
		}
		entries, rest = appendValid(entries, key, value), rest[len(m[0]):]
	}
	return entries
}

// AddToEnviron returns the variables that add entries after those that environ counts.
func AddToEnviron(environ []string, entries []Entry) (variables []string) {
	if len(entries) == 0 {
		return nil
	}
	n := count(environ)
	for _, e := range entries {
		variables = append(variables, "GIT_CONFIG_KEY_"+strconv.Itoa(n)+"="+e.Key, "GIT_CONFIG_VALUE_"+strconv.Itoa(n)+"="+e.Value)
		n++
	}
	return append(variables, "GIT_CONFIG_COUNT="+strconv.Itoa(n))
}

func count(environ []string) int {
	text, _ := Lookup(environ, "GIT_CONFIG_COUNT")
	n, _ := strconv.Atoi(strings.TrimSpace(text))
	return max(n, 0)
}

func appendValid(entries []Entry, key, value string) []Entry {
	section, middle, name := splitKey(key)
	if e := (Entry{strings.ToLower(section) + middle + strings.ToLower(name), value}); expressible(e) {
		return append(entries, e)
	}
	return entries
}

// quoted is a word in single quotes, which git closes and reopens around an escaped ' or !.
const quoted = `('[^']*'(?:\\['!]'[^']*')*)`

// parameter matches 'key'='value', 'key'= and the older 'key=value'.
var parameter = regexp.MustCompile(`^` + quoted + `(=` + quoted + `?)?(?:\s+|$)`)

func unquote(word string) string {
	if word == "" {
		return ""
	}
	return strings.NewReplacer(`'\''`, "'", `'\!'`, "!").Replace(word[1 : len(word)-1])
}
