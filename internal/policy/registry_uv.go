package policy

import "strings"

// uv.toml takes these at its top, and again under [pip].
const (
	uvPlainKeys = `exclude-newer* index-strategy resolution prerelease* fork-strategy no-build* no-binary* only-binary no-sources*
		allow-insecure-host insecure-host required-version python-preference python-downloads torch-backend
		*constraint-dependencies override-dependencies exclude-dependencies audit
		index.name index.default index.explicit index.format index.authenticate index.ignore-error-codes index.exclude-newer`
	uvRegistryKeys = "index index.url default-index index-url extra-index-url find-links"
)

var uv = manager{name: "uv", prefix: "UV_", keys: map[keyKind]string{
	keyLeftOut:  "*password *username *token internal* run-recursion-depth",
	keyPlain:    uvPlainKeys + beneathKey("pip", uvPlainKeys),
	keySwitch:   "pip.*",
	keySource:   "constraint build-constraint override exclude *-install-mirror python-downloads-json-url astral-mirror-url malware-check-url",
	keyRegistry: uvRegistryKeys + beneathKey("pip", uvRegistryKeys),
}}

func beneathKey(table, keys string) string {
	return " " + table + "." + strings.Join(strings.Fields(keys), " "+table+".")
}

func (b *builder) shareUvSettings() {
	if b.findProgram("uv") != "" {
		b.setenv("UV_LINK_MODE", "copy") // or it warns that no hard link crosses from its cache
	}
	b.copySettings(&uv, b.configHome()+"/uv/uv.toml", ".config/uv/uv.toml", tomlFormat)
	b.copyFromAncestors(&uv, "uv.toml", tomlFormat)
	// This file replaces the project's too, so it cannot pass for the user's.
	if settings := b.carried(&uv, b.namedFile("UV_CONFIG_FILE"), tomlFormat); len(settings) > 0 {
		b.putSettings(&uv, ownPrefix+"/etc/uv.toml", tomlFormat, settings)
		b.setenv("UV_CONFIG_FILE", b.own("etc/uv.toml"))
	}
}
