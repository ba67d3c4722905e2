package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A homeDir is what ~ stands for.
type homeDir string

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func (home homeDir) absolute(s string) (string, error) {
	path, err := home.expand(s)
	if err == nil && !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is relative; expected a path that starts with / or ~/", s)
	}
	return path, err
}

func (home homeDir) pattern(s string) (string, error) {
	for part := range strings.SplitSeq(s, "/") {
		if _, err := filepath.Match(part, ""); err != nil {
			return "", fmt.Errorf(`%q is a malformed pattern; close its [ or write \[`, s)
		}
	}
	if slices.Contains(strings.Split(s, "/"), "..") {
		return "", fmt.Errorf(`%q contains ".."; expected a path inside the project, or one that starts with / or ~/`, s)
	}
	return homeDir(escapeGlob.Replace(string(home))).expand(s)
}

func (home homeDir) expand(s string) (string, error) {
	first, rest, _ := strings.Cut(s, "/")
	switch {
	case s == "":
		return "", errors.New("expected a path, not an empty string")
	case strings.Contains(s, "\x00"):
		return "", fmt.Errorf("%q contains a NUL, which no path can hold", s)
	case first == "~" && !filepath.IsAbs(string(home)):
		return "", fmt.Errorf("the home directory is unknown; write %q in full", s)
	case first == "~":
		return filepath.Join(string(home), rest), nil
	case strings.HasPrefix(s, "~") || strings.HasPrefix(s, "$"):
		// Taken as a name inside the project, it would silently hide nothing.
		return "", fmt.Errorf("%q is not expanded; start the path with ~/, / or ./", first)
	}
	return filepath.Clean(s), nil
}
