package policy

import (
	"strings"
)

// A settingsTable lists what programs on the host load from the top of a project, and run
// without being asked. Each row has a reader and its paths.
type settingsTable []struct{ reader, paths string }

// heldSettings are held where they exist, and reported where they appear. Directories are
// listed whole, since a list of their files would always lag behind the tools.
var heldSettings = settingsTable{
	{"OpenCode", ".opencode opencode.json opencode.jsonc tui.json tui.jsonc"},
	{"an agent with MCP", ".mcp.json"},
	{"an agent", ".agents"},
	{"Claude Code", ".claude"},
	{"Codex", ".codex"},
	{"Gemini CLI", ".gemini"},
	{"Copilot", ".github/agents .github/copilot .github/extensions .github/hooks .github/skills .github/lsp.json .github/mcp.json"},
	{"VS Code", ".vscode/mcp.json"},
	{"Cursor", ".cursor"},
	{"Windsurf", ".windsurf .devin"},
	{"Kiro", ".kiro"},
	{"Amazon Q", ".amazonq"},
	{"Roo Code", ".roo .roomodes"},
	{"Kilo", ".kilo .kilocode kilo.json kilo.jsonc"},
	{"Cline", ".cline .clinerules/hooks"},
	{"Continue", ".continue"},
	{"Qwen Code", ".qwen"},
	{"pi", ".pi"},
	{"Amp", ".amp"},
	{"Factory", ".factory"},
	{"Goose", ".goose"},
	{"Junie", ".junie"},
	{"Crush", "crush.json .crush.json crushrc .crushrc .crush/crush.json"}, // the rest of .crush is a database
	{"Aider", ".aider.conf.yml"},
	{"husky", ".husky"},
	{"lefthook", ".lefthook .lefthook-local .config/lefthook .config/lefthook-local"},
	{"overcommit", ".git-hooks"},
}

// watchedSettings are edited in ordinary work, so a change is only reported.
var watchedSettings = settingsTable{
	{"direnv", ".envrc"},
	{"mise", "mise.toml .mise.toml mise.local.toml .mise.local.toml .mise .config/mise .config/mise.toml"},
	{"VS Code", ".vscode/tasks.json .vscode/launch.json .vscode/settings.json"},
	{"Zed", ".zed/tasks.json .zed/settings.json .zed/debug.json"},
	{"pre-commit", ".pre-commit-config.yaml .pre-commit-config.yml prek.toml"},
	{"lefthook", spell("lefthook .lefthook .config/lefthook", " -local", ".yml .yaml .json .jsonc .toml")},
	{"overcommit", ".overcommit.yml .local-overcommit.yml"},
	{"hk", "hk.pkl hk.local.pkl .config/hk.pkl .config/hk.local.pkl"},
}

// Two directories in an agent's are not copied. Work trees are ordinary project files.
// Packages are read-only, since they are code that the agent loads, and too many to review.
const (
	WorkTreesDir = "worktrees"
	packagesDir  = "node_modules"
)

// spell returns each word of the first list followed by each of the second, and so on.
func spell(lists ...string) string {
	words := []string{""}
	for _, list := range lists {
		var longer []string
		for _, word := range words {
			for part := range strings.SplitSeq(list, " ") {
				longer = append(longer, word+part)
			}
		}
		words = longer
	}
	return strings.Join(words, " ")
}

// A settingsDir has the tables' paths in one directory, by their next names.
type settingsDir map[string]*settingsEntry

type settingsEntry struct {
	reader string
	held   bool
	// inner is set instead for a directory that only leads to settings.
	inner settingsDir
}

var knownSettings = func() settingsDir {
	top := settingsDir{}
	top.add(heldSettings, true)
	top.add(watchedSettings, false)
	return top
}()

func (top settingsDir) add(table settingsTable, held bool) {
	for _, row := range table {
		for path := range strings.FieldsSeq(row.paths) {
			dir := top
			if outer, name, isNested := strings.Cut(path, "/"); isNested {
				if top[outer] == nil {
					top[outer] = &settingsEntry{inner: settingsDir{}}
				}
				dir, path = top[outer].inner, name
			}
			dir[path] = &settingsEntry{reader: row.reader, held: held}
		}
	}
}
