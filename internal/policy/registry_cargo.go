package policy

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// sharedCargoKeys decide where crates come from and how they build, and hold no
// credentials once the URLs are cleaned.
var sharedCargoKeys = []string{
	"source.*.replace-with", "source.*.registry", "source.*.directory", "source.*.local-registry",
	"registries.*.index", "registries.*.protocol", "registry.default", "net.offline", "net.retry", "net.git-fetch-with-cli",
	"alias", "profile", "build.jobs", "build.rustflags", "build.target", "target.*.linker", "target.*.rustflags",
}

func (b *builder) shareCargoSettings() {
	home := b.hostDir("CARGO_HOME", ".cargo")
	// Container images keep cargo's home in a system directory, which sessions see.
	if b.system.shows(home) && !within(home, b.host.Home) {
		for _, name := range []string{"credentials.toml", "credentials", "config.toml", "config"} {
			b.hideBesideToolchain(home+"/"+name, "cargo")
		}
	}
	settings := b.readTOML(home + "/config") // cargo prefers the older name
	if len(settings) == 0 {
		settings = b.readTOML(home + "/config.toml")
	}
	settings = pick(settings, sharedCargoKeys...)
	b.cleanCargoURLs(settings["source"], "registry")
	b.cleanCargoURLs(settings["registries"], "index")
	b.putInHome(".cargo/config.toml", formatTOML(settings))
	if b.probe.follow(home + "/registry").node.isDir() {
		b.addCargoIndexes(home + "/registry/index")
	}
}

func (b *builder) cleanCargoURLs(section any, key string) {
	tables, _ := section.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if table, _ := tables[name].(map[string]any); table[key] != nil {
			address, _ := table[key].(string)
			table[key] = b.registries("cargo", address)
		}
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
