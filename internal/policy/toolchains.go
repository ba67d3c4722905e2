package policy

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/sandbox"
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
	// rewritten are directories within paths that the tool must be able to write, such as
	// its shims. They are treated as caches.
	rewritten []string
	// prefixes are patterns for conda environments, shown if they are ones.
	prefixes []string
	// python says that a virtual environment can select it, by naming an interpreter in it.
	python bool
	// links is a directory whose symlinks are followed to their programs.
	links string
	// installs are NAME=DIR variables that send installs beneath ownPrefix.
	installs []string
	// prepare does what the other fields cannot say.
	prepare func(*builder)
}

var toolchains = slices.Concat([]toolchain{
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
		paths:     []string{".pyenv"},
		secrets:   []string{".pyenv/versions/*/pip.conf", ".pyenv/versions/*/envs/*/pip.conf"},
		rewritten: []string{".pyenv/shims"}, installs: []string{"PYTHONUSERBASE="}, python: true,
	},
	{
		name: "uv", selectors: []string{".local/bin", ".local/share/uv"},
		paths:   []string{".local/share/uv/python", ".local/share/uv/tools"},
		secrets: []string{".local/share/uv/tools/*/uv-receipt.toml"}, // it records the index's URL
		python:  true,
	},
	{
		name: "poetry", selectors: []string{".local/share/pypoetry"},
		paths: []string{".local/share/pypoetry/venv", ".local/share/pypoetry/bin", ".local/share/pypoetry/python"}, python: true,
	},
	{name: "pdm", selectors: []string{".local/share/pdm"}, paths: []string{".local/share/pdm/venv", ".local/share/pdm/python"}, python: true},
	{name: "rye", selectors: []string{".rye"}, paths: []string{".rye/shims", ".rye/py", ".rye/self", ".rye/tools"}, python: true},
	{name: "pixi", selectors: []string{".pixi"}, paths: []string{".pixi/bin", ".pixi/envs"}, prefixes: []string{".pixi/envs/*"}},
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
		paths:     []string{".local/share/mise", ".local/bin/mise", ".tool-versions"},
		secrets:   []string{".local/share/mise/installs/node/*/etc/npmrc", ".local/share/mise/installs/python/*/pip.conf"},
		rewritten: []string{".local/share/mise/shims"}, prepare: (*builder).shareMiseSettings, python: true,
	},
	{
		name: "asdf", selectors: []string{".asdf"},
		paths:     []string{".asdf", ".asdfrc", ".tool-versions"},
		secrets:   []string{".asdf/installs/nodejs/*/etc/npmrc", ".asdf/installs/python/*/pip.conf"},
		rewritten: []string{".asdf/shims"}, python: true,
	},
	// Bundler looks for the gems that come from git only where it installs, so that place cannot move.
	{
		name: "rbenv", selectors: []string{".rbenv"},
		paths: []string{".rbenv"}, secrets: []string{".rbenv/vars", ".rbenv/versions/*/etc/gemrc"},
		rewritten: []string{".rbenv/shims", ".rbenv/versions"},
	},
	{
		name: "rvm", selectors: []string{".rvm"},
		paths: []string{".rvm"}, secrets: []string{".rvm/user/db", ".rvm/rubies/*/etc/gemrc"}, rewritten: []string{".rvm/gems"},
	},
	{name: "chruby", selectors: []string{".rubies"}, paths: []string{".rubies"}, secrets: []string{".rubies/*/etc/gemrc"}},
	{name: "gem", selectors: []string{".gem/ruby"}, paths: []string{".gem/ruby"}, rewritten: []string{".gem/ruby"}},
	{name: "rubygems", selectors: []string{".local/share/gem/ruby"}, paths: []string{".local/share/gem/ruby"}, rewritten: []string{".local/share/gem/ruby"}},
	{name: "gem", selectors: []string{"gems/bin"}, paths: []string{"gems"}, rewritten: []string{"gems"}},
	{
		name: "nodenv", selectors: []string{".nodenv"},
		paths: []string{".nodenv"}, secrets: []string{".nodenv/vars", ".nodenv/versions/*/etc/npmrc"}, rewritten: []string{".nodenv/shims"},
	},
	{name: "goenv", selectors: []string{".goenv"}, paths: []string{".goenv"}, rewritten: []string{".goenv/shims"}},
	{name: "jenv", selectors: []string{".jenv"}, paths: []string{".jenv"}, rewritten: []string{".jenv/shims"}},
	{name: "JetBrains' JDKs", selectors: []string{".jdks"}, paths: []string{".jdks"}},
	{name: "Android's SDK", selectors: []string{"Android/Sdk"}, paths: []string{"Android/Sdk"}},
	{
		// The rest of ~/.dotnet has private keys, and marks that every first run writes.
		name: "dotnet", selectors: []string{".dotnet"},
		paths: []string{
			".dotnet/dotnet", ".dotnet/dnx", ".dotnet/host", ".dotnet/shared", ".dotnet/sdk", ".dotnet/sdk-manifests",
			".dotnet/packs", ".dotnet/library-packs", ".dotnet/templates", ".dotnet/template-packs", ".dotnet/metadata", ".dotnet/tools",
		},
	},
	{name: "ghcup", selectors: []string{".ghcup"}, paths: []string{".ghcup/bin", ".ghcup/ghc", ".ghcup/hls", ".ghcup/cabal", ".ghcup/stack", ".ghcup/env"}},
	{name: "cabal", selectors: []string{".cabal/bin"}, paths: []string{".cabal/bin"}},
	{
		name: "opam", selectors: []string{".opam"},
		paths: []string{".opam"}, rewritten: []string{".opam"},
		secrets: []string{".opam/log"}, installs: []string{"OPAMLOGS=opam-log"}, // a log has its command's whole environment
	},
	{
		name: "juliaup", selectors: []string{".juliaup", ".julia/juliaup"},
		paths: []string{".juliaup", ".julia/juliaup"}, rewritten: []string{".julia/juliaup"}, // every start takes a lock there
	},
	{name: "elan", selectors: []string{".elan"}, paths: []string{".elan/bin", ".elan/toolchains", ".elan/settings.toml"}},
	{name: "composer", selectors: []string{".config/composer/vendor", ".composer/vendor"}, paths: []string{".config/composer/vendor", ".composer/vendor"}},
	{name: "local::lib", selectors: []string{"perl5/bin"}, paths: []string{"perl5/bin", "perl5/lib"}},
	{
		name: "yarn", selectors: []string{".yarn/bin", ".config/yarn/global"},
		paths: []string{".yarn/bin", ".yarn/lib", ".yarn/package.json", ".config/yarn/global/node_modules"},
	},
	{name: "~/bin", selectors: []string{"bin"}, paths: []string{"bin"}, links: "bin"},
	{name: "~/.bin", selectors: []string{".bin"}, paths: []string{".bin"}, links: ".bin"},
	{name: "nix", selectors: []string{".nix-profile", ".local/state/nix/profile"}, paths: []string{".nix-profile", ".local/state/nix/profile"}},
	{
		name: "~/.local/bin", selectors: []string{".local/bin"},
		paths:    []string{".local/bin", ".local/share/pipx/venvs", ".local/pipx/venvs", ".local/lib/python*", ".local/lib/node_modules"},
		secrets:  []string{".local/share/pipx/venvs/*/pipx_metadata.json", ".local/pipx/venvs/*/pipx_metadata.json"}, // likewise
		installs: []string{"PYTHONUSERBASE=", "PIPX_HOME=pipx", "PIPX_BIN_DIR=bin", "UV_TOOL_DIR=uv", "UV_TOOL_BIN_DIR=bin"},
		prepare:  (*builder).shareUserSites, links: ".local/bin",
	},
}, condaRoots(
	"miniconda3", "miniconda", "anaconda3", "anaconda", "miniforge3", "miniforge", "mambaforge", "micromamba", ".local/share/mamba", ".conda",
))

// selectingPlaces are variables that select a toolchain as an entry of PATH does.
var selectingPlaces = []string{"JAVA_HOME", "DOTNET_ROOT", "GOROOT", "ANDROID_HOME"}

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
	for _, entry := range b.env.path {
		b.selectToolchains(entry, "is on PATH", anyToolchain)
	}
	for _, name := range selectingPlaces {
		b.selectToolchains(b.getenv(name), "is named by "+name, anyToolchain)
	}
	b.mountPnpmHome()
	b.findUsablePath()
}

func (b *builder) findUsablePath() {
	b.env.usablePath = nil
	for _, entry := range b.env.path {
		dir := b.inRealHome(entry)
		// Of some directories, such as ~/.dotnet, only the entries are shown.
		isEntry := func(m sandbox.Mount) bool { return parentOf(m.Path) == dir && b.tooWide(dir) == "" }
		if filepath.IsAbs(entry) && (b.reaches(dir) || slices.ContainsFunc(b.mounts, isEntry)) && !slices.Contains(b.env.usablePath, entry) {
			b.env.usablePath = append(b.env.usablePath, entry)
		}
	}
}

func anyToolchain(*toolchain) bool { return true }

// selectToolchains shows those of the eligible toolchains that a path lies in.
func (b *builder) selectToolchains(path, why string, eligible func(*toolchain) bool) {
	inHome, ok := strings.CutPrefix(b.inRealHome(path), b.host.Home+"/")
	if !ok {
		return
	}
	for i := range toolchains {
		t := &toolchains[i]
		if eligible(t) && slices.ContainsFunc(t.selectors, func(dir string) bool { return within(inHome, dir) }) && !slices.Contains(b.toolchains, t) {
			b.toolchains = append(b.toolchains, t)
			b.mountToolchain(t, t.name+" "+why)
		}
	}
}

func (b *builder) mountToolchain(t *toolchain, reason string) {
	before := len(b.mounts)
	for _, pattern := range t.paths {
		for _, path := range b.globHome(pattern) {
			b.showInHome(path, "toolchain", reason)
		}
	}
	for _, pattern := range t.prefixes {
		for _, prefix := range b.globHome(pattern) {
			b.showCondaPrefix(prefix, reason)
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
	for _, dir := range t.rewritten {
		if dir = b.host.Home + "/" + dir; b.probe.lstat(b.probe.follow(parentOf(dir)).real+"/"+filepath.Base(dir)).isDir() && b.isSharable(dir) {
			b.overlay(t.name+"-"+filepath.Base(dir), b.probe.follow(dir).real, dir)
		}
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

// mountPnpmHome shows the entries one by one, since the store lies among them and pnpm
// puts its own other versions there. The directory's name must say that it is pnpm's, or
// the variable could have any directory shown.
func (b *builder) mountPnpmHome() {
	dir := b.inRealHome(cmp.Or(b.getenv("PNPM_HOME"), b.hostDir("XDG_DATA_HOME", ".local/share")+"/pnpm"))
	onPath := slices.ContainsFunc(b.env.path, func(entry string) bool { return within(b.inRealHome(entry), dir) })
	if !onPath || !filepath.IsAbs(dir) || strings.TrimPrefix(filepath.Base(dir), ".") != "pnpm" {
		return
	}
	r, ok := b.homeSource(dir)
	if !ok {
		return
	}
	for _, entry := range b.probe.list(r.real) {
		switch name, path := entry.Name(), dir+"/"+entry.Name(); {
		case name == ".tools", name == "package-manager-store":
			b.shareCacheAt("pnpm-"+name, path, path)
		case name == "bin", name == "global", name == "nodejs", name == "nodejs_current", b.probe.isProgram(path):
			b.showInHome(path, "toolchain", "pnpm's home is on PATH")
		}
	}
	for _, pattern := range []string{"global/*/.npmrc", "nodejs/*/etc/npmrc", "nodejs_current/etc/npmrc"} {
		for _, path := range b.probe.glob(escapeGlob(dir) + "/" + pattern) {
			b.hideBesideToolchain(path, "pnpm")
		}
	}
	if dir != b.host.Home+"/.local/share/pnpm" {
		b.shareCacheAt("pnpm-home", dir+"/store", dir+"/store") // global packages link into it
	}
	b.setenv("PNPM_HOME", dir)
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
