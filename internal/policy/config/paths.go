package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// A homeDir is what ~ stands for.
type homeDir string

func (home homeDir) absolute(s string) (string, error) {
	path, err := home.expand(s)
	if err == nil && !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is relative; expected a path that starts with / or ~/", s)
	}
	return path, err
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
