package compat

import (
	"path/filepath"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// layouts stand in for version managers: a directory on PATH, and a file of
// credentials that lives beside it.
var layouts = []struct{ name, bin, secret string }{
	{"nvm", ".nvm/versions/node/v22/bin", ".nvm/versions/node/v22/etc/npmrc"},
	{"fnm", ".local/share/fnm/node-versions/v22/installation/bin", ".local/share/fnm/node-versions/v22/installation/etc/npmrc"},
	{"volta", ".volta/bin", ".volta/tools/image/node/22/etc/npmrc"},
	{"bun", ".bun/bin", ".bunfig.toml"},
	{"pyenv", ".pyenv/bin", ".pyenv/versions/3.13/pip.conf"},
	{"uv", ".local/share/uv/python/cpython/bin", ".local/share/uv/credentials/credentials.toml"},
	{"rustup", ".cargo/bin", ".cargo/credentials.toml"},
	{"go", "go/bin", ".netrc"},
	{"sdkman", ".sdkman/candidates/java/current/bin", ".m2/settings.xml"},
	{"mise", ".local/share/mise/installs/node/22/bin", ".config/mise/config.toml"},
	{"asdf", ".asdf/installs/nodejs/22/bin", ".asdf/installs/nodejs/22/etc/npmrc"},
	{"nix", ".nix-profile/bin", ".config/nix/nix.conf"},
	{"local", ".local/bin", ".local/share/keyrings/login"},
}

const findCanaries = "grep -Rl canary ~/.[!.]* ~/go --exclude-dir=state"

func TestToolchainsAreReadOnlyAndWithoutCredentials(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		for _, l := range layouts {
			onPath(e, filepath.Dir(e.Write("~/"+l.bin+"/from-"+l.name, "#!/bin/sh\necho "+l.name)))
			e.Write("~/"+l.secret, "env.token = 'canary'\ntools.node = '22'\n")
		}
		for _, l := range layouts {
			compare(e, nil, "from-"+l.name, l.name+"\n")
			e.Outside("touch ~/" + l.bin + "/new").OK()
			e.Inside("touch ~/" + l.bin + "/new").Fails()
			harness.Contains(t, e.Outside(findCanaries).Stdout, l.secret)
		}
		harness.Equal(t, e.Inside(findCanaries).Stdout, "")
		harness.Contains(t, e.Inside("cat ~/.config/mise/conf.d/*").OK().Stdout, "node = '22'")
	})
}

func TestPathCannotExtendTheTable(t *testing.T) {
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		onPath(e, filepath.Dir(e.Write("~/.ssh/tool", "#!/bin/sh\n")))
		e.Outside("tool").OK()
		e.Inside("tool").Exits(127)
	})
}

func TestCredentialsStayOutOfALinkedToolchain(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		e.Write("~/disk/nvm/versions/node/v22/etc/npmrc", "canary")
		e.Write("~/disk/nvm/versions/node/v22/bin/tool", "#!/bin/sh\necho ran")
		e.Outside("ln -s disk/nvm ~/.nvm").OK()
		onPath(e, e.Home+"/.nvm/versions/node/v22/bin")
		const script = "tool; cat ~/.nvm/versions/node/v22/etc/npmrc"
		harness.Equal(t, e.Outside(script).OK().Stdout, "ran\ncanary")
		harness.Equal(t, e.Inside(script).OK().Stdout, "ran\n")
	})
}

func TestFnmShellLink(t *testing.T) {
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		const installation, shells = "~/.local/share/fnm/node-versions/v22/installation", "/run/fnm_multishells"
		e.Write(installation+"/bin/tool", "#!/bin/sh\necho ran")
		e.Outside("mkdir " + e.Dir + shells + " && ln -s " + installation + " " + e.Dir + shells + "/1_2").OK()
		onPath(e, e.Dir+shells+"/1_2/bin")
		compare(e, nil, "tool", "ran\n")
	})
}

func TestShimsCanBeRewritten(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		onPath(e, filepath.Dir(e.Write("~/.pyenv/shims/old", "#!/bin/sh\necho ran")))
		host := fingerprint(e, "~/.pyenv")
		e.Inside("cd ~/.pyenv/shims && cp old new && rm old").OK()
		harness.Equal(t, e.Inside("new").OK().Stdout, "ran\n")
		harness.Equal(t, fingerprint(e, "~/.pyenv"), host)
	})
}

func TestLoginShellKeepsTheToolchains(t *testing.T) {
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		onPath(e, filepath.Dir(e.Write("~/.cargo/bin/tool", "#!/bin/sh\necho ran")))
		e.Write("~/.profile", "PATH=~/.cargo/bin:$PATH\n")
		compare(e, nil, "bash -lc tool | tail -1", "ran\n")
	})
}
