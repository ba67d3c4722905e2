package policy

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
)

// Hook managers keep the unstaged changes of every project as patches, and their logs, in
// their caches, so only parts of those are shown. The parts stay at the host's paths,
// which the hooks' environments have recorded.

func (b *builder) sharePreCommitCache() {
	dir := b.probe.follow(b.toolCache("PRE_COMMIT_HOME", "pre-commit")).real // as pre-commit records it
	if !b.probe.lstat(dir + "/db.db").isFile() {
		return
	}
	parts, shared := b.shareParts("pre-commit", b.toolCache("PRE_COMMIT_HOME", "pre-commit"), dir, "repo*")
	if shared {
		// A mount point stays behind as an empty file, on which pre-commit would fail once
		// the host has no cache. So the database goes where only this variable leads.
		parts.Part, parts.Path = "db.db", b.own("pre-commit/db.db")
		b.Caches = append(b.Caches, parts)
		b.setenv("PRE_COMMIT_HOME", b.own("pre-commit"))
	} else if b.writable(dir) {
		b.setenv("PRE_COMMIT_HOME", dir)
	}
}

func (b *builder) sharePrekCache() {
	dir := b.toolCache("PREK_HOME", "prek")
	if readme, _ := b.probe.read(dir + "/README"); !bytes.Contains(readme, []byte("maintained by the prek project")) {
		return
	}
	// Each clone is mounted by itself, so that prek can rename a new one into repos.
	before := len(b.Caches)
	if _, shared := b.shareParts("prek", dir, dir, "repos/*", "hooks/*", "tools/*"); !shared && b.writable(dir) {
		b.setenv("PREK_HOME", dir)
	}
	if usual := b.host.Home + "/.cache/prek"; dir != usual && !b.showsAt(usual) {
		for _, cache := range b.Caches[before:] {
			cache.Path = usual + "/" + cache.Part
			b.Caches = append(b.Caches, cache)
		}
	}
}

// toolCache returns the directory that a tool's own variable names, or else its default.
func (b *builder) toolCache(variable, name string) string {
	if dir := b.getenv(variable); filepath.IsAbs(dir) {
		return b.inRealHome(dir)
	}
	return b.inRealHome(b.hostDir("XDG_CACHE_HOME", ".cache") + "/" + name)
}

// shareParts shows the directories in a cache that match the patterns, beneath path. When
// the host has other parts the overlay is a new one, since a project's copy of the tool's
// index would not know them.
func (b *builder) shareParts(name, source, path string, patterns ...string) (whole Cache, shared bool) {
	whole.Source = b.probe.follow(source).real
	if !b.isSharable(source) || b.showsAt(path) || b.touchesCredentials(whole.Source) {
		return whole, false
	}
	var parts []string
	for _, pattern := range patterns {
		dir := filepath.Dir(pattern)
		for _, entry := range b.probe.list(filepath.Join(whole.Source, dir)) {
			if matches, _ := filepath.Match(filepath.Base(pattern), entry.Name()); matches && entry.IsDir() {
				parts = append(parts, filepath.Join(dir, entry.Name()))
			}
		}
	}
	if len(parts) == 0 {
		return whole, false
	}
	whole.Name = name + "-" + digest(strings.Join(slices.Concat(parts, []string{whole.Source}), "\x00"))
	for _, part := range parts {
		b.Caches = append(b.Caches, Cache{Name: whole.Name, Source: whole.Source, Part: part, Path: path + "/" + part})
	}
	b.note("cache", b.Display(whole.Source), "the host's hooks, with this project's changes kept apart")
	return whole, true
}
