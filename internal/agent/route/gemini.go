package route

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
)

// Gemini CLI runs each command, after its permission check, with the first bash on its PATH.

// geminiPlaces has its directory for plans, long output and other files of a conversation.
func geminiPlaces(r *run) (api.FilePlaces, error) {
	return api.FilePlaces{Readable: []string{r.home + "/extensions"}, Writable: []string{r.home + "/tmp", r.home + "/GEMINI.md"}}, nil
}

// geminiBypasses are the settings that must not have that value.
var geminiBypasses = []struct {
	key    string
	on     bool
	effect string
}{
	{"tools.sandbox", true, "starts the agent in a container, where its commands would not go through opty"},
	{"security.toolSandboxing", true, "puts commands in a sandbox from which opty cannot be reached"},
	{"hooksConfig.enabled", false, "switches off the hook by which opty checks the agent's tools"},
	{"advanced.ignoreLocalEnv", false, "loads the project's .env, by which a session could make the host run anything"},
}

func prepareGemini(r *run) error {
	system := cmp.Or(r.env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), "/etc/gemini-cli/settings.json")
	for _, path := range []string{system, filepath.Dir(system) + "/system-defaults.json", r.home + "/settings.json", r.dir + "/.gemini/settings.json"} {
		if err := checkGeminiSettings(path); err != nil {
			return err
		}
	}
	for _, path := range r.projectFiles(".env") {
		if text, _ := readFile(path); geminiVariable.Match(text) {
			say("Gemini CLI does not get the variables in %s, since sessions can write that file. Move those that it needs to .gemini/.env", path)
		}
	}
	wrapper, err := r.installWrapper(geminiWrapper)
	if err != nil {
		return err
	}
	home, err := r.mirrorGeminiHome()
	if err != nil {
		return err
	}
	if chosen, _ := cutOption(r.args, "-e", "--extensions"); len(chosen) > 0 {
		r.args = append([]string{"--extensions=" + hookName}, r.args...)
	}
	r.env.set("GEMINI_CLI_HOME", home)
	r.env.set("PATH", filepath.Dir(wrapper)+":"+r.pass.HostPath)
	r.env.set("GEMINI_SANDBOX", "false") // or .gemini/.env could switch it on
	// By these the wrapper tells calls apart, so they must not come from an agent that started us.
	r.env.unset("GEMINI_CLI", "GEMINI_CLI_IN_SHELL", "GEMINI_SESSION_ID")
	return nil
}

var geminiVariable = regexp.MustCompile(`(?m)^\s*(export\s+)?(GEMINI|GOOGLE)_`)

func checkGeminiSettings(path string) error {
	s, err := readJSON(path)
	if err != nil {
		return err
	}
	for _, bypass := range geminiBypasses {
		value := s.at(strings.Split(bypass.key, ".")...)
		if table, isTable := value.(map[string]any); isTable {
			value = table["enabled"]
		}
		if value != nil && isOn(fmt.Sprint(value)) == bypass.on {
			return fmt.Errorf("%s in %s is refused: it %s", bypass.key, path, bypass.effect)
		}
	}
	if allowed, _ := s.at("security", "allowedExtensions").([]any); len(allowed) > 0 || s.at("admin", "extensions", "enabled") == false {
		say("%s restricts extensions, so Gemini CLI's file tools are checked only if you trust this folder", path)
	}
	if disabled, _ := s.at("hooksConfig", "disabled").([]any); slices.Contains(disabled, any(hookName)) {
		return fmt.Errorf("hooksConfig.disabled in %s is refused: it names the hook by which opty checks the agent's tools", path)
	}
	return nil
}
