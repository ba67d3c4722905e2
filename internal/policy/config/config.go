// Package config reads and edits the user's config file. It checks each value
// by itself; how the layers combine is for its caller to say.
package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/policy/netrule"

	"opencode-pty-supervisor/internal/roster"
)

// A File is a whole config file.
type File struct {
	Top      Layer
	Profiles map[string]Layer
	Projects map[string]Layer // by absolute, clean path
	// Unrouted has the agents with `shell = false` in their section.
	Unrouted map[string]bool
}

// A Layer is the top level of a file, or one section. Nil means not set.
type Layer struct {
	Source string // the file and the section, for people to read

	Memory    *int64 // bytes
	History   *int64 // bytes, or 0 for off
	Pids      *int64
	CPUs      *float64
	Grace     *time.Duration
	Git       *string // "commit" or "read-only"
	FileTools *string // "checked" or "unchecked"
	Remotes   *gitremote.Level
	Nested    *bool
	Clipboard *bool // sessions may write the person's clipboard
	Proxy     *netrule.Proxy

	RO, RW          []string // absolute and clean
	Hide, Unprotect []string // clean doublestar patterns with only literal braces, absolute or relative to the project
	Env             []string // NAME or NAME=VALUE

	Allow              []netrule.Rule
	Hosts              []netrule.Mapping
	Publish, HostPorts []uint16
}

// Parse reads the contents of a config file. The path serves only for Source
// and for errors, which read "FILE:LINE: KEY: problem".
func Parse(path string, data []byte, home string) (*File, error) {
	settings, err := scan(path, data)
	if err != nil {
		return nil, err
	}
	return build(path, settings, home)
}

func build(path string, settings []setting, home string) (*File, error) {
	b := builder{
		File:      &File{Top: Layer{Source: path}, Profiles: map[string]Layer{}, Projects: map[string]Layer{}},
		home:      homeDir(home),
		spellings: map[string]string{},
	}
	for _, s := range settings {
		if err := b.apply(s); err != nil {
			line := s.line
			if bad, ok := errors.AsType[itemError](err); ok {
				line = s.items[bad.index].line
			}
			return nil, fmt.Errorf("%s:%d: %s: %w", path, line, keyString(s.key), err)
		}
	}
	return b.File, nil
}

type builder struct {
	*File
	home      homeDir
	spellings map[string]string // how each project's path was written
}

func (b builder) apply(s setting) error {
	switch s.key[0] {
	case "profile":
		return b.section(b.Profiles, s, "[profile.NAME]", func(name string) (string, error) { return name, checkProfileName(name) })
	case "project":
		return b.section(b.Projects, s, `[project."~/code/app"]`, b.projectPath)
	}
	sections := []string{"profile", "project"}
	for _, agent := range roster.All {
		if agent.Plugin && agent.Name == s.key[0] {
			return b.agent(s)
		} else if agent.Plugin {
			sections = append(sections, agent.Name)
		}
	}
	return b.set(&b.Top, s.key, s.value, sections...)
}

func (b builder) section(layers map[string]Layer, s setting, example string, identify func(string) (string, error)) error {
	if len(s.key) <= 2 && !isTable(s.value) {
		return fmt.Errorf("expected a section such as %s, not %s", example, describe(s.value))
	}
	if len(s.key) == 1 {
		return nil
	}
	name, err := identify(s.key[1])
	if err != nil {
		return err
	}
	layer := layers[name]
	layer.Source = source(b.Top.Source, s.key[0], name)
	if len(s.key) > 2 {
		err = b.set(&layer, s.key[2:], s.value)
	}
	layers[name] = layer
	return err
}

func source(path string, section ...string) string {
	return path + " [" + keyString(section) + "]"
}

func (b builder) projectPath(written string) (string, error) {
	path, err := b.home.absolute(written)
	if err != nil {
		return "", err
	}
	if earlier, ok := b.spellings[path]; ok && earlier != written {
		return "", fmt.Errorf("this is the same directory as %q; merge the two sections", earlier)
	}
	b.spellings[path] = written
	return path, nil
}

func (b builder) agent(s setting) error {
	switch {
	case len(s.key) == 1 && isTable(s.value):
		return nil
	case len(s.key) == 1:
		return fmt.Errorf("expected the section [%s], not %s", s.key[0], describe(s.value))
	case s.key[1] != "shell":
		return unknownKey(s.key[1], []string{"shell"})
	}
	var shell *bool
	err := one(&shell, boolean)(valueAt(s.key[2:], s.value))
	if err == nil && !*shell {
		if b.Unrouted == nil {
			b.Unrouted = map[string]bool{}
		}
		b.Unrouted[s.key[0]] = true
	}
	return err
}

func (b builder) set(layer *Layer, key []string, value any, sections ...string) error {
	setters := layer.setters(b.home)
	if set, ok := setters[key[0]]; ok {
		return set(valueAt(key[1:], value))
	}
	return unknownKey(key[0], append(slices.Sorted(maps.Keys(setters)), sections...))
}

// valueAt returns the value of a key that has rest after it, as memory has in
// memory.max = 1: such a key holds a table.
func valueAt(rest []string, value any) any {
	if len(rest) > 0 {
		return map[string]any{}
	}
	return value
}
