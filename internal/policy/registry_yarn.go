package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// yarn has the keys of version 1, in which --install.NAME sets a flag, and of later versions.
var yarn = manager{name: "yarn", prefix: "YARN_", keys: map[keyKind]string{
	// Yarn sets ignore-path for the programs that it starts.
	keyLeftOut: "*always-auth *auth-token *password ignore-path",
	keyPlain: `approved-git-repositories checksum-behavior immutable-patterns npm-minimal-age-gate npm-preapproved-packages
		unsafe-http-whitelist default-semver-range-prefix node-linker compression-level save-prefix
		network-settings.*.enable-network npm-scopes.*.npm-minimal-age-gate npm-registries.*.npm-minimal-age-gate`,
	keySource:       "yarn-offline-mirror npm-publish-registry npm-audit-registry npm-scopes.*.npm-publish-registry",
	keyRegistry:     "*registry npm-registry-server npm-scopes.*.npm-registry-server",
	keyCertificates: "cafile https-ca-file-path ca-file-path network-settings.*.https-ca-file-path",
	keyUnsupported:  "plugins plugins.path",
}}

var yarnrcFormat = format{parseYarnrc, formatYarnrc}

// rootsYarnrc is where yarn 1 writes the settings of root, who is not root inside.
const rootsYarnrc = "/usr/local/share/.yarnrc"

func (b *builder) shareYarnSettings() {
	classic := b.carried(&yarn, b.host.Home+"/.yarnrc", yarnrcFormat)
	if b.host.root && b.findProgram("yarn") != "" {
		maps.Copy(classic, b.carried(&yarn, rootsYarnrc, yarnrcFormat))
	}
	b.putSettings(&yarn, ".yarnrc", yarnrcFormat, classic)
	b.copySettings(&yarn, b.host.Home+"/.yarnrc.yml", ".yarnrc.yml", yamlFormat)
	b.copyFromAncestors(&yarn, ".yarnrc", yarnrcFormat)
	b.copyFromAncestors(&yarn, ".yarnrc.yml", yamlFormat)
}

var yarnrcLine = regexp.MustCompile(`(?m)^("[^"\n]+"|[^\s"#]+?):?[ \t]+("(?:[^"\\\n]|\\.)*"|[^\s#]+)`)

func parseYarnrc(data []byte) (map[string]any, error) {
	settings := map[string]any{}
	for _, match := range yarnrcLine.FindAllStringSubmatch(string(data), -1) {
		settings[strings.Trim(match[1], `"`)] = npmrcText(match[2])
	}
	return settings, nil
}

func formatYarnrc(settings map[string]any) (data []byte) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value := fmt.Sprint(settings[key])
		if value != "true" && value != "false" {
			value = strconv.Quote(value)
		}
		data = fmt.Appendf(data, "%q %s\n", key, value)
	}
	return data
}
