package policy

import (
	"fmt"
	"slices"

	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/policy/gitremote"
)

// Every session has RemotesDir, read-only, so that a grant can reach those that already run. It is
// empty until there is one. Git includes OwnRoutes if the session began with a grant, and otherwise
// SharedRoutes, which exists only while `opty allow` has given one.
const (
	RemotesDir   = "/.opty-git"
	OwnRoutes    = "granted"
	SharedRoutes = "allowed"
)

// Remotes is what a flag or the config says about the project's remotes.
type Remotes struct {
	Level  gitremote.Level
	Source string
}

// ByFlag reports whether the level is the session's own, whatever the project is granted.
func (r Remotes) ByFlag() bool { return r.Source == byFlag }

// transportKeys in a config that sessions see, such as the repository's, would win over the routes.
// The routes then come from the environment too, as they do for every session that begins with a grant.
var transportKeys = []string{"core.sshcommand", "ssh.variant", "http.*.proxy", "http.*.sslcainfo", "http.*.sslcapath"}

func (b *builder) readRemotes(layers []config.Layer) {
	r := &b.Remotes
	r.Level, r.Source = last(layers, gitremote.None, func(l config.Layer) *gitremote.Level { return l.Remotes })
	b.note("remotes", r.Level.String(), r.Source)
}

// includeRoutes returns what the sessions' global config needs for the remotes.
func (b *builder) includeRoutes(v gitView) []gitconfig.Entry {
	include := gitconfig.Entry{Key: "include.path", Value: RemotesDir + "/" + SharedRoutes}
	competes := func(s gitconfig.Setting) bool {
		return s.In(transportKeys) && s.Root != "" && s.Root != systemGitConfig && b.visibleInside(s.File)
	}
	switch {
	case b.Remotes.Level != gitremote.None:
		include.Value = RemotesDir + "/" + OwnRoutes
	case b.Remotes.ByFlag():
		return nil
	case !slices.ContainsFunc(v.Settings, competes):
		return []gitconfig.Entry{include}
	}
	b.env.gitOverrides = append(b.env.gitOverrides, include)
	return []gitconfig.Entry{include}
}

// CheckRemotes returns an error if sessions can write a config of the host's git.
func (p *Policy) CheckRemotes() error {
	if len(p.unprotected) == 0 {
		return nil
	}
	b := p.viewNow()
	files := b.userGitConfigs()
	for _, tree := range b.ownWorkTrees() {
		local := localGitConfigs(b.workTrees[tree])
		files = slices.Concat(files, local, b.gitLoader(tree, b.workTrees[tree]).Load(append(b.userGitConfigs(), local...)...).Includes)
	}
	for _, file := range append(files, p.Project+"/.git/config") {
		if target := b.probe.follow(file).real; p.writable(target) && (p.IsUnprotected(file) || p.IsUnprotected(target)) {
			return fmt.Errorf("the remotes cannot be granted while sessions can write the host's %s; take it out of unprotect in %s", p.Display(target), p.host.ConfigFile)
		}
	}
	return nil
}

// OpenGitConfigs returns the places in the writable trees at which sessions can put a git config
// of their own on the host. Their exposure must be recorded like a tree's.
func (p *Policy) OpenGitConfigs() (paths []string) {
	for _, tree := range p.trees {
		gitDir := p.workTrees[tree.Path]
		switch {
		case !p.writable(tree.Path):
		case gitDir == "" && tree.Path != p.GitDir:
			paths = append(paths, tree.Path+"/.git/config")
		case gitDir != "" && len(p.unprotected) > 0 && p.IsUnprotected(commonDir(gitDir)+"/config"):
			paths = append(paths, commonDir(gitDir)+"/config")
		}
	}
	return paths
}

// viewNow returns a view in which git's config can be read again.
func (p *Policy) viewNow() *builder {
	b := p.view()
	b.hidden = nil                                                  // matching those can take long, and nothing that is read here is shown
	b.entries, b.Warnings, b.Once, b.env.added = nil, nil, nil, nil // the policy's own are shared
	if b.GitDir != "" && !b.Knows(b.Project) {                      // a project that is read-only has nothing protected
		b.workTrees = map[string]string{b.Project: b.gitDirOf(b.Project)}
	}
	return b
}

// ownWorkTrees leaves out those of the trees that were added to the project.
func (b *builder) ownWorkTrees() (trees []string) {
	for tree, gitDir := range b.workTrees {
		if within(tree, b.Project) && (within(gitDir, b.Project) || b.GitDir != "" && within(gitDir, b.GitDir)) {
			trees = append(trees, tree)
		}
	}
	slices.Sort(trees)
	return trees
}

// RemotesCommand returns the command that grants a level to sessions with this policy.
func (p *Policy) RemotesCommand(level gitremote.Level) string {
	if p.IsPrivate() {
		return "opty run --private --remotes " + level.String() + " ..."
	}
	return p.PinCommand(level)
}

// PinCommand returns the command that pins the project's URLs anew.
func (p *Policy) PinCommand(level gitremote.Level) string {
	return p.allowCommand("--remotes", level.String())
}

// IsPrivate reports whether the session has a workspace of its own, which `opty allow` does not reach.
func (p *Policy) IsPrivate() bool { return p.request.Flags.Private }
