package release

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

const configFile = "~/.config/opencode-pty/config.toml"

// elsewhere returns flags that differ from the defaults in both project and profile.
func (w *world) elsewhere(args ...string) []string {
	return append(args, "--project", w.otherProject(), "--profile", "browser")
}

var projectScenarios = []scenario{
	{"policy", offersOf("opty policy", "--json"), func(t *testing.T, w *world) {
		h.Contains(t, w.Opty("policy").OK().Stdout, w.Project, "memory")
		h.Equal(t, w.policy().Config, w.Path(configFile))
	}},
	{"allow", offersOf("opty allow", "--project", "--profile", "--save"), func(t *testing.T, w *world) {
		port := loopback.Server(t)
		w.Config(`add_hosts = ["app.test:127.0.0.1"]`)
		w.Opty(w.elsewhere("allow", "app.test:"+port)...).OK()
		h.Equal(t, w.Inside(fetch("app.test", port), w.elsewhere()...).OK().Stdout, "host")
		w.Inside(fetch("app.test", port), "--project", w.otherProject()).Fails()
		w.Inside(fetch("app.test", port), "--profile", "browser").Fails()

		w.Opty("allow", "--save", "app.test:"+port).OK()
		w.Opty("shutdown").OK()
		h.Equal(t, w.Inside(fetch("app.test", port)).OK().Stdout, "host")
	}},
	{"publish", offersOf("opty publish", "--project", "--profile"), func(t *testing.T, w *world) {
		port := loopback.FreePort(t)
		w.startServer(port, w.elsewhere()...)
		w.Opty(w.elsewhere("publish", port)...).OK()
		h.Equal(t, w.Outside(fetch("127.0.0.1", port)).OK().Stdout, "session")
	}},
	{"denials", offersOf("opty denials", "--project", "--profile", "--json"), func(t *testing.T, w *world) {
		w.Inside("getent hosts blocked.test", w.elsewhere()...).Fails()
		h.Contains(t, w.Opty(w.elsewhere("denials")...).OK().Stdout, "blocked.test")
		h.Equal(t, decode[[]struct{ Host string }](t, w.Opty(w.elsewhere("denials", "--json")...).OK().Stdout)[0].Host, "blocked.test")
		h.Lacks(t, w.Opty("denials").OK().Stdout, "blocked.test")
	}},
	{"clean", offersOf("opty clean", "--project", "--profile", "--all"), func(_ *testing.T, w *world) {
		w.Inside("touch ~/note").OK()
		w.Inside("touch ~/note", w.elsewhere()...).OK()
		w.Opty(w.elsewhere("clean")...).OK()
		w.Inside("test ! -e ~/note && touch ~/note", w.elsewhere()...).OK()
		w.Inside("test -e ~/note").OK()
		w.Opty("clean", "--all").OK()
		w.Inside("test ! -e ~/note", w.elsewhere()...).OK()
		w.Inside("test ! -e ~/note").OK()
	}},
}
