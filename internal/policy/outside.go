package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// This file is about what opty runs outside the sandbox for a project. The host needs its ExposureMark.

// TrustedPath returns a PATH value without its relative entries, and without those that
// sessions could have written. It can be empty, which programs take for the working directory.
func (h Host) TrustedPath(path, project string) string {
	dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return !h.Trusts(dir, project) })
	return strings.Join(dirs, ":")
}

// Trusts reports whether a path is absolute, and no session could decide what is there: neither
// it nor a directory or symlink on the way is in the project, or where sessions could ever write.
// A program in a trusted directory needs this check too, since it may be a symlink.
func (h Host) Trusts(path, project string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	b := newBuilder(&Policy{host: h}, Request{})
	r := b.probe.follow(path)
	for s := (&step{r.real, r.last}); s != nil; s = s.before {
		if project != "" && within(s.path, project) || within(s.path, h.StateDir) || isKernelDir(s.path) || b.wasExposed(s.path) {
			return false
		}
	}
	return true
}

// UserGitConfig returns the settings that the user's git has in the project with an environment, less
// the project's own. It leaves out the files that sessions could have written, and names them.
func (p *Policy) UserGitConfig(environ []string) (entries []gitconfig.Entry, ignored []string) {
	b := p.viewNow()
	b.request.Environ = environ
	gitDir := b.gitDirOf(b.Project)
	v := gitView{}
	if gitDir != "" {
		v.local = localGitConfigs(gitDir)
	}
	trusts := func(file string) bool {
		trusted := p.Trusts(file)
		if !trusted && b.probe.follow(file).node.isFile() && !slices.Contains(ignored, file) {
			ignored = append(ignored, file)
		}
		return trusted
	}
	loader := b.gitLoader(b.Project, gitDir)
	loader.MayInclude = func(s gitconfig.Setting) bool { return s.Active && !v.isLocal(s) && trusts(s.Include) }
	files := slices.DeleteFunc(slices.Concat(b.systemGitConfigs(), b.globalGitConfigs()), func(file string) bool { return !trusts(file) })
	// The project's files are read only because a hasconfig condition looks at their remotes.
	for _, s := range loader.Load(append(files, v.local...)...).Settings {
		if s.Active && !v.isLocal(s) && !s.IsInclude() {
			entries = append(entries, s.Entry)
		}
	}
	return entries, ignored
}

// Trusts is Host.Trusts for the policy's project.
func (p *Policy) Trusts(path string) bool { return p.host.Trusts(path, p.Project) }

// TrustedPath is Host.TrustedPath for the policy's project.
func (p *Policy) TrustedPath(path string) string { return p.host.TrustedPath(path, p.Project) }

// Home returns the user's home on the host.
func (p *Policy) Home() string { return p.host.Home }

// SeemsSecret reports whether a text seems to hold a credential.
func SeemsSecret(text string) bool { return credential.MatchString(text) }
