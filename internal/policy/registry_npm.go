package policy

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// sharedNpmKeys decide what an install does, and hold no credentials.
var sharedNpmKeys = []string{
	"audit", "before", "engine-strict", "fund", "ignore-scripts", "legacy-peer-deps", "min-release-age", "offline", "omit-lockfile-registry-resolved",
	"package-lock", "prefer-offline", "replace-registry-host", "save-exact", "save-prefix", "strict-ssl",
}

// npmInSandbox shortens the retries, which take 70 seconds to give up on a blocked registry.
const npmInSandbox = "prefix=${HOME}/" + ownPrefix + "\nfetch-retry-mintimeout=250\nfetch-retry-maxtimeout=2500\nupdate-notifier=false\n"

// npmDefinitions is where npm's package defines its defaults: from version 9 on, and before.
var npmDefinitions = []string{"node_modules/@npmcli/config/lib/definitions/definitions.js", "lib/utils/config/definitions.js"}

// shareNpmSettings writes npm's weakest file, so that the project's .npmrc still
// wins and ~/.npmrc is left to the sessions.
func (b *builder) shareNpmSettings() {
	b.shareRegistryVariables("npm", npmRegistryVariables)
	npm := b.findProgram("npm")
	var files []string
	if prefix, _, found := strings.Cut(npm, "/lib/node_modules/npm/"); found {
		files = append(files, prefix+"/etc/npmrc")
	} else if npm != "" {
		files = append(files, "/etc/npmrc")
	}
	if len(files) > 0 {
		b.hideBesideToolchain(files[0], "npm")
	}
	files = append(files, cmp.Or(b.getenv("npm_config_userconfig"), b.getenv("NPM_CONFIG_USERCONFIG"), b.host.Home+"/.npmrc"))
	settings := map[string]string{}
	for _, file := range files {
		maps.Copy(settings, parseNpmrc(b.readSettingsFile(file)))
	}

	var lines []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		var value string
		switch {
		case key == "registry", strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
			value = b.registries("npm", settings[key])
		case key == "cafile":
			value = b.shareCertificates(settings[key])
		case slices.Contains(sharedNpmKeys, key):
			value = settings[key]
		}
		if value != "" {
			lines = append(lines, key+"="+value+"\n")
		}
	}
	if npm != "" {
		lines = append(lines, npmInSandbox)
		b.env.installs = true
		if cmp.Or(settings["registry"], b.getenv("npm_config_registry"), b.getenv("NPM_CONFIG_REGISTRY")) == "" {
			b.addNpmDefault(filepath.Dir(filepath.Dir(npm)))
		}
	}
	if len(lines) > 0 {
		b.putInHome(ownPrefix+"/etc/npmrc", []byte(strings.Join(lines, "")))
		b.setenv("NPM_CONFIG_GLOBALCONFIG", b.own("etc/npmrc"))
	}
	if b.findProgram("pnpm") != "" {
		// No hard link can cross from the home to the project, and for that reason
		// pnpm would start an empty store in the project.
		b.putInHome(".config/pnpm/rc", []byte("store-dir=~/.local/share/pnpm/store\n"))
	}
}

func (b *builder) addNpmDefault(packageDir string) {
	for _, file := range npmDefinitions {
		for _, source := range b.readUnchecked(escapeGlob(packageDir) + "/" + file) {
			b.registries("npm", strings.Join(quotedAfter(source, "('registry', {", 1), ""))
		}
	}
}

func parseNpmrc(data []byte) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		if key, value, found := strings.Cut(line, "="); found {
			if comment := strings.IndexAny(value, ";#"); comment >= 0 && !strings.Contains(value[comment:], "@") {
				value = value[:comment]
			}
			settings[strings.TrimSpace(key)] = strings.Trim(strings.TrimSpace(value), `"'`)
		}
	}
	return settings
}
