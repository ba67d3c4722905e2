package release

import (
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const pluginFile = "~/.config/opencode/plugins/opty.js"

var hostScenarios = []scenario{
	{"versions and help", slices.Concat(
		offersOf("opty", "-v", "--version"), offersOf(supervisor, "-v", "--version"), offersOf(helper, "-version", "--version"),
		offersOf(mcpServer, "--version"), []string{"opty help", launcher},
	), func(t *testing.T, w *world) {
		for _, argv := range [][]string{
			{"opty", "-v"}, {"opty", "--version"}, {supervisor, "-v"}, {supervisor, "--version"}, {helper, "-version"}, {helper, "--version"}, {mcpServer, "--version"},
		} {
			h.Contains(t, w.Exec(w.Command(argv...)).OK().Stdout, argv[0]+" version ")
		}
		h.Contains(t, w.Opty("help", "read").OK().Stdout, "--tail")
		h.Contains(t, w.Exec(w.Command(launcher)).Exits(2).Stderr, supervisor)
	}},
	{"completion", slices.Concat(
		[]string{"opty completion"}, offersOf("opty completion bash", "--no-descriptions"), offersOf("opty completion zsh", "--no-descriptions"),
		offersOf("opty completion fish", "--no-descriptions"), offersOf("opty completion powershell", "--no-descriptions"),
	), func(t *testing.T, w *world) {
		for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
			h.Contains(t, w.Opty("completion", shell).OK().Stdout, shell+" completion", " __complete ")
			h.Contains(t, w.Opty("completion", shell, "--no-descriptions").OK().Stdout, " __completeNoDesc ")
		}
		id := w.Start("true")
		h.Contains(t, w.Opty("__complete", "read", "").OK().Stdout, id)
	}},
	{"doctor", offersOf("opty doctor", "--json"), func(t *testing.T, w *world) {
		h.Contains(t, w.Opty("doctor").OK().Stdout, "seccomp")
		found := decode[diagnosis](t, w.Opty("doctor", "--json").OK().Stdout)
		h.Equal(t, found.Verdict == "contained" || found.Verdict == "bounded", true)
		h.Equal(t, slices.Contains(found.Checks, check{"seccomp", true}), true)
	}},
	{"shutdown", offersOf("opty shutdown"), func(t *testing.T, w *world) {
		job := w.Spawn(w.Command("opty", "run", "sh", "-c", "echo up; exec sleep 1000"))
		h.Equal(t, job.Line(), "up")
		w.Opty("shutdown").OK()
		job.Finish().Exits(143)
		w.Outside(`test ! -e "$OPTY_SOCKET"`).OK()
	}},
	{"setup", offersOf("opty setup", "-y", "--yes"), func(t *testing.T, w *world) {
		w.Vars = append(w.Vars, "PATH="+w.bin) // hides npm and pip, whose built-in registries would be allowed too
		for flag, registry := range map[string]string{"-y": "short.test", "--yes": "long.test"} {
			w.Config("")
			w.Write("~/.npmrc", "registry=https://"+registry+"/\n")
			h.Contains(t, w.Opty("setup").OK().Stdout, registry)
			h.Equal(t, w.Read(configFile), "")
			w.Opty("setup", flag).OK()
			w.shows("allow", registry)
		}
	}},
	{"setup opencode", offersOf("opty setup opencode", "--remove"), func(t *testing.T, w *world) {
		w.Opty("setup", "opencode").OK()
		h.Contains(t, w.Read(pluginFile), "pty_spawn")
		w.Opty("setup", "opencode", "--remove").OK()
		w.Outside("test ! -e " + pluginFile).OK()
	}},
	{"setup apparmor", offersOf("opty setup apparmor"), func(t *testing.T, w *world) {
		h.Contains(t, w.Opty("setup", "apparmor").OK().Stdout, "/"+supervisor, "userns")
	}},
	// A valid command line would change this host's systemd, so only the guests try
	// one. Here each flag takes part in a refusal that names another.
	{"setup service", offersOf("opty setup service", "--system", "--user", "--client-unit", "--main-process", "--remove"), func(t *testing.T, w *world) {
		for flags, want := range map[string]string{
			"--remove --user opty-test-absent":                   "--system",
			"--system --user opty-test-absent --main-process":    "--client-unit",
			"--system --user opty-test-absent --client-unit bad": ".service",
		} {
			refusal := w.Opty(append([]string{"setup", "service"}, strings.Fields(flags)...)...).Exits(125).Stderr
			h.Contains(t, refusal, want)
			h.Lacks(t, refusal, "unknown flag")
		}
	}},
}
