package policy

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"opencode-pty-supervisor/sandbox"
)

// activationVariables are set by conda, mamba, pixi and the activation scripts of common
// packages. They pass if the active environment is shown.
var activationVariables = []string{
	"CONDA_DEFAULT_ENV", "CONDA_SHLVL", "CONDA_PROMPT_MODIFIER", "CONDA_PREFIX_*", "CONDA_BUILD_SYSROOT", "CONDA_TOOLCHAIN_*",
	"PIXI_IN_SHELL", "PIXI_PROJECT_NAME", "PIXI_PROJECT_VERSION", "PIXI_ENVIRONMENT_NAME", "PIXI_ENVIRONMENT_PLATFORMS",
	"AR", "AS", "CPP", "FC", "FFLAGS", "LD", "NM", "OBJCOPY", "RANLIB", "STRIP", "CMAKE_ARGS", "CMAKE_PREFIX_PATH", "MESON_ARGS",
	"GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB", "GSETTINGS_SCHEMA_DIR", "XML_CATALOG_FILES", "MKL_INTERFACE_LAYER",
}

var (
	// condaSecrets are hidden in every environment. The package cache records URLs as they
	// were typed, and conda's manual suggests env_vars.sh for secret keys.
	condaSecrets = []string{"pkgs", "condarc.d", "pip.conf", "etc/npmrc", "etc/conda/activate.d/env_vars.sh", "etc/conda/activate.d/env_vars.fish", "etc/conda/activate.d/env_vars.csh"}
	// condaChannelFiles are hidden only if a URL in them has a login or a token.
	condaChannelFiles = []string{".condarc", "condarc", ".mambarc", "conda-meta/history"}
	urlWithSecret     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://\S*[@?]|/t/|(?i:token|password)\w*:`) })
)

// condaState has the variables of `conda env config vars`.
const condaState = "/conda-meta/state"

// condaRoots returns a row of the table for each place that an installer offers.
func condaRoots(roots ...string) (rows []toolchain) {
	for _, root := range roots {
		rows = append(rows, toolchain{name: "conda", selectors: []string{root}, prefixes: []string{root, root + "/envs/*"}})
	}
	return rows
}

// mountActiveConda shows the active environment, and the installation that activated it,
// wherever they are.
func (b *builder) mountActiveConda() {
	if exe := b.getenv("CONDA_EXE"); filepath.IsAbs(exe) {
		b.showNamedCondaPrefix(b.inRealHome(exe+"/../.."), "CONDA_EXE names it")
	}
	prefix := b.inRealHome(b.getenv("CONDA_PREFIX"))
	if !filepath.IsAbs(prefix) {
		return
	}
	if b.showNamedCondaPrefix(prefix, "it is the active conda environment"); !b.showsAt(prefix) {
		return
	}
	b.env.added = append(b.env.added, filterEnv(b.request.Environ, activationVariables)...)

	var state struct {
		Variables map[string]any `json:"env_vars"`
	}
	if json.Unmarshal(b.readSettingsFile(prefix+condaState), &state) != nil {
		return
	}
	passes := func(name string) bool {
		return len(filterEnv([]string{name + "="}, slices.Concat(activationVariables, toolchainVariables, readPlaces, b.env.extra))) > 0
	}
	if names := slices.DeleteFunc(slices.Sorted(maps.Keys(state.Variables)), passes); len(names) > 0 {
		b.sayOnce("the conda environment %s sets %s, which sessions do not get, since such variables can hold secrets. To pass one, add -e NAME",
			b.Display(prefix), strings.Join(names, ", "))
	}
}

func (b *builder) showNamedCondaPrefix(prefix, reason string) {
	isSystems := b.showsAt(prefix) && !within(prefix, b.host.Home)
	if isSystems || !b.isUsersEnvironment(prefix, "conda-meta/history") || b.probe.follow(prefix+"/.git").node.exists() {
		return
	}
	b.showCondaPrefix(prefix, reason)
	for _, inner := range b.probe.glob(escapeGlob(prefix) + "/envs/*") {
		b.showCondaPrefix(inner, reason)
	}
}

// isUsersEnvironment reports whether a directory has the file that marks an environment,
// and no session can have put that there.
func (b *builder) isUsersEnvironment(dir, marker string) bool {
	r := b.probe.follow(dir + "/" + marker)
	root := b.probe.follow(dir).real
	return r.node.isFile() && r.real == root+"/"+marker && b.usersOwn(r) && !b.wasExposed(parentOf(r.real)) &&
		b.tooWide(root) == "" && !b.touchesCredentials(root)
}

// showCondaPrefix shows an environment without its secrets. One in a tree that the user
// chose stays as it is.
func (b *builder) showCondaPrefix(prefix, reason string) {
	inTree := slices.ContainsFunc(b.trees, func(m sandbox.Mount) bool { return within(prefix, m.Path) })
	if inTree || !b.showsAt(prefix) && !b.probe.follow(prefix+"/conda-meta/history").node.isFile() || !b.firstVisit("conda "+prefix) {
		return
	}
	if b.showInHome(prefix, "toolchain", reason); !b.showsAt(prefix) {
		return
	}
	for _, name := range condaSecrets {
		b.hideBesideToolchain(prefix+"/"+name, "conda")
	}
	for _, name := range condaChannelFiles {
		if content, _ := b.probe.read(prefix + "/" + name); len(content) > 0 && urlWithSecret().Match(content) {
			b.hideBesideToolchain(prefix+"/"+name, "conda")
		}
	}
	if n := b.probe.follow(prefix + condaState).node; n.isFile() { // conda fails on an empty one
		b.guards = append(b.guards, sandbox.Guard{Kind: sandbox.GuardReplace, Path: prefix + condaState, Content: "{}\n", ID: n.id})
		b.note("hidden", b.Display(prefix+condaState), "the environment's variables may hold credentials")
	}
}
