package policy

import (
	"fmt"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// personalVariables are passed from a person's shell. An agent's own NODE_ENV or EDITOR
// says nothing about its commands, so a fixed environment has none. A * ends a prefix.
var personalVariables = []string{
	"SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "LOCALE_ARCHIVE",
	"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "LS_COLORS",
	"PAGER", "MANPAGER", "GIT_PAGER", "LESS", "LESSCHARSET", "MANWIDTH", "EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR",
	"CI", "DEBUG", "NODE_ENV", "NODE_OPTIONS", "NODE_DEBUG", "NODE_NO_WARNINGS", "RAILS_ENV", "RACK_ENV", "MIX_ENV", "APP_ENV",
	"RUST_LOG", "RUST_LOG_STYLE", "RUST_LIB_BACKTRACE", "RUST_MIN_STACK", "RUST_TEST_THREADS", "GODEBUG", "GOTRACEBACK", "GOMAXPROCS",
	"PYTHONWARNINGS", "PYTHONHASHSEED", "PYTHONUTF8", "PYTHONIOENCODING", "PYTHONDEVMODE", "PYTHONFAULTHANDLER", "SOURCE_DATE_EPOCH",
}

// toolchainVariables are passed to every session whose caller sends them. None
// is a place for credentials.
var toolchainVariables = slices.Concat(goVariables, gitVariables, []string{
	"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH",
	"RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "RUSTFLAGS", "RUST_BACKTRACE",
	"PYENV_VERSION", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONSAFEPATH", "PYTHONNOUSERSITE", "NIX_PROFILES",
	"RBENV_VERSION", "NODENV_VERSION", "GOENV_VERSION", "JENV_VERSION", "JULIAUP_CHANNEL", "OPAMSWITCH",
	"ASDF_NODEJS_VERSION", "ASDF_PYTHON_VERSION", "ASDF_RUBY_VERSION", "ASDF_GOLANG_VERSION", "ASDF_JAVA_VERSION", "MISE_ENV", "UV_PYTHON", "UV_PROJECT_ENVIRONMENT",
	"BUNDLE_FROZEN", "BUNDLE_DEPLOYMENT", "BUNDLE_WITH", "BUNDLE_WITHOUT", "BUNDLE_ONLY", "BUNDLE_JOBS",
	"POETRY_INSTALLER_*", "POETRY_VIRTUALENVS_CREATE", "POETRY_VIRTUALENVS_IN_PROJECT", "DO_NOT_TRACK",
})

// selectsToolchains and the package managers' variables are the only ones that a policy depends on.
var selectsToolchains = slices.Concat(readPlaces, writtenPlaces, certificateFiles, searchPaths, movingVariables, activationVariables, gitConfigVariables, pluginHomeVariables(), []string{
	"PATH", "GOENV", "GOPROXY", "GOSUMDB", "XDG_CACHE_HOME", "XDG_DATA_HOME",
	"CONDARC",
})

// environment is what a policy adds to a session's variables.
type environment struct {
	// path is the caller's PATH, and usablePath the entries that sessions can see.
	path, usablePath []string
	// installs says that some tool installs beneath ownPrefix.
	installs bool
	// added are NAME=VALUE settings that toolchains need. The later one wins.
	added []string
	// gitOverrides are git settings that win over every config file.
	gitOverrides []gitconfig.Entry
	// unsigned says that the user signs with git, and sessions do not.
	unsigned bool
	// extra is the config's env list.
	extra []string
}

// Env returns a session's environment. A launch without the caller's gets the
// fixed one, and the values that the config sets.
func (p *Policy) Env(launch *api.Launch) ([]string, error) {
	env := []string{"HOME=" + p.host.Home, "LANG=" + p.host.lang, "PATH=/usr/bin:/bin", "SHELL=/bin/sh", "TERM=xterm-256color"}
	set := func(variables ...string) {
		for _, variable := range variables {
			name, _, _ := strings.Cut(variable, "=")
			env = append(slices.DeleteFunc(env, func(old string) bool { return isNamed(old, name) }), variable)
		}
	}
	if len(launch.Environ) > 0 {
		if launch.FixedEnv {
			set("PATH=" + p.withInstalls(p.fixedPath()))
		} else {
			if len(p.env.path) > 0 {
				set("PATH=" + p.withInstalls(p.env.path))
			}
			set(filterEnv(launch.Environ, personalVariables)...)
			set("USER="+p.host.User, "LOGNAME="+p.host.User, "OPTY=1")
		}
		set(p.env.added...)
		// Go takes an empty variable for none, and then uses what `go env -w` wrote.
		set(slices.DeleteFunc(filterEnv(launch.Environ, toolchainVariables), func(variable string) bool {
			name, value, _ := strings.Cut(variable, "=")
			return value == "" && slices.Contains(goVariables, name)
		})...)
	}
	for _, variable := range slices.Concat(p.env.extra, launch.Env) {
		if err := config.CheckEnv(variable); err != nil {
			return nil, fmt.Errorf("-e: %w", err)
		}
		if strings.Contains(variable, "=") {
			set(variable)
		} else {
			set(filterEnv(launch.Environ, []string{variable})...)
		}
	}
	if len(launch.Environ) > 0 {
		set(gitconfig.AddToEnviron(env, p.env.gitOverrides)...)
	}
	return env, nil
}

func (p *Policy) fixedPath() []string {
	path := slices.Clone(p.env.usablePath)
	for _, dir := range []string{"/usr/bin", "/bin"} {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	return path
}

// withInstalls joins a PATH in which what sessions install comes before the
// toolchains of the home, and after what the project puts first.
func (p *Policy) withInstalls(path []string) string {
	if p.env.installs {
		at := slices.IndexFunc(path, func(dir string) bool {
			return !within(dir, p.Project) && (within(dir, p.host.Home) || p.host.homeLink != "" && within(dir, p.host.homeLink))
		})
		if at < 0 {
			at = len(path)
		}
		path = slices.Insert(slices.Clone(path), at, p.host.Home+"/"+ownPrefix+"/bin")
	}
	return strings.Join(path, ":")
}

func (p *Policy) getenv(name string) string { return LookupEnv(p.request.Environ, name) }

func (b *builder) setenv(name, value string) { b.env.added = append(b.env.added, name+"="+value) }

func filterEnv(environ, names []string) (kept []string) {
	for _, variable := range environ {
		if slices.ContainsFunc(names, func(name string) bool { return isNamed(variable, name) }) {
			kept = append(kept, variable)
		}
	}
	return kept
}

func isNamed(variable, name string) bool {
	if prefix, ok := strings.CutSuffix(name, "*"); ok {
		return strings.HasPrefix(variable, prefix) && strings.Contains(variable, "=")
	}
	return len(variable) > len(name) && variable[len(name)] == '=' && strings.HasPrefix(variable, name)
}

// LookupEnv returns a variable's value, or "".
func LookupEnv(environ []string, name string) string {
	value, _ := gitconfig.Lookup(environ, name)
	return value
}
