// Package opencode tests `opty setup opencode`. The plugin's own tests are in plugin/test.
package opencode

import (
	"os"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

const installed = "~/.config/opencode/plugins/opty.js"

func TestMain(m *testing.M) { harness.Main(m) }

func TestSetupKeepsTheUsersFilesAndCanBeRepeatedAndUndone(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		const config = "// mine\n{ \"shell\": \"zsh\", }\n"
		e.Write("~/.config/opencode/opencode.jsonc", config)
		e.Write("~/.config/opencode/plugins/mine.js", "export default {}\n")

		said := e.Opty("setup", "opencode").OK().Stderr
		harness.Contains(t, said, "installed "+e.Path(installed), "sessions")
		harness.Lacks(t, said, "[y/N]")
		script := e.Read(installed)
		harness.Contains(t, script, `/opty"`, `/opencode-pty-client"`, "pty_spawn", "MIT License")

		e.Write(installed, script+"// from another version\n")
		e.Opty("setup", "opencode").OK()
		harness.Equal(t, e.Read(installed) == script, true)

		harness.Contains(t, e.Opty("setup", "opencode", "--remove").OK().Stderr, "removed")
		harness.Contains(t, e.Opty("setup", "opencode", "--remove").OK().Stderr, "not installed")
		harness.Equal(t, e.Outside("cd ~/.config/opencode && find . -type f | sort").OK().Stdout, "./opencode.jsonc\n./plugins/mine.js\n")
		harness.Equal(t, e.Read("~/.config/opencode/opencode.jsonc"), config)
	})
}

func TestSetupLeavesAnotherPluginOfThatName(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(installed, "// mine\n")
	harness.Contains(t, e.Opty("setup", "opencode").Exits(125).Stderr, "not installed by opty")
	harness.Contains(t, e.Opty("setup", "opencode", "--remove").Exits(125).Stderr, "not installed by opty")
	harness.Equal(t, e.Read(installed), "// mine\n")
}

func TestSetupFollowsOpenCodesVariables(t *testing.T) {
	t.Parallel()
	for variable, file := range map[string]string{"XDG_CONFIG_HOME": "opencode/plugins/opty.js", "OPENCODE_CONFIG_DIR": "plugins/opty.js"} {
		e := harness.New(t)
		e.Vars = append(e.Vars, variable+"="+e.Path("~/elsewhere"))
		e.Opty("setup", "opencode").OK()
		harness.Contains(t, e.Read("~/elsewhere/"+file), "pty_spawn")
		_, err := os.Stat(e.Path(installed))
		harness.Equal(t, os.IsNotExist(err), true)
	}
}
