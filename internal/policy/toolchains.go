package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// A toolchain is something installed in the user's home. Paths are relative to
// the home. PATH selects from this table, and cannot add to it.
type toolchain struct {
	name string
	// selectors are where a PATH entry must lie for the toolchain to be shown.
	selectors []string
	// paths are shown read-only.
	paths []string
	// secrets are patterns within paths that stay hidden.
	secrets []string
}

var toolchains = []toolchain{
	{
		name: "nvm", selectors: []string{".nvm", ".config/nvm"},
		paths:   []string{".nvm/versions", ".nvm/alias", ".nvm/nvm.sh", ".nvm/nvm-exec", ".config/nvm/versions"},
		secrets: []string{".nvm/versions/node/*/etc/npmrc", ".config/nvm/versions/node/*/etc/npmrc"},
	},
	{
		name: "fnm", selectors: []string{".fnm", ".local/share/fnm"},
		paths:   []string{".fnm", ".local/share/fnm"},
		secrets: []string{".fnm/node-versions/*/installation/etc/npmrc", ".local/share/fnm/node-versions/*/installation/etc/npmrc"},
	},
	{
		name: "volta", selectors: []string{".volta"},
		paths:   []string{".volta/bin", ".volta/tools", ".volta/layout.v3", ".volta/layout.v4"},
		secrets: []string{".volta/tools/image/node/*/etc/npmrc"},
	},
	{name: "bun", selectors: []string{".bun"}, paths: []string{".bun/bin", ".bun/install/global"}},
	{name: "pyenv", selectors: []string{".pyenv"}, paths: []string{".pyenv"}, secrets: []string{".pyenv/versions/*/pip.conf"}},
	{name: "uv", selectors: []string{".local/bin", ".local/share/uv"}, paths: []string{".local/share/uv/python", ".local/share/uv/tools"}},
	{name: "rustup", selectors: []string{".cargo/bin", ".rustup"}, paths: []string{".cargo/bin", ".cargo/env", ".rustup/toolchains", ".rustup/settings.toml"}},
	{name: "go", selectors: []string{"go/bin", "sdk", ".go", ".local/go"}, paths: []string{"go/bin", "sdk/go*", ".go", ".local/go"}},
	{
		name: "sdkman", selectors: []string{".sdkman"},
		paths:   []string{".sdkman/candidates"},
		secrets: []string{".sdkman/candidates/maven/*/conf/settings-security.xml"},
	},
	{name: "mise", selectors: []string{".local/share/mise"}, paths: []string{".local/share/mise", ".local/bin/mise", ".tool-versions"}},
	{name: "asdf", selectors: []string{".asdf"}, paths: []string{".asdf", ".tool-versions"}},
	{name: "nix", selectors: []string{".nix-profile", ".local/state/nix/profile"}, paths: []string{".nix-profile", ".local/state/nix/profile"}},
	{name: "~/.local/bin", selectors: []string{".local/bin"}, paths: []string{".local/bin", ".local/share/pipx/venvs", ".local/pipx/venvs", ".local/lib/python*"}},
}

// mountToolchains shows those that PATH selects, and keeps the entries of PATH
// that sessions can use.
func (b *builder) mountToolchains() {
	entries := filepath.SplitList(lookupEnv(b.request.Environ, "PATH"))
	home := b.host.Home + "/"
	for i, entry := range entries {
		if b.host.homeLink != "" && within(entry, b.host.homeLink) {
			entries[i] = b.host.Home + entry[len(b.host.homeLink):]
		}
	}
	for _, t := range toolchains {
		if !slices.ContainsFunc(t.selectors, func(selector string) bool {
			return slices.ContainsFunc(entries, func(entry string) bool { return within(filepath.Clean(entry), home+selector) })
		}) {
			continue
		}
		for _, pattern := range t.paths {
			for _, path := range b.globHome(pattern) {
				b.showInHome(path, "toolchain", t.name+" is on PATH")
			}
		}
		for _, pattern := range t.secrets {
			for _, path := range b.globHome(pattern) {
				b.hidden = append(b.hidden, sourced{escapeGlob(path), "it may hold credentials of " + t.name})
			}
		}
	}
	for _, entry := range entries {
		if filepath.IsAbs(entry) && b.showsAt(filepath.Clean(entry)) && !slices.Contains(b.env.usablePath, entry) {
			b.env.usablePath = append(b.env.usablePath, entry)
		}
	}
}

func (b *builder) globHome(pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{b.host.Home + "/" + pattern}
	}
	return b.probe.glob(escapeGlob(b.host.Home) + "/" + pattern)
}
