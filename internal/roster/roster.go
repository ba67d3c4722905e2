// Package roster is the table of the coding agents that opty knows. It is data alone, so that
// the policy, the supervisor and the opty command can all read it.
package roster

import (
	"path/filepath"
	"slices"
)

// An Agent is one row of the table.
type Agent struct {
	// Name is its program's, and Title the one that people use.
	Name, Title string
	// Plugin says that it loads opty's plugin, and is not started by `opty agent`.
	Plugin bool
	// Tested is the version that `opty agent` is tested with.
	Tested string
	// Package is the npm package that has its version, for one that takes seconds to tell that.
	Package string
	// Settings are the names that it loads from its directory and from those above. A
	// directory's ends in a slash.
	Settings []string
	// Litter is what it installs by itself into such a directory.
	Litter map[string]Litter
	// Homes are where the user's own settings for it may be. The first that is set counts.
	Homes []Home
	// Shown are the directories of its home with files that the model is told to read or run.
	Shown []string
	// Markers are the variables that it sets for commands. None holds a secret.
	Markers []string
	// Bypasses would let commands run outside, or switch off the checks of its file tools.
	Bypasses []Bypass
}

// Litter is a list of names, and the prefix of the packages that a package.json among them may need.
type Litter struct{ Names, Packages string }

// A Home is a directory beneath the one that a variable names.
type Home struct{ Variable, Below string }

// A Bypass is a list of arguments and variables, and what they would do.
type Bypass struct{ Arguments, Variables, Effect string }

const (
	elsewhere  = "hands the work to another process, whose commands would not go through opty"
	otherTree  = "moves the agent to a directory whose settings opty does not guard. Make the directory yourself, and start there"
	noHooks    = "switches off the hook by which opty checks the agent's tools"
	ownSandbox = "starts the agent in a container, where its commands would not go through opty"
)

// The rows. OpenCode has no Shown, since its plugin names those directories itself (plugin/src/paths.ts).
var (
	Claude = Agent{
		Name: "claude", Title: "Claude Code", Tested: "2.1.358",
		Settings: []string{".claude/", ".mcp.json"},
		Homes:    []Home{{"CLAUDE_CONFIG_DIR", ""}, {"HOME", ".claude"}},
		Shown:    []string{"skills", "plugins/cache", "plugins/marketplaces", "rm-guard"},
		Markers:  []string{"CLAUDECODE", "AI_AGENT", "CLAUDE_CODE_ENTRYPOINT", "COREPACK_ENABLE_AUTO_PIN", "BUN_OPTIONS"},
		Bypasses: []Bypass{
			{"--bg --background --cloud --desktop --environment --tmux agents attach respawn", "", elsewhere},
			{"-w --worktree", "", otherTree},
			{"--bare --safe-mode", "CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE", noHooks},
			{"", "CLAUDE_CODE_SHELL_PREFIX", "is the setting that opty needs for itself"},
		},
	}
	Codex = Agent{
		Name: "codex", Title: "Codex", Tested: "0.177.3",
		Settings: []string{".codex/", ".agents/"},
		Homes:    []Home{{"CODEX_HOME", ""}, {"HOME", ".codex"}},
		Shown:    []string{"skills", "plugins/cache", "../.agents/skills"},
		Bypasses: []Bypass{
			{"--remote --cloud agents queue app-server remote-control exec-server", "CODEX_EXEC_SERVER_URL CODEX_EXEC_SERVER_NOISE_REGISTRY_URL", elsewhere},
			{"-C --cd --worktree", "", otherTree},
			{"--ignore-user-config", "", "changes how Codex chooses where commands run"},
		},
	}
	Gemini = Agent{
		Name: "gemini", Title: "Gemini CLI", Tested: "0.72.0", Package: "@google/gemini-cli",
		Settings: []string{".gemini/", ".agents/"},
		Homes:    []Home{{"GEMINI_CLI_HOME", ".gemini"}, {"HOME", ".gemini"}},
		Shown:    []string{"skills", "../.agents/skills"},
		Markers:  []string{"GEMINI_CLI", "GIT_TERMINAL_PROMPT", "GH_PROMPT_DISABLED"},
		Bypasses: []Bypass{
			{"-s --sandbox", "GEMINI_SANDBOX", ownSandbox},
			{"-w --worktree", "", otherTree},
			{"--acp --experimental-acp --experimentalAcp", "", "lets an editor choose the directory, whose settings opty would not guard"},
		},
	}
	OpenCode = Agent{
		Name: "opencode", Title: "OpenCode", Plugin: true,
		Settings: []string{".opencode/", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"},
		Homes:    []Home{{"OPENCODE_CONFIG_DIR", ""}, {"XDG_CONFIG_HOME", "opencode"}, {"HOME", ".config/opencode"}},
		Litter:   map[string]Litter{".opencode/": {".gitignore package.json package-lock.json bun.lock node_modules", "@opencode"}},
		Markers:  []string{"AGENT", "OPENCODE", "OPENCODE_TERMINAL"},
	}

	All = []Agent{Claude, Codex, Gemini, OpenCode}
)

// Unnamed is the agent that registers without a name, as the released plugin does.
const Unnamed = "opencode"

// Find returns the row with that name.
func Find(name string) (Agent, bool) {
	if i := slices.IndexFunc(All, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return All[i], true
	}
	return Agent{}, false
}

// HomeDirs returns the homes that an environment names, the one that counts first.
func (a Agent) HomeDirs(getenv func(string) string) (dirs []string) {
	for _, home := range a.Homes {
		if dir := getenv(home.Variable); dir != "" {
			dirs = append(dirs, filepath.Join(dir, home.Below))
		}
	}
	return dirs
}
