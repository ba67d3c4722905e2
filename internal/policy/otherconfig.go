package policy

import "path/filepath"

// warnOfOtherConfig is for a supervisor that was started without the caller's XDG_CONFIG_HOME,
// as by an MCP client or by cron. The caller would take its own config to be in force.
func (b *builder) warnOfOtherConfig() {
	dir := b.getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		return
	}
	file := filepath.Join(dir, "opencode-pty", "config.toml")
	if r := b.probe.follow(file); r.node.exists() && r.real != b.probe.follow(b.host.ConfigFile).real {
		b.warn("%q is not in force: the supervisor was started without your XDG_CONFIG_HOME, and reads %q. Run `opty shutdown`, or set up its service again", file, b.host.ConfigFile)
	}
}
