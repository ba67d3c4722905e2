package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/policy/netrule"
)

const maxGrace = 10 * time.Second

// A setter checks a decoded TOML value and stores it.
type setter func(value any) error

func (l *Layer) setters(home homeDir) map[string]setter {
	return map[string]setter{
		"memory":     one(&l.Memory, textOrNumber(`a size such as "4G"`, ParseSize)),
		"history":    one(&l.History, textOrNumber(`a size such as "2G", or "off"`, parseHistory)),
		"pids":       one(&l.Pids, textOrNumber("a whole number such as 1024", parsePids)),
		"cpus":       one(&l.CPUs, textOrNumber("a number such as 2 or 1.5", parseCPUs)),
		"grace":      one(&l.Grace, textOrNumber(`a duration such as "2s"`, parseGrace)),
		"git":        one(&l.Git, text(`"commit" or "read-only"`, parseGit)),
		"file_tools": one(&l.FileTools, text(`"checked" or "unchecked"`, parseFileTools)),
		"remotes":    one(&l.Remotes, text(`"fetch", "push", "all" or "none"`, gitremote.ParseLevel)),
		"nested":     one(&l.Nested, boolean),
		"clipboard":  one(&l.Clipboard, boolean),
		"proxy":      l.setProxy,
		"ro":         list(&l.RO, `["~/datasets"]`, text("a path in quotes", home.absolute)),
		"rw":         list(&l.RW, `["~/scratch"]`, text("a path in quotes", home.absolute)),
		"hide":       home.patterns(&l.Hide, `[".env"]`),
		"unprotect":  home.patterns(&l.Unprotect, `[".git/config"]`),
		"env":        list(&l.Env, `["EDITOR", "CI=1"]`, text(`"NAME" or "NAME=VALUE"`, parseEnv)),
		"allow":      list(&l.Allow, `["example.com"]`, text(`"HOST" or "HOST:PORT"`, netrule.ParseRule)),
		"add_hosts":  list(&l.Hosts, `["db.test:192.0.2.1"]`, text(`"NAME:ADDRESS"`, netrule.ParseMapping)),
		"publish":    list(&l.Publish, "[3000]", textOrNumber("a port", netrule.ParsePort)),
		"host_ports": list(&l.HostPorts, "[5432]", textOrNumber("a port", netrule.ParsePort)),
	}
}

func (l *Layer) setProxy(value any) (err error) {
	l.Proxy, err = text(`a URL such as "http://proxy.example.com:3128"`, netrule.ParseProxy)(value)
	return err
}

func one[T any](field **T, read func(any) (T, error)) setter {
	return func(value any) error {
		v, err := read(value)
		*field = &v
		return err
	}
}

// An itemError says which item of a list is wrong, since it may have a line of its own.
type itemError struct {
	error
	index int
}

func list[T any](field *[]T, example string, read func(any) (T, error)) setter {
	return func(value any) error {
		items, ok := value.([]any)
		if !ok {
			return expected("a list such as "+example, value)
		}
		for i, item := range items {
			v, err := read(item)
			if err != nil {
				return itemError{err, i}
			}
			*field = append(*field, v)
		}
		return nil
	}
}

func text[T any](want string, parse func(string) (T, error)) func(any) (T, error) {
	return func(value any) (none T, _ error) {
		if s, ok := value.(string); ok {
			return parse(s)
		}
		return none, expected(want, value)
	}
}

func textOrNumber[T any](want string, parse func(string) (T, error)) func(any) (T, error) {
	return func(value any) (T, error) {
		switch n := value.(type) {
		case int64:
			value = strconv.FormatInt(n, 10)
		case float64:
			value = strconv.FormatFloat(n, 'f', -1, 64)
		}
		return text(want, parse)(value)
	}
}

func boolean(value any) (bool, error) {
	if b, ok := value.(bool); ok {
		return b, nil
	}
	return false, expected("true or false without quotes", value)
}

func parseHistory(s string) (int64, error) {
	if strings.EqualFold(strings.TrimSpace(s), "off") {
		return 0, nil
	}
	size, _, ok := readSize(s)
	if !ok || size < minHistory || size >= math.MaxInt64 {
		return 0, fmt.Errorf(`expected "off", or a size of at least %s such as "2G", not %q`, FormatSize(minHistory), s)
	}
	return int64(size), nil
}

func parsePids(s string) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("expected a whole number such as 1024, not %q", s)
	}
	return n, CheckPids(n)
}

func parseCPUs(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return 0, fmt.Errorf("expected a number such as 2 or 1.5, not %q", s)
	}
	return n, CheckCPUs(n)
}

func parseGrace(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(s), "")))
	if err != nil || d < 0 || d > maxGrace {
		return 0, fmt.Errorf(`expected a duration from 0s to %v with its unit, such as "2s" or "500ms", not %q`, maxGrace, s)
	}
	return d, nil
}

func parseGit(s string) (string, error) {
	if s != "commit" && s != "read-only" {
		return "", fmt.Errorf(`expected "commit" or "read-only", not %q`, s)
	}
	return s, nil
}

func parseFileTools(s string) (string, error) {
	if s != "checked" && s != "unchecked" {
		return "", fmt.Errorf(`expected "checked" or "unchecked", not %q`, s)
	}
	return s, nil
}

func parseEnv(s string) (string, error) { return s, CheckEnv(s) }
