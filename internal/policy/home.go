package policy

import (
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/sandbox"
)

// sharedGitKeys are the user's settings that sessions get, by key or prefix. They
// say who commits and how files compare, and hold no credentials.
var sharedGitKeys = []string{
	"user.name", "user.email", "author.", "committer.", "init.defaultbranch", "alias.",
	"core.autocrlf", "core.eol", "core.safecrlf", "core.filemode", "core.ignorecase", "core.quotepath", "core.whitespace", "core.abbrev",
	"status.", "color.", "log.date", "pull.", "push.default", "push.autosetupremote", "fetch.prune", "rebase.", "rerere.", "branch.sort",
	"diff.algorithm", "diff.renames", "diff.ignoresubmodules", "merge.conflictstyle", "merge.ff", "submodule.recurse",
	"filter.lfs.", "protocol.file.allow", "safe.directory",
}

// signingKeys are switched off, since the keys to sign with stay outside.
var signingKeys = []string{"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"}

// mountHome furnishes the private home.
func (b *builder) mountHome() error {
	b.note("home", b.host.Home, "private to the project, and kept under "+b.host.StateDir)
	if link := b.host.homeLink; link != "" && !b.showsAt(link) {
		b.mounts = append(b.mounts, sandbox.Mount{Kind: sandbox.MountSymlink, Path: link, Source: b.host.Home})
	}
	b.showInHome(b.host.Home+"/.terminfo", "ro", "it describes your terminal")
	b.mountToolchains()
	b.mountCaches()
	b.shareGoSettings()
	b.shareNpmSettings()
	b.sharePipSettings()
	b.shareCargoSettings()
	b.sharePlaces()
	b.shareGitConfig()
	return nil
}

// showInHome shows what a path in the real home leads to, read-only, at the
// same path in the private one.
func (b *builder) showInHome(path, topic, reason string) {
	if r, ok := b.homeSource(path); ok {
		b.mounts = append(b.mounts, readOnlyAt(path, r))
		b.note(topic, b.Display(path), reason)
	}
}

// homeSource reports whether path exists, is safe to show, and is not shown yet.
func (b *builder) homeSource(path string) (route, bool) {
	r := b.probe.follow(path)
	return r, r.node.exists() && !b.showsAt(path) && b.plantedLink(r) == "" && b.tooWide(r.real) == ""
}

// putInHome makes a read-only file in the private home.
func (b *builder) putInHome(path string, content []byte) {
	if path = b.host.Home + "/" + path; len(content) > 0 && !b.showsAt(path) {
		b.mounts = append(b.mounts, sandbox.Mount{Kind: sandbox.MountFile, Path: path, Source: string(content)})
	}
}

// showsAt reports whether sessions find something of the host's at path.
func (b *builder) showsAt(path string) bool {
	if !within(path, b.host.Home) && (b.system.shows(path) || b.system.linksAt(path)) {
		return true
	}
	return slices.ContainsFunc(b.mounts, func(m sandbox.Mount) bool {
		return within(path, m.Path) && (within(m.Path, b.host.Home) || !within(path, b.host.Home))
	})
}

// shareGitConfig writes to git's weaker global file, and leaves ~/.gitconfig to
// the sessions.
func (b *builder) shareGitConfig() {
	gitDir := b.gitDirOf(b.Project)
	user := b.loadGitConfig(gitDir, b.userGitConfigs()...)
	shared := slices.DeleteFunc(slices.Clone(user.Entries), func(e gitconfig.Entry) bool {
		return !slices.ContainsFunc(sharedGitKeys, func(key string) bool {
			return e.Key == key || strings.HasSuffix(key, ".") && strings.HasPrefix(e.Key, key)
		})
	})
	content := gitconfig.Format(shared)
	if b.host.root {
		// The index records each file's owner, who is another inside. Git would
		// hash the whole tree again whenever it runs on the other side.
		content = append(content, "[core]\n\tcheckStat = minimal\n"...)
	}
	b.putInHome(".config/git/config", content)
	if len(shared) > 0 {
		b.note("git", "your name, email and preferences", "copied from your git config")
	}
	for _, file := range []struct{ name, key string }{{"ignore", "core.excludesfile"}, {"attributes", "core.attributesfile"}} {
		path := b.configHome() + "/git/" + file.name
		if set := user.Get(file.key); set != "" {
			path = b.fromDir(b.host.Home, set)
		}
		if b.plantedLink(b.probe.follow(path)) == "" {
			content, _ := b.probe.read(path)
			b.putInHome(".config/git/"+file.name, content)
		}
	}

	files := append([]string{"/etc/gitconfig"}, b.userGitConfigs()...)
	if gitDir != "" {
		files = append(files, commonDir(gitDir)+"/config", gitDir+"/config.worktree")
	}
	all := b.loadGitConfig(gitDir, files...)
	for _, key := range signingKeys {
		if all.Bool(key) {
			b.env.gitOverrides = append(b.env.gitOverrides, key)
			b.note("git", key+" = false", "signing keys stay outside")
		}
	}
}

func readOnlyAt(path string, source route) sandbox.Mount {
	return sandbox.Mount{Kind: sandbox.MountReadOnly, Path: path, Source: source.real, ID: source.node.id}
}
