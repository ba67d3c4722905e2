package network

import (
	"os"
	"testing"

	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

func TestSetupOffersTheUsersRegistries(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		port := loopback.Server(t)
		e.Vars = append(e.Vars, "PATH="+harness.Bin) // no tool's built-in registry is to be allowed
		e.Write("~/.npmrc", "registry=http://user:canary@npm.test:"+port+"/\n")
		e.Write("~/.config/go/env", "GOPROXY=https://go.test,direct\nGOSUMDB=off\n")
		e.Write("~/.config/pip/pip.conf", "[global]\nindex-url = https://pip.test/simple\n")
		e.Write("~/.cargo/config.toml", "[source.mirror]\nregistry = \"sparse+https://cargo.test/\"\n")
		e.Write(".npmrc", "registry=https://project.test/\n")
		const config = "~/.config/opencode-pty/config.toml"
		rules := []string{"npm.test:" + port, "go.test", "pip.test", "cargo.test"}

		offer := e.Opty("setup").OK()
		harness.Contains(t, offer.Stdout, rules...)
		harness.Lacks(t, offer.Stdout, "canary", "project.test")
		harness.Contains(t, offer.Stderr, "opty setup --yes")
		if _, err := os.Stat(e.Path(config)); err == nil {
			t.Fatal("the config was written without consent")
		}

		fromHome := e.Command("opty", "setup", "--yes")
		fromHome.Dir = e.Home
		e.Exec(fromHome).OK()
		saved := e.Read(config)
		harness.Contains(t, saved, rules...)
		harness.Contains(t, e.Opty("setup", "--yes").OK().Stdout, "already allowed")
		harness.Equal(t, e.Read(config), saved)

		e.Vars = e.Vars[:len(e.Vars)-1]
		harness.Equal(t, e.Inside(get("npm.test", port), "--add-host", "npm.test:127.0.0.1").OK().Stdout, "host")
	})
}
