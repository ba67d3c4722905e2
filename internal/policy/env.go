package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/config"
)

// personalVariables are passed from a person's shell. A * ends a prefix.
var personalVariables = []string{
	"PATH", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "LOCALE_ARCHIVE",
	"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "LS_COLORS",
}

// toolchainVariables are passed to every session whose caller sends them. None
// is a place for credentials.
var toolchainVariables = []string{
	"GOROOT", "GOFLAGS", "GOTOOLCHAIN", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOOS", "GOARCH", "CGO_ENABLED",
	"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH",
	"RUSTUP_TOOLCHAIN", "RUSTUP_HOME", "RUSTFLAGS", "JAVA_HOME", "VIRTUAL_ENV", "PYENV_ROOT", "PYENV_VERSION",
	"NVM_DIR", "NVM_BIN", "FNM_DIR", "VOLTA_HOME", "BUN_INSTALL", "SDKMAN_DIR", "ASDF_DIR", "ASDF_DATA_DIR", "NIX_PROFILES",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
}

// selectsToolchains are the only variables that a policy depends on.
var selectsToolchains = []string{"PATH", "GOPATH", "GOMODCACHE", "GOPROXY"}

// environment is what a policy adds to a session's variables.
type environment struct {
	// usablePath is the entries of the caller's PATH that sessions can see.
	usablePath []string
	// added are NAME=VALUE settings that toolchains need.
	added []string
	// gitOverrides are git settings that must be false.
	gitOverrides []string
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
			set("PATH=" + p.fixedPath())
		} else {
			set(filterEnv(launch.Environ, personalVariables)...)
			set("USER="+p.host.User, "LOGNAME="+p.host.User, "OPTY=1")
		}
		set(filterEnv(launch.Environ, toolchainVariables)...)
		set(p.env.added...)
		for i, key := range p.env.gitOverrides {
			n := strconv.Itoa(i)
			set("GIT_CONFIG_KEY_"+n+"="+key, "GIT_CONFIG_VALUE_"+n+"=false", "GIT_CONFIG_COUNT="+strconv.Itoa(i+1))
		}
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
	return env, nil
}

func (p *Policy) fixedPath() string {
	path := slices.Clone(p.env.usablePath)
	for _, dir := range []string{"/usr/bin", "/bin"} {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	return strings.Join(path, ":")
}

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

func lookupEnv(environ []string, name string) string {
	for _, variable := range environ {
		if isNamed(variable, name) {
			return variable[len(name)+1:]
		}
	}
	return ""
}
