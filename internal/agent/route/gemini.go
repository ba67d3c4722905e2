package route

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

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
	r.env.set("GEMINI_CLI_HOME", home)
	r.env.set("PATH", filepath.Dir(wrapper)+":"+r.pass.Outside)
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
	if disabled, _ := s.at("hooksConfig", "disabled").([]any); slices.Contains(disabled, any(hookCommand)) {
		return fmt.Errorf("hooksConfig.disabled in %s is refused: it names the hook by which opty checks the agent's tools", path)
	}
	return nil
}

// A command begins by setting bash's options. One of the model's then names a file for its jobs.
const geminiPreamble = "shopt -u promptvars "

var geminiJobsFile = regexp.MustCompile(`^shopt -u [a-z ]+; _bgpids_file=('[^']+'|\S+)\n`)

func wrapGemini(p pass, args []string) error {
	bash := lookUp("bash", p.Outside)
	isCommand := os.Getenv("GEMINI_CLI_IN_SHELL") != "" || slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, geminiPreamble) })
	// Scripts that begin with "env bash" come here too, such as a version manager's for Gemini CLI itself.
	if !isCommand && len(args) > 0 && isFile(args[0]) {
		if found, err := exposed(p.Token, args[0]); err == nil && len(found) == 0 {
			return runOutside(bash, args...)
		}
	}
	_, rest, _ := strings.Cut(os.Getenv("PATH"), ":")
	if err := errors.Join(os.Setenv("PATH", rest), os.Setenv("GEMINI_CLI_HOME", filepath.Dir(p.Home))); err != nil {
		return err
	}
	// Hooks get the first of these variables, and MCP servers the second. Both have a socket for their input.
	if !isCommand && (os.Getenv("GEMINI_SESSION_ID") != "" || os.Getenv("GEMINI_CLI") != "") && isSocket(0) {
		return runOutside(bash, args...)
	}
	// The jobs end with the session, so there are none to report.
	if len(args) == 2 {
		if at := geminiJobsFile.FindStringSubmatchIndex(args[1]); at != nil {
			if file, err := os.OpenFile(strings.Trim(args[1][at[2]:at[3]], "'"), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
				_ = file.Close()
			}
			args[1] = args[1][:at[2]] + os.DevNull + args[1][at[3]:]
		}
	}
	return p.runInside(nil, append([]string{"bash"}, args...)...)
}

func isSocket(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK
}

var geminiFileTools = map[string]fileTool{
	"read_file":       {"file_path", reads},
	"list_directory":  {"dir_path", reads},
	"glob":            {"dir_path", reads},
	"grep_search":     {"dir_path", searches},
	"read_many_files": {"", searches},
	"write_file":      {"file_path", writes},
	"replace":         {"file_path", writes},
}

// geminiHook can add to a tool's result only afterwards.
func geminiHook(p pass, in hookInput) (any, error) {
	if in.Event == "SessionStart" {
		return in.tell(briefing(p)), nil
	}
	tool, isFileTool := geminiFileTools[in.Tool]
	if !isFileTool {
		return nil, nil
	}
	paths := tool.paths(in)
	if given, _ := in.Input["file_path"].(string); in.Tool == "replace" && in.Event == "BeforeTool" && !filepath.IsAbs(given) && !isFile(paths[0]) {
		return nil, fmt.Errorf("%s does not exist, and this tool would look for another file of that name. Give its whole path", paths[0])
	}
	for i, path := range paths { // its own files, by way of the mirror
		if rest, found := strings.CutPrefix(path, os.Getenv("GEMINI_CLI_HOME")+"/.gemini/"); found {
			paths[i] = p.Home + "/" + rest
		}
	}
	note, err := tool.check(p, paths)
	if in.Event == "BeforeTool" {
		return nil, err
	}
	return in.tell(note), nil
}
