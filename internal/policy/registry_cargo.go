package policy

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
)

var cargo = manager{name: "cargo", prefix: "CARGO_", keys: map[keyKind]string{
	// Cargo describes a package to the programs that it starts with these.
	keyLeftOut: "*token pkg* cfg* feature* primary-package",
	keyPlain: `source.*.replace-with source.*.branch source.*.tag source.*.rev registries.*.protocol registry.default
		registry.*min-publish-age registries.*.min-publish-age resolver.* unstable.* net.offline net.retry net.git-fetch-with-cli
		http.ssl-version http.check-revoke patch.*.*.branch patch.*.*.tag patch.*.*.rev patch.*.*.version patch.*.*.registry patch.*.*.package
		alias.* profile.* build.jobs build.rustflags build.target target.*.linker target.*.rustflags`,
	keySource:       "source.*.directory source.*.local-registry source.*.git patch.*.*.git patch.*.*.path paths",
	keyRegistry:     "source.*.registry registries.*.index",
	keyCertificates: "http.cainfo",
	keyUnsupported:  "include include.path",
}}

func (b *builder) shareCargoSettings() {
	home := b.hostDir("CARGO_HOME", ".cargo")
	// Container images keep cargo's home in a system directory, which sessions see.
	if b.system.shows(home) && !within(home, b.host.Home) {
		for _, name := range []string{"credentials.toml", "credentials", "config.toml", "config"} {
			b.hideBesideToolchain(home+"/"+name, "cargo")
		}
	}
	file := home + "/config" // cargo prefers the older name
	if !b.probe.follow(file).node.exists() {
		file += ".toml"
	}
	b.copySettings(&cargo, file, ".cargo/config.toml", tomlFormat)
	b.copyFromAncestors(&cargo, ".cargo/config", tomlFormat)
	b.copyFromAncestors(&cargo, ".cargo/config.toml", tomlFormat)
	if b.probe.follow(home + "/registry").node.isDir() {
		b.addCargoIndexes(home + "/registry/index")
	}
}

// addCargoIndexes learns from the cache what no setting says: the default
// registry, and the hosts that registries send their downloads to.
func (b *builder) addCargoIndexes(dir string) {
	for path, data := range b.readUnchecked(escapeGlob(dir) + "/*-*/config.json") {
		var index struct {
			Downloads string `json:"dl"`
		}
		name := filepath.Base(filepath.Dir(path)) // HOST-HASH
		host := name[:strings.LastIndex(name, "-")]
		known := slices.ContainsFunc(b.Registries, func(rule string) bool { return strings.HasPrefix(rule, host+":") })
		// An index that is a git repository lives on a host that serves much else.
		if !known && !exists(filepath.Dir(path)+"/.git") {
			b.registries("cargo", "https://"+host)
		}
		if json.Unmarshal(data, &index) == nil {
			b.registries("cargo", index.Downloads)
		}
	}
}
