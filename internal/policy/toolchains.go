package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// ownPrefix, in the private home, takes what sessions install for their user,
// since the places where that would go are read-only.
const ownPrefix = ".opty"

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
	// shims are rewritten after every install, which fails if they cannot be.
	// They are treated as a cache.
	shims string
	// installs are NAME=DIR variables that send installs beneath ownPrefix.
	installs []string
	// prepare does what the other fields cannot say.
	prepare func(*builder)
}

var toolchains = []toolchain{
	{
		name: "nvm", selectors: []string{".nvm"},
		paths:   []string{".nvm/versions", ".nvm/alias", ".nvm/nvm.sh", ".nvm/nvm-exec"},
		secrets: []string{".nvm/versions/node/*/etc/npmrc"},
	},
	{
		name: "nvm", selectors: []string{".config/nvm"},
		paths:   []string{".config/nvm/versions", ".config/nvm/alias", ".config/nvm/nvm.sh", ".config/nvm/nvm-exec"},
		secrets: []string{".config/nvm/versions/node/*/etc/npmrc"},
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
	{name: "npm's prefix", selectors: []string{".npm-global"}, paths: []string{".npm-global/bin", ".npm-global/lib"}},
	{
		name: "bun", selectors: []string{".bun"},
		paths:    []string{".bun/bin", ".bun/install/global"},
		secrets:  []string{".bun/install/global/.npmrc", ".bun/install/global/bunfig.toml"},
		installs: []string{"BUN_INSTALL_BIN=bin", "BUN_INSTALL_GLOBAL_DIR=bun"},
	},
	{name: "deno", selectors: []string{".deno/bin"}, paths: []string{".deno/bin"}, installs: []string{"DENO_INSTALL_ROOT="}},
	{
		name: "pyenv", selectors: []string{".pyenv"},
		paths:   []string{".pyenv"},
		secrets: []string{".pyenv/versions/*/pip.conf", ".pyenv/versions/*/envs/*/pip.conf"},
		shims:   ".pyenv/shims", installs: []string{"PYTHONUSERBASE="},
	},
	{
		name: "uv", selectors: []string{".local/bin", ".local/share/uv"},
		paths:   []string{".local/share/uv/python", ".local/share/uv/tools"},
		secrets: []string{".local/share/uv/tools/*/uv-receipt.toml"}, // it records the index's URL
	},
	{
		name: "rustup", selectors: []string{".cargo/bin", ".rustup"},
		paths:    []string{".cargo/bin", ".cargo/env", ".rustup/toolchains", ".rustup/settings.toml"},
		installs: []string{"CARGO_INSTALL_ROOT="},
	},
	{name: "go", selectors: []string{"go/bin", "sdk", ".go", ".local/go"}, paths: []string{"sdk/go*", ".go", ".local/go"}},
	{name: "go", selectors: []string{"go/bin"}, paths: []string{"go/bin"}, installs: []string{"GOBIN=bin"}},
	{
		name: "sdkman", selectors: []string{".sdkman"},
		paths:   []string{".sdkman/candidates"},
		secrets: []string{".sdkman/candidates/maven/*/conf/settings-security.xml"},
	},
	{
		name: "mise", selectors: []string{".local/share/mise"},
		paths:   []string{".local/share/mise", ".local/bin/mise", ".tool-versions"},
		secrets: []string{".local/share/mise/installs/node/*/etc/npmrc", ".local/share/mise/installs/python/*/pip.conf"},
		shims:   ".local/share/mise/shims", prepare: (*builder).shareMiseSettings,
	},
	{
		name: "asdf", selectors: []string{".asdf"},
		paths:   []string{".asdf", ".asdfrc", ".tool-versions"},
		secrets: []string{".asdf/installs/nodejs/*/etc/npmrc", ".asdf/installs/python/*/pip.conf"},
		shims:   ".asdf/shims",
	},
	{name: "nix", selectors: []string{".nix-profile", ".local/state/nix/profile"}, paths: []string{".nix-profile", ".local/state/nix/profile"}},
	{
		name: "~/.local/bin", selectors: []string{".local/bin"},
		paths:    []string{".local/bin", ".local/share/pipx/venvs", ".local/pipx/venvs", ".local/lib/python*", ".local/lib/node_modules"},
		secrets:  []string{".local/share/pipx/venvs/*/pipx_metadata.json", ".local/pipx/venvs/*/pipx_metadata.json"}, // likewise
		installs: []string{"PYTHONUSERBASE=", "PIPX_HOME=pipx", "PIPX_BIN_DIR=bin", "UV_TOOL_DIR=uv", "UV_TOOL_BIN_DIR=bin"},
		prepare:  (*builder).shareUserSites,
	},
}

// mountToolchains shows those that PATH selects, and keeps the entries of PATH
// that sessions can use.
func (b *builder) mountToolchains() {
	b.env.path = filepath.SplitList(b.getenv("PATH"))
	for i, entry := range b.env.path {
		// fnm gives each shell a symlink of its own, in a directory that stays outside.
		if strings.Contains(entry, "/fnm_multishell") && filepath.IsAbs(entry) {
			if r := b.probe.follow(entry); r.node.isDir() {
				b.env.path[i] = r.real
			}
		}
	}
	for _, t := range toolchains {
		if slices.ContainsFunc(t.selectors, b.onPath) {
			b.mountToolchain(t)
		}
	}
	for _, entry := range b.env.path {
		if filepath.IsAbs(entry) && b.showsAt(b.inRealHome(entry)) && !slices.Contains(b.env.usablePath, entry) {
			b.env.usablePath = append(b.env.usablePath, entry)
		}
	}
}

func (b *builder) onPath(selector string) bool {
	return slices.ContainsFunc(b.env.path, func(entry string) bool { return within(b.inRealHome(entry), b.host.Home+"/"+selector) })
}

func (b *builder) mountToolchain(t toolchain) {
	before := len(b.mounts)
	for _, pattern := range t.paths {
		for _, path := range b.globHome(pattern) {
			b.showInHome(path, "toolchain", t.name+" is on PATH")
		}
	}
	shown := len(b.mounts) > before
	for _, pattern := range t.secrets {
		for _, path := range b.globHome(pattern) {
			b.hideBesideToolchain(path, t.name)
		}
	}
	if !shown {
		return
	}
	if shims := b.host.Home + "/" + t.shims; t.shims != "" && b.probe.lstat(shims).isDir() {
		b.overlay(t.name+"-shims", b.probe.follow(shims).real, shims)
	}
	for _, install := range t.installs {
		name, dir, _ := strings.Cut(install, "=")
		b.setenv(name, b.own(dir))
		b.env.installs = true
	}
	if t.prepare != nil {
		t.prepare(b)
	}
}

func (b *builder) hideBesideToolchain(path, name string) {
	b.secrets = append(b.secrets, sourced{path, "it may hold credentials of " + name})
}

// shareUserSites keeps what `pip install --user` put on the host importable,
// although PYTHONUSERBASE has moved.
func (b *builder) shareUserSites() {
	for _, dir := range b.globHome(".local/lib/python*") {
		version := filepath.Base(dir)
		line := "import os, site; site.addsitedir(os.path.expanduser('~/.local/lib/" + version + "/site-packages'))\n"
		b.putInHome(ownPrefix+"/lib/"+version+"/site-packages/opty-host.pth", []byte(line))
	}
}

// shareMiseSettings copies the choice of versions, and leaves out the [env] table.
func (b *builder) shareMiseSettings() {
	settings := b.readTOML(b.configHome() + "/mise/config.toml")
	b.putInHome(".config/mise/conf.d/host.toml", formatTOML(pick(settings, "tools", "alias", "settings.idiomatic_version_file_enable_tools")))
	// What mise asks before it runs a project's code is moot in a sandbox.
	b.setenv("MISE_TRUSTED_CONFIG_PATHS", b.Project)
}

// findProgram returns the real path of a program on PATH that sessions cannot
// have put there, or "".
func (b *builder) findProgram(name string) string {
	view := b.unchecked()
	for _, dir := range b.env.usablePath {
		if b.writable(b.inRealHome(dir)) {
			continue
		}
		if r := view.probe.follow(dir + "/" + name); r.node.isFile() && view.usersOwn(r) {
			return r.real
		}
	}
	return ""
}

// own returns a path beneath ownPrefix.
func (b *builder) own(path string) string { return filepath.Join(b.host.Home, ownPrefix, path) }

// inRealHome cleans a path, and spells the home in it without a symlink.
func (b *builder) inRealHome(path string) string {
	if path = filepath.Clean(path); b.host.homeLink != "" && within(path, b.host.homeLink) {
		return filepath.Join(b.host.Home, path[len(b.host.homeLink):])
	}
	return path
}

func (b *builder) globHome(pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{b.host.Home + "/" + pattern}
	}
	// A last name without a wildcard is looked up, which spares listing its directory.
	dir, name := filepath.Split(pattern)
	if strings.Contains(name, "*") {
		return b.probe.glob(escapeGlob(b.host.Home) + "/" + pattern)
	}
	paths := b.globHome(filepath.Clean(dir))
	for i := range paths {
		paths[i] += "/" + name
	}
	return paths
}
