package policy

var bun = manager{name: "bun", prefix: "BUN_CONFIG_", keys: map[keyKind]string{
	keyLeftOut: "token",
	keyPlain:   "install.minimum-release-age* install.auto install.prefer install.linker install.ca install.security.scanner",
	keySwitch: `install.ignore-scripts install.frozen-lockfile install.offline install.exact install.dry-run
		install.production install.dev install.optional install.peer install.save-text-lockfile install.lockfile.save`,
	keyRegistry:     "registry install.registry install.registry.url install.scopes.* install.scopes.*.url",
	keyCertificates: "install.cafile",
}}

func (b *builder) shareBunSettings() {
	file := b.configHome() + "/.bunfig.toml"
	if !b.probe.follow(file).node.exists() {
		file = b.host.Home + "/.bunfig.toml"
	}
	b.copySettings(&bun, file, ".bunfig.toml", tomlFormat)
}
