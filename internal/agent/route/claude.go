package route

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
)

// Claude Code gives each shell command, after its permission check, to the program that
// CLAUDE_CODE_SHELL_PREFIX names. Settings on the command line win over the user's and the project's.

const claudeManaged = "/etc/claude-code/managed-settings"

var notAlphanumeric = regexp.MustCompile(`[^a-zA-Z0-9]`)

// claudePlaces are its plans, and for this project its memory and the output of its tasks.
func claudePlaces(r *run) (places api.FilePlaces, err error) {
	if places.Scratch, err = os.MkdirTemp("", "opty-scratch-"); err != nil {
		return places, err
	}
	r.onExit(func() { _ = os.RemoveAll(places.Scratch) })
	if places.Scratch, err = filepath.EvalSymlinks(places.Scratch); err != nil {
		return places, err
	}
	temp := os.TempDir()
	if dir := os.Getenv("CLAUDE_CODE_TMPDIR"); filepath.IsAbs(dir) {
		temp = dir
	}
	places.Readable = []string{r.home + "/CLAUDE.md", r.home + "/rules", r.home + "/agents", r.home + "/commands"}
	places.Writable = []string{r.home + "/plans"}
	for dir := r.dir; dir != "/"; dir = filepath.Dir(dir) {
		name := notAlphanumeric.ReplaceAllString(dir, "-")
		places.Readable = append(places.Readable, r.home+"/projects/"+name, fmt.Sprintf("%s/claude-%d/%s", temp, os.Getuid(), name))
		places.Writable = append(places.Writable, r.home+"/projects/"+name+"/memory")
		if _, err := os.Lstat(dir + "/.git"); err == nil {
			break
		}
	}
	return places, nil
}

func prepareClaude(r *run) error {
	given, err := r.claudeSettings()
	if err != nil {
		return err
	}
	wrapper, err := r.installWrapper(claudeWrapper)
	if err != nil {
		return err
	}
	if strings.Contains(wrapper, " -") {
		return fmt.Errorf("%q has \" -\" in it, where Claude Code would cut the path; set XDG_STATE_HOME to another directory, and run `opty shutdown`", wrapper)
	}
	if err := r.checkAddedDirs(); err != nil {
		return err
	}
	variables := map[string]string{
		"CLAUDE_CODE_SHELL_PREFIX":                   wrapper,
		"CLAUDE_CODE_SCRATCHPAD_DIR":                 r.pass.Scratch,
		"CLAUDE_CODE_DISABLE_IN_PROCESS_SHELL_READS": "1",
		// These two would move the conversation to a process that outlives this one.
		"CLAUDE_CODE_DISABLE_AGENT_VIEW":      "1",
		"CLAUDE_CODE_DISABLE_BG_EXIT_HANDOFF": "1",
	}
	for name, value := range variables {
		given.table("env")[name] = value
		r.env.set(name, value)
	}
	for _, event := range []string{"SessionStart", "SubagentStart", "UserPromptSubmit", "PreToolUse"} {
		entries, _ := given.at("hooks", event).([]any)
		given.table("hooks")[event] = append(entries, hookEntry())
	}
	// /cd would load the settings of a directory that nothing guards.
	denied, _ := given.at("permissions", "deny").([]any)
	given.table("permissions")["deny"] = append(denied, "Cd")
	given["disableAllHooks"], given.table("sandbox")["enabled"] = false, false
	// By these the wrapper knows a hook, so they must not come from an agent that started us.
	r.env.unset("CLAUDE_PROJECT_DIR", "AI_AGENT")

	// A file, since the user's own settings may have a key in them.
	data, err := json.Marshal(given)
	if err != nil {
		return err
	}
	r.args = append([]string{"--settings", r.registration.dir + "/settings.json"}, r.args...)
	return os.WriteFile(r.args[1], data, 0o600)
}

// checkAddedDirs refuses a directory from which Claude Code would load skills that sessions can write.
func (r *run) checkAddedDirs() error {
	var dirs []string
	inList := false
	for _, arg := range options(r.args) {
		value, isJoined := strings.CutPrefix(arg, "--add-dir=")
		if strings.HasPrefix(arg, "-") {
			inList = isJoined || arg == "--add-dir"
		}
		if path, err := filepath.Abs(value); inList && err == nil && arg != "--add-dir" && path != r.dir {
			if _, err := os.Stat(path); err == nil {
				dirs = append(dirs, path)
			}
		}
	}
	found, err := r.exposed(dirs...)
	if err != nil || len(found) == 0 {
		return err
	}
	return fmt.Errorf("--add-dir %q is refused: Claude Code would load skills from there, which sessions could write. List it in permissions.additionalDirectories instead", found[0])
}

// claudeSettings checks all that Claude Code will load, and takes those of --settings out of the arguments.
func (r *run) claudeSettings() (given settings, err error) {
	managed, _ := filepath.Glob(claudeManaged + ".d/*.json")
	layers := map[string]settings{}
	for _, path := range slices.Concat(managed, []string{claudeManaged + ".json", r.home + "/settings.json"},
		r.projectFiles(".claude/settings.json"), r.projectFiles(".claude/settings.local.json")) {
		if layers[path], err = readJSON(path); err != nil {
			return nil, err
		}
	}
	var values []string
	values, r.args = cutOption(r.args, "--settings")
	if given, err = r.givenSettings(values); err != nil {
		return nil, err
	}
	layers["--settings"] = given

	sandboxed := false
	for _, source := range slices.Sorted(maps.Keys(layers)) {
		if err := r.checkClaudeLayer(layers[source], source); err != nil {
			return nil, err
		}
		sandboxed = sandboxed || layers[source].at("sandbox", "enabled") == true
	}
	if sandboxed {
		say("opty takes the place of Claude Code's own sandbox, whose settings do not apply in this run")
	}
	return given, nil
}

// givenSettings reads the last value, as Claude Code does.
func (r *run) givenSettings(values []string) (settings, error) {
	if len(values) == 0 {
		return settings{}, nil
	}
	value := values[len(values)-1]
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		return parseJSON([]byte(value), "--settings")
	}
	if _, err := os.Stat(value); err != nil {
		return nil, fmt.Errorf("--settings: %w", err)
	}
	return readJSON(value)
}

func (r *run) checkClaudeLayer(s settings, source string) error {
	for _, key := range []string{"disableAllHooks", "allowManagedHooksOnly"} {
		if s[key] == true {
			return fmt.Errorf("%s in %s is refused: it switches off the hook by which opty checks the agent's tools", key, source)
		}
	}
	if strings.HasPrefix(source, claudeManaged) && s.at("sandbox", "enabled") == true {
		return fmt.Errorf("sandbox.enabled in %s is refused: opty cannot be reached from Claude Code's own sandbox", source)
	}
	variables, _ := s["env"].(map[string]any)
	getenv := func(name string) string {
		if variables[name] == nil {
			return ""
		}
		return fmt.Sprint(variables[name])
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if err := r.vetVariable(name, getenv(name), source); err != nil {
			return err
		}
	}
	return r.refuseVariables(getenv, source)
}
