package policy

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/policy/netrule"
)

const (
	defaultPids  = 4096
	defaultGrace = time.Second
	byDefault    = "default"
	byFlag       = "flag"
)

var builtinProfiles = map[string]config.Layer{
	"browser": {Source: "built-in profile browser", Nested: new(true)},
}

// settings are the merged layers, as far as later steps still need them.
type settings struct {
	ro, rw []sourced
	// secrets are paths that the tables hide. The user's patterns are the policy's hidden.
	secrets []sourced
}

type sourced struct{ value, source string }

// readSettings merges the config's top level, the profile, the project's
// section and the flags: lists add, and other values replace.
func (b *builder) readSettings() error {
	file, err := b.readConfig()
	if err != nil {
		return err
	}
	layers, err := b.layers(file)
	if err != nil {
		return err
	}
	b.Unrouted = file.Unrouted

	var source string
	b.Memory.Value, source = last(layers, b.host.ram/2&^(1<<20-1), func(l config.Layer) *int64 { return l.Memory })
	b.Memory.Asked = source != byDefault
	b.note("memory", config.FormatSize(b.Memory.Value), source)
	b.Pids.Value, source = last(layers, defaultPids, func(l config.Layer) *int64 { return l.Pids })
	b.Pids.Asked = source != byDefault
	b.note("pids", strconv.FormatInt(b.Pids.Value, 10), source)
	if b.CPUs.Value, source = last(layers, 0, func(l config.Layer) *float64 { return l.CPUs }); source != byDefault {
		b.CPUs.Asked = true
		b.note("cpus", fmt.Sprint(b.CPUs.Value), source)
	}
	b.Grace, source = last(layers, defaultGrace, func(l config.Layer) *time.Duration { return l.Grace })
	b.note("grace", b.Grace.String(), source)
	b.nested, source = last(layers, false, func(l config.Layer) *bool { return l.Nested })
	b.note("nested", strconv.FormatBool(b.nested), source)
	b.Clipboard, source = last(layers, false, func(l config.Layer) *bool { return l.Clipboard })
	b.note("clipboard", strconv.FormatBool(b.Clipboard), source)
	if b.History, source = last(layers, DefaultHistory, func(l config.Layer) *int64 { return l.History }); b.History == 0 {
		b.note("history", "off", source)
	} else {
		b.note("history", config.FormatSize(b.History), source)
	}
	git, source := last(layers, "commit", func(l config.Layer) *string { return l.Git })
	b.gitReadOnly = git == "read-only"
	b.note("git", git, source)
	fileTools, source := last(layers, "checked", func(l config.Layer) *string { return l.FileTools })
	if b.FileToolsUnchecked = fileTools == "unchecked"; source != byDefault {
		b.note("file_tools", fileTools, source)
	}
	b.readRemotes(layers)

	for _, layer := range layers {
		b.addLists(layer)
	}
	if len(b.Network.Allow) == 0 {
		b.note("allow", "nothing but the workspace's own loopback", byDefault)
	}
	return nil
}

func last[T any](layers []config.Layer, value T, field func(config.Layer) *T) (T, string) {
	for _, layer := range slices.Backward(layers) {
		if set := field(layer); set != nil {
			return *set, layer.Source
		}
	}
	return value, byDefault
}

func (b *builder) addLists(l config.Layer) {
	add := func(list *[]sourced, values []string) {
		for _, value := range values {
			*list = append(*list, sourced{value, l.Source})
		}
	}
	add(&b.ro, l.RO)
	add(&b.rw, l.RW)
	add(&b.hidden, l.Hide)
	b.unprotected = append(b.unprotected, noted(b, "unprotect", l.Unprotect, l.Source)...)
	b.env.extra = append(b.env.extra, l.Env...)
	for _, variable := range l.Env {
		name, _, _ := strings.Cut(variable, "=")
		b.note("env", name, l.Source)
	}

	n := &b.Network
	n.Allow = append(n.Allow, noted(b, "allow", l.Allow, l.Source)...)
	hosts := &b.Routes.Hosts
	if l.Source == byFlag {
		hosts = &n.Hosts
	}
	*hosts = append(*hosts, noted(b, "add-host", l.Hosts, l.Source)...)
	n.Publish = append(n.Publish, noted(b, "publish", l.Publish, l.Source)...)
	n.HostPorts = append(n.HostPorts, noted(b, "host-port", l.HostPorts, l.Source)...)
	if l.Proxy != nil {
		b.Routes.Proxy = l.Proxy
		b.note("proxy", l.Proxy.String(), l.Source)
	}
}

func noted[T any](b *builder, topic string, values []T, source string) []T {
	for _, value := range values {
		b.note(topic, fmt.Sprint(value), source)
	}
	return values
}

func (b *builder) layers(file *config.File) ([]config.Layer, error) {
	layers := []config.Layer{file.Top}
	if b.Profile = b.request.Flags.Profile; b.Profile != "" {
		builtin, isBuiltin := builtinProfiles[b.Profile]
		own, isOwn := file.Profiles[b.Profile]
		if !isBuiltin && !isOwn {
			names := slices.AppendSeq(slices.Collect(maps.Keys(builtinProfiles)), maps.Keys(file.Profiles))
			slices.Sort(names)
			return nil, fmt.Errorf("there is no profile %q; use one of %s, or add it to %s",
				b.Profile, strings.Join(slices.Compact(names), ", "), b.host.ConfigFile)
		}
		layers = append(layers, builtin, own)
		b.note("profile", b.Profile, byFlag)
	}
	dirs := slices.Sorted(maps.Keys(file.Projects))
	for _, dir := range dirs {
		if section := file.Projects[dir]; isGitReadOnly(section) && b.usesGitDirOf(b.probe.follow(dir).real) {
			layers = append(layers, config.Layer{Source: section.Source, Git: section.Git})
		}
	}
	for _, dir := range dirs {
		// A symlink inside the project must not draw another project's section.
		r := b.probe.follow(dir)
		if r.real == b.Project && !r.passes(b.Project) {
			layers = append(layers, file.Projects[dir])
		} else if within(b.Project, r.real) {
			layers = append(layers, restrictions(file.Projects[dir], r.real))
		}
	}
	flags, err := flagLayer(b.request.Flags)
	return append(layers, flags), err
}

// restrictions are what a project inherits from the section of one around it,
// whose sessions could otherwise shed them by making it a project.
func restrictions(section config.Layer, dir string) config.Layer {
	inherited := config.Layer{Source: section.Source}
	for _, pattern := range section.Hide {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(escapeGlob(dir), pattern)
		}
		inherited.Hide = append(inherited.Hide, pattern)
	}
	if isGitReadOnly(section) {
		inherited.Git = section.Git
	}
	if section.FileTools != nil && *section.FileTools == "checked" {
		inherited.FileTools = section.FileTools
	}
	return inherited
}

func isGitReadOnly(l config.Layer) bool { return l.Git != nil && *l.Git == "read-only" }

// usesGitDirOf reports whether the project, or a work tree around it, keeps its git directory
// in dir or in dir's git directory. Linked worktrees and submodules do.
func (b *builder) usesGitDirOf(dir string) bool {
	theirs := b.gitDirOf(dir)
	for tree := b.Project; b.tooWide(tree) == ""; tree = parentOf(tree) {
		if ours := b.gitDirOf(tree); ours != "" && (within(ours, dir) || theirs != "" && within(ours, theirs)) {
			return true
		}
	}
	return false
}

func flagLayer(f api.Flags) (l config.Layer, err error) {
	l = config.Layer{Source: byFlag, Pids: f.Pids, CPUs: f.CPUs}
	check := func(flag string, failure error) {
		if err == nil && failure != nil {
			err = fmt.Errorf("--%s: %w", flag, failure)
		}
	}
	if f.Memory != "" {
		size, failure := config.ParseSize(f.Memory)
		check("memory", failure)
		l.Memory = &size
	}
	if f.Remotes != "" {
		level, failure := gitremote.ParseLevel(f.Remotes)
		check("remotes", failure)
		l.Remotes = &level
	}
	if f.NoHistory {
		l.History = new(int64(0))
	}
	if f.Pids != nil {
		check("pids", config.CheckPids(*f.Pids))
	}
	if f.CPUs != nil {
		check("cpus", config.CheckCPUs(*f.CPUs))
	}
	check("ro", ParseEach(&l.RO, f.RO, absolute))
	check("rw", ParseEach(&l.RW, f.RW, absolute))
	check("allow", ParseEach(&l.Allow, f.Allow, netrule.ParseRule))
	check("add-host", ParseEach(&l.Hosts, f.AddHosts, netrule.ParseMapping))
	check("publish", ParseEach(&l.Publish, f.Publish, netrule.ParsePort))
	check("host-port", ParseEach(&l.HostPorts, f.HostPorts, netrule.ParsePort))
	return l, err
}

// ParseEach appends the parsed texts to a list, and stops at the first error.
func ParseEach[T any](list *[]T, texts []string, parse func(string) (T, error)) error {
	for _, text := range texts {
		value, err := parse(text)
		if err != nil {
			return err
		}
		*list = append(*list, value)
	}
	return nil
}

func absolute(path string) (string, error) {
	if !filepath.IsAbs(path) || strings.Contains(path, "\x00") {
		return "", fmt.Errorf("%q is not an absolute path", path)
	}
	return filepath.Clean(path), nil
}
