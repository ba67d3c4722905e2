package settings

import (
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const (
	npmrc = "registry=URL/main/\n@corp:registry=URL/corp/\n//ADDRESS/corp/:_authToken=canary\naudit=false\nupdate-notifier=false\n"
	// report prints the versions that were installed, and whether the project's script ran.
	report = `
		node -p 'require("greet/package.json").version + " " + require("@corp/tool/package.json").version'
		test ! -e ran || echo the script ran`
	pnpm12 = "node_modules/@pnpm/exe.linux-*/pnpm"
	yarn4  = "node_modules/@yarnpkg/cli-dist/bin/yarn.js"
	bun    = "node_modules/@oven/bun-linux-*/bin/bun"
)

var app = map[string]string{
	"package.json": `{"name": "app", "private": true, "dependencies": {"greet": "*", "@corp/tool": "*"}, "scripts": {"postinstall": "touch ran"}}`,
}

func TestInstallsObeyTheUsersSettings(t *testing.T) {
	type files = map[string]string
	const pnpmConfig = "ignoreScripts: true\nminimumReleaseAge: 1440\nupdateNotifier: false\n"
	for name, test := range map[string]struct {
		program, install, want string
		files                  files
		variables              []string
	}{
		"npm": {"conda/bin/npm", "npm install", "1.0.0 1.0.0\n", files{".npmrc": npmrc + "ignore-scripts\nmin-release-age=1\n"}, nil},
		"npm variables": {"conda/bin/npm", "npm install", "1.0.0 1.0.0\n", files{".npmrc": npmrc},
			[]string{"npm_config_ignore_scripts=true", "NPM_CONFIG_BEFORE=2021-01-01"}},
		"pnpm 10": {"node_modules/pnpm10/bin/pnpm.cjs", "pnpm install", "1.0.0 1.0.0\n",
			files{".npmrc": npmrc + "ignore-scripts=true\n", ".config/pnpm/rc": "minimum-release-age=1440\n"}, nil},
		"pnpm 11": {"node_modules/pnpm11/bin/pnpm.mjs", "pnpm install", "1.0.0 1.0.0\n", files{".npmrc": npmrc, ".config/pnpm/config.yaml": pnpmConfig}, nil},
		"pnpm 12": {pnpm12, "pnpm install", "1.0.0 1.0.0\n", files{".npmrc": npmrc, ".config/pnpm/config.yaml": pnpmConfig}, nil},
		"pnpm 12 without npmrc": {pnpm12, "pnpm install", "2.0.0 2.0.0\n", files{
			".config/pnpm/auth.ini":    "registry=URL/main/\n//ADDRESS/main/:_authToken=canary\n",
			".config/pnpm/config.yaml": "updateNotifier: false\n_auth:\n  URL/corp/:\n    '@corp': {authToken: canary}\n",
		}, []string{"PNPM_CONFIG_IGNORE_SCRIPTS=true", "pnpm_config_minimum_release_age=0"}},
		"yarn 1": {"node_modules/yarn/bin/yarn.js", "yarn install", "2.0.0 2.0.0\n",
			files{".npmrc": npmrc, ".yarnrc": "registry \"URL/main/\"\ndisable-self-update-check true\n--install.ignore-scripts true\n"}, nil},
		"yarn 4": {yarn4, "touch yarn.lock; sed -i s/postinstall/other/ package.json; yarn install", "1.0.0 1.0.0\n", files{
			".yarnrc.yml": "enableTelemetry: false\nnodeLinker: node-modules\nunsafeHttpWhitelist: [127.0.0.1]\nnpmRegistryServer: URL/main\nnpmMinimalAgeGate: 1d\n",
			// Yarn reads the directories above a project too.
			"code/.yarnrc.yml": "npmScopes:\n  corp:\n    npmRegistryServer: URL/corp\n    npmAuthToken: canary\n    npmAlwaysAuth: true\n",
		}, nil},
		"bun": {bun, "bun install", "1.0.0 1.0.0\n", files{".npmrc": npmrc + "ignore-scripts=true\n", ".bunfig.toml": "[install]\nminimumReleaseAge = 86400\n"}, nil},
		"bun without npmrc": {bun, "bun install", "2.0.0 2.0.0\n",
			files{".bunfig.toml": "[install]\nregistry = 'URL/main/'\nignoreScripts = true\n[install.scopes]\ncorp = { url = 'URL/corp/', token = 'canary' }\n"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			h.EachUser(t, func(t *testing.T, e *h.Env) {
				use(e, strings.Fields(name)[0], test.program)
				r := npmRegistry(t)
				for file, content := range test.files {
					e.Write("~/"+file, strings.NewReplacer("URL", r.URL, "ADDRESS", r.Address).Replace(content))
				}
				e.Vars = append(e.Vars, test.variables...)
				compare(e, app, test.install+" >&2"+report, test.want, r.flags...)
				if strings.HasPrefix(name, "pnpm") { // a new home has only the host's store
					script := "cd outside; rm -r node_modules; pnpm install --offline >&2" + report
					h.Equal(t, e.Inside(script, "--private").OK().Stdout, test.want)
				}
			})
		})
	}
}

func TestNpmKeepsWhatIsAllowed(t *testing.T) {
	h.EachUser(t, func(_ *testing.T, e *h.Env) {
		use(e, "npm", "conda/bin/npm")
		e.Write("~/.npmrc", "update-notifier=false\nallow-git=none\nallow-remote = root ; why\nallow-scripts=esbuild,@corp/tool\nstrict-allow-scripts\n")
		compare(e, nil, "npm config get allow-git allow-remote allow-scripts strict-allow-scripts",
			"allow-git=none\nallow-remote=root\nallow-scripts=esbuild,@corp/tool\nstrict-allow-scripts=true\n")
	})
}

func TestYarnKeepsItsRestrictions(t *testing.T) {
	h.EachUser(t, func(_ *testing.T, e *h.Env) {
		use(e, "yarn", yarn4)
		e.Write("~/.yarnrc.yml", "enableTelemetry: false\nenableHardenedMode: true\nchecksumBehavior: reset\n")
		e.Vars = append(e.Vars, "YARN_ENABLE_NETWORK=0")
		compare(e, app, "touch yarn.lock; for key in enableHardenedMode checksumBehavior enableNetwork; do yarn config get $key; done", "true\nreset\nfalse\n")
	})
}
