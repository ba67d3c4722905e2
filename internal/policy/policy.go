// Package policy decides what a session gets, from the built-in tables, the
// user's config and a request's flags. It only looks at files: it changes none
// and runs nothing, and no file in a project can widen the result.
package policy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/sandbox"
)

// A Policy is what one kind of request gets. It is shared, and never changes.
type Policy struct {
	Project   string
	ProjectID sandbox.FileID
	Profile   string
	// GitDir is the common git directory of the project, if it has one.
	GitDir string

	Memory, Pids Limit[int64]
	CPUs         Limit[float64]
	Grace        time.Duration
	Clipboard    bool
	// History is the space for the project's history in bytes, or 0 if the session has none.
	History int64
	// Network lasts as long as the session. Routes are the config's, and hold for the
	// whole workspace until a later policy has others.
	Network netrule.Grant
	Routes  netrule.Routes
	// Unrouted has the agents whose plugin leaves their own shell tool outside.
	Unrouted map[string]bool
	// FileToolsUnchecked says that the policy does not apply to an agent's file tools.
	FileToolsUnchecked bool
	Remotes            Remotes

	// Caches are the host's caches that the workspace should lay its own over.
	Caches []Cache
	// Registries are allow rules for the package registries that the user's settings name.
	Registries []string
	// Warnings are for whoever starts a session.
	Warnings []string
	// Once are sentences that the project's user needs to read only one time.
	Once []string

	// Protected is sorted by path.
	Protected []Protected
	// Ignore is the file of patterns that git inside ignores in every repository. Its Path
	// is empty if that is a file which sessions can write.
	Ignore struct{ Path, Content string }

	request  Request
	resolver *Resolver
	entries  []api.PolicyEntry
	host     Host
	system   *system
	probe    *probe
	mounts   []sandbox.Mount
	// trees are those of the mounts that the user chose: the project, ro and rw.
	trees  []sandbox.Mount
	guards []sandbox.Guard
	// sealedDirs are read-only directories of the private home and /tmp.
	sealedDirs  []string
	nested      bool
	gitReadOnly bool
	// intercept says that a held path is one that git or an installer may remove.
	intercept   bool
	unprotected []string
	hidden      []sourced
	env         environment
	// toolchains are the rows of the table that are selected.
	toolchains []*toolchain
	// realStores are where the credential stores lead, once that has been asked.
	realStores []string

	// workTrees has the git directory of each work tree, and linked that of each worktree
	// which sessions may remove, also under its own path.
	workTrees, linked map[string]string
	// named has the paths that a config of git's names, with that config.
	named map[string]string
	// settingsDirs are the directories in which agents' settings are protected.
	settingsDirs map[string]bool
	// gitConfigs are the user's own.
	gitConfigs []string
}

// A Limit is zero if there is none.
type Limit[T int64 | float64] struct {
	Value T
	// Asked tells a limit that the user set from a default.
	Asked bool
}

// A Cache is a directory of the host's that sessions read but never change.
type Cache struct {
	Name string
	// Source is its real path, and Path where sessions find it.
	Source, Path string
	// Part, if set, is the one path within Source that sessions find at Path. The parts
	// of a cache have the same Name.
	Part string
}

// Storage is the host directories that a workspace gives its sessions.
type Storage struct {
	Home, Tmp, VarTmp string
	// Remotes, if set, is what sessions find at RemotesDir.
	Remotes string
	// Caches maps a cache's name to its overlay, for those that have one.
	Caches map[string]string
	// Guards are the policy's own, with a source for each hold. Mounts are what those need.
	Guards []sandbox.Guard
	Mounts []sandbox.Mount
}

// Plan returns the sandbox for this policy in a workspace.
func (p *Policy) Plan(storage Storage) sandbox.Plan {
	mounts := slices.Concat(p.system.mounts, []sandbox.Mount{
		{Kind: sandbox.MountWritable, Path: "/tmp", Source: storage.Tmp},
		{Kind: sandbox.MountWritable, Path: "/var/tmp", Source: storage.VarTmp},
		{Kind: sandbox.MountWritable, Path: p.host.Home, Source: storage.Home},
	})
	if storage.Remotes != "" {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.MountReadOnly, Path: RemotesDir, Source: storage.Remotes})
	}
	for _, dir := range p.sealedDirs {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.MountSealed, Path: dir})
	}
	mounts = append(mounts, p.mounts...)
	for _, cache := range p.Caches {
		if overlay := storage.Caches[cache.Name]; overlay != "" {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.MountWritable, Path: cache.Path, Source: filepath.Join(overlay, cache.Part)})
		}
	}
	mounts = append(mounts, storage.Mounts...)
	if storage.Guards == nil {
		storage.Guards = p.guards
	}
	// Outer paths first; at one path, the later mount ends up on top.
	slices.SortStableFunc(mounts, func(a, b sandbox.Mount) int {
		return cmp.Compare(strings.Count(a.Path, "/"), strings.Count(b.Path, "/"))
	})
	return sandbox.Plan{Mounts: mounts, Guards: slices.Concat(storage.Guards, p.system.guards), Nested: p.nested, SharedPIDs: true, Intercept: p.intercept}
}

// WritableTrees returns the host's paths that sessions can change.
func (p *Policy) WritableTrees() (trees []string) {
	for _, m := range p.mounts {
		if m.Kind == sandbox.MountWritable {
			trees = append(trees, m.Source)
		}
	}
	return trees
}

// Describe says what a session with that environment gets, and why. It names
// variables and never shows their values.
func (p *Policy) Describe(env []string) []api.PolicyEntry {
	var system, names []string
	for _, m := range p.system.mounts {
		if m.Kind == sandbox.MountReadOnly && !isKernelDir(m.Path) {
			system = append(system, m.Path)
		}
	}
	for _, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	return append(slices.Clone(p.entries),
		api.PolicyEntry{Topic: "system", Value: strings.Join(system, " "), Reason: "read-only, less credentials"},
		api.PolicyEntry{Topic: "env", Value: strings.Join(names, " "), Reason: "all that the command gets; add more with -e"},
	)
}

// CheckVisible returns an error, with the fix, unless sessions see the host's dir.
func (p *Policy) CheckVisible(dir string) error {
	_, mounted := p.hostMountAt(dir)
	hidden := slices.ContainsFunc(p.guards, func(g sandbox.Guard) bool { return hides(g) && within(dir, g.Path) })
	if !hidden && (mounted || p.system.shows(dir) && !within(dir, p.host.Home)) {
		return nil
	}
	return fmt.Errorf("the directory %q is outside the project %q, and not visible in its sandbox. To allow it, add ro = [%[1]q] (or rw) to %[3]s",
		dir, p.Project, p.host.ConfigFile)
}

// hostMountAt returns the innermost of the policy's own trees that holds path.
func (p *Policy) hostMountAt(path string) (found sandbox.Mount, ok bool) {
	for _, m := range p.mounts {
		if m.Kind != sandbox.MountSymlink && m.Source == m.Path && within(path, m.Path) && len(m.Path) >= len(found.Path) {
			found, ok = m, true
		}
	}
	return found, ok
}

// writable reports whether sessions could change the host's path, guards aside.
func (p *Policy) writable(path string) bool {
	m, ok := p.hostMountAt(path)
	return ok && m.Kind == sandbox.MountWritable
}

// Display shortens a path for people.
func (p *Policy) Display(path string) string {
	switch {
	case path != p.Project && within(path, p.Project):
		return path[len(p.Project)+1:]
	case within(path, p.host.Home):
		return "~" + path[len(p.host.Home):]
	}
	return path
}

func (p *Policy) note(topic, value, reason string) {
	p.entries = append(p.entries, api.PolicyEntry{Topic: topic, Value: value, Reason: reason})
}

func (p *Policy) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *Policy) sayOnce(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Once, text) {
		p.Once = append(p.Once, text)
	}
}
