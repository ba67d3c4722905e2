package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// npmKeys serve npm and pnpm, since pnpm 10 keeps its own settings in npm's files.
var npmKeys = map[keyKind]string{
	keyLeftOut: "//* *always-auth auth auth-token password otp global yes sign-git-* provenance",
	keyPlain: `allow-* strict-allow-scripts ignore-scripts before min-release-age* audit-level omit include only tag ca
		offline save-prefix replace-registry-host install-strategy lockfile-version
		minimum-release-age* trust-policy* resolution-mode verify-deps-before-run pm-on-fail runtime-on-fail node-linker
		*-built-dependencies skills.* registries.*.scopes registries.*.prefix registries.*.server-type
		registries.*.supports-time-field registries.*.ecosystem`,
	keySource:       "global-pnpmfile script-shell only-built-dependencies-file node-mirror:* node-download-mirrors.* disturl tools.*.mirror",
	keyRegistry:     "registry @*:registry registries.* named-registries.* pnpr-server",
	keyCertificates: "cafile",
}

var (
	npm      = manager{name: "npm", prefix: "npm_config_", keys: npmKeys}
	corepack = manager{name: "corepack", prefix: "COREPACK_", keys: map[keyKind]string{
		keyLeftOut: "*password *token *username", keyPlain: "integrity-keys", keyRegistry: "npm-registry",
	}}
	npmrcFormat = format{parseNpmrc, formatNpmrc}
)

// npmInSandbox shortens the retries, which take 70 seconds to give up on a blocked registry.
var npmInSandbox = map[string]any{
	"prefix": "${HOME}/" + ownPrefix, "fetch-retry-mintimeout": 250, "fetch-retry-maxtimeout": 2500, "update-notifier": false,
}

// npmDefinitions is where npm's package defines its defaults: from version 9 on, and before.
var npmDefinitions = []string{"node_modules/@npmcli/config/lib/definitions/definitions.js", "lib/utils/config/definitions.js"}

// shareNpmSettings writes npm's weakest file, so that the project's .npmrc still
// wins and ~/.npmrc is left to the sessions.
func (b *builder) shareNpmSettings() {
	program := b.findProgram("npm")
	var global string
	if prefix, _, found := strings.Cut(program, "/lib/node_modules/npm/"); found {
		global = prefix + "/etc/npmrc"
	} else if program != "" {
		global = "/etc/npmrc"
	}
	if global != "" {
		b.hideBesideToolchain(global, "npm")
	}
	userFile := cmp.Or(b.namedFile("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), b.host.Home+"/.npmrc")
	users := b.carried(&npm, userFile, npmrcFormat)
	global = cmp.Or(b.getenv("npm_config_globalconfig"), b.getenv("NPM_CONFIG_GLOBALCONFIG"), global)
	settings := b.fromFile(&npm, global).beneath(users, b.readTable(global, npmrcFormat))

	if program != "" {
		maps.Copy(settings, npmInSandbox)
		b.env.installs = true
		if settings["registry"] == nil && cmp.Or(b.getenv("npm_config_registry"), b.getenv("NPM_CONFIG_REGISTRY")) == "" {
			b.addNpmDefault(filepath.Dir(filepath.Dir(program)))
		}
	}
	if len(settings) > 0 {
		b.putSettings(&npm, ownPrefix+"/etc/npmrc", npmrcFormat, settings)
		b.setenv("NPM_CONFIG_GLOBALCONFIG", b.own("etc/npmrc"))
	}
	_, shown := b.hostMountAt(b.inRealHome(userFile))
	if len(users) > 0 && !shown {
		// These read no global file, and no variable can name another.
		if slices.ContainsFunc([]string{"yarn", "bun", "deno"}, func(name string) bool { return b.findProgram(name) != "" }) {
			b.putSettings(&npm, ".npmrc", npmrcFormat, users)
		}
		b.setenv("PNPM_CONFIG_NPMRC_AUTH_FILE", b.own("etc/npmrc")) // nor does pnpm, from version 11 on
	}
}

func (b *builder) addNpmDefault(packageDir string) {
	for _, file := range npmDefinitions {
		for _, source := range b.readUnchecked(escapeGlob(packageDir) + "/" + file) {
			b.registries("npm", strings.Join(quotedAfter(source, "('registry', {", 1), ""))
		}
	}
}

var (
	// A # or ; with an @ after it and no space before it is taken for part of a password.
	npmrcComment = regexp.MustCompile(`(^|\s)[;#].*$|[;#][^@]*$`)
	// A line of any other shape, without a value, may be a stray token.
	npmrcBareKey = regexp.MustCompile(`^([a-z]+(-[a-z]+)+|[a-z]{1,12})$`)
)

func parseNpmrc(data []byte) (map[string]any, error) {
	settings := map[string]any{}
	for line := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\n' || r == '\r' }) {
		key, text, hasValue := strings.Cut(line, "=")
		key, value := npmrcText(key), npmrcText(text)
		if strings.HasPrefix(key, "[") {
			break // npm ignores what is in sections
		}
		if name, isItem := strings.CutSuffix(key, "[]"); isItem {
			items, _ := settings[name].([]any)
			settings[name] = append(items, value)
		} else if hasValue && key != "" {
			settings[key] = value
		} else if npmrcBareKey.MatchString(key) {
			settings[key] = true
		}
	}
	return settings, nil
}

func npmrcText(text string) string {
	if unquoted, err := strconv.Unquote(strings.TrimSpace(text)); err == nil {
		return unquoted
	}
	return strings.Trim(strings.TrimSpace(npmrcComment.ReplaceAllString(text, "")), `"'`)
}

func formatNpmrc(settings map[string]any) (data []byte) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		items, isList := settings[key].([]any)
		if isList {
			key += "[]"
		} else {
			items = []any{settings[key]}
		}
		for _, item := range items {
			text := fmt.Sprint(item)
			if strings.ContainsAny(text, ";#\"\r\n") {
				text = strconv.Quote(text)
			}
			data = fmt.Appendf(data, "%s=%s\n", key, text)
		}
	}
	return data
}
