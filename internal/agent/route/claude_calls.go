package route

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A command of the model's begins by loading a snapshot of the user's shell, and ends by noting its directory.
var (
	claudeSnapshot = regexp.MustCompile(`^source ('[^']+'|\S+) 2>/dev/null`)
	claudeCwdFile  = regexp.MustCompile(`pwd -P >\| ('[^']+'|\S+)$`)
)

// wrapClaude runs outside only what Claude Code marks as its own in two ways, and what lacks the form of a command.
func wrapClaude(p pass, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("the wrapper takes one argument, not %d", len(args))
	}
	script := args[0]
	if os.Getenv("CLAUDE_PROJECT_DIR") != "" && strings.HasSuffix(os.Getenv("AI_AGENT"), "_harness") && !claudeCwdFile.MatchString(script) {
		return runOutside("/bin/sh", "-c", script)
	}

	script, err := replaceFile(script, claudeCwdFile, func(path string) (int, error) {
		return unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	})
	if err == nil {
		script, err = replaceFile(script, claudeSnapshot, p.openSnapshot)
	}
	if err != nil {
		return err
	}
	flags := []string{"--no-tty"}
	if program := os.Getenv("CLAUDE_CODE_EXECPATH"); isFile(program) { // the snapshot's grep, find and rg are this program
		flags = append(flags, "--ro", program)
	}
	shell := os.Getenv("SHELL")
	if name := filepath.Base(shell); name != "bash" && name != "zsh" {
		shell = "bash"
	}
	return p.runInside(evaluated(script), flags, shell, "-c", script)
}

// evaluated returns the model's command, or "".
func evaluated(script string) string {
	_, rest, _ := strings.Cut(script, " && eval ")
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(rest)) {
		if err == nil {
			command, _ := expand.Literal(nil, word)
			return command
		}
	}
	return ""
}

// replaceFile puts a descriptor in place of the path that the pattern finds, so that no directory need be shared.
func replaceFile(script string, pattern *regexp.Regexp, open func(path string) (int, error)) (string, error) {
	at := pattern.FindStringSubmatchIndex(script)
	if at == nil {
		return script, nil
	}
	path := strings.Trim(script[at[2]:at[3]], "'")
	fd, err := open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	name, err := inherit(fd)
	return script[:at[2]] + name + script[at[3]:], err
}

// openSnapshot undoes the snapshot's PATH. That is the agent's own, which lacks the project's directories.
func (p pass) openSnapshot(path string) (int, error) {
	if filepath.Dir(path) != p.Home+"/shell-snapshots" {
		return 0, errors.New("this is not among Claude Code's snapshots")
	}
	snapshot, _ := os.ReadFile(path) // Claude Code does without one too
	fd, err := unix.MemfdCreate("snapshot", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	name := fmt.Sprint("/proc/self/fd/", fd)
	if err := os.WriteFile(name, fmt.Appendf(nil, "__opty_path=$PATH\n%s\nPATH=$__opty_path\nunset __opty_path\n", snapshot), 0); err != nil {
		return 0, err
	}
	return unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

var claudeFileTools = map[string]fileTool{
	"Read":         {"file_path", reads},
	"Glob":         {"path", reads},
	"Grep":         {"path", searches},
	"LSP":          {"filePath", reads},
	"Workflow":     {"scriptPath", reads},
	"Write":        {"file_path", writes},
	"Edit":         {"file_path", writes},
	"MultiEdit":    {"file_path", writes},
	"NotebookEdit": {"notebook_path", writes},
}

var claudeRefusedTools = map[string]string{
	"PowerShell":    "PowerShell's commands would not go through the sandbox. Use Bash",
	"EnterWorktree": "the settings of a new work tree would not be guarded. Use `git worktree add` in a command, and work there by path",
}

func claudeDenial(reason string) any {
	return settings{"hookSpecificOutput": settings{"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}}
}

func claudeHook(p pass, in hookInput) (any, error) {
	if in.Event != "PreToolUse" {
		return in.tell(briefing(p)), nil
	}
	if refusal := claudeRefusedTools[in.Tool]; refusal != "" {
		return nil, errors.New(refusal)
	}
	tool, isFileTool := claudeFileTools[in.Tool]
	if !isFileTool {
		return nil, nil
	}
	paths := tool.paths(in)
	if pattern, _ := in.Input["pattern"].(string); in.Tool == "Glob" && (filepath.IsAbs(pattern) || strings.Contains(pattern, "..")) {
		in.Input["pattern"] = pattern[:strings.LastIndex(pattern[:strings.IndexAny(pattern+"*", "*?[{")], "/")+1]
		paths = append(paths, fileTool{parameter: "pattern"}.paths(in)...)
	}
	note, err := tool.check(p, paths)
	for _, path := range paths {
		err = cmp.Or(err, p.checkNestedSkills(filepath.Clean(path)))
	}
	return in.tell(note), err
}

// checkNestedSkills refuses a path above which a skill has hooks. Once a file tool has been there,
// Claude Code loads the skill, and would run its hooks outside. Sessions can write such a directory.
func (p pass) checkNestedSkills(path string) error {
	for dir := filepath.Dir(path); strings.HasPrefix(dir, p.Dir+"/"); dir = filepath.Dir(dir) {
		skills, _ := os.ReadDir(dir + "/.claude/skills")
		for _, skill := range skills {
			file := dir + "/.claude/skills/" + skill.Name() + "/SKILL.md"
			text, err := readFile(file)
			if err != nil {
				return err
			}
			// YAML can spell the key with escapes.
			header, _, _ := bytes.Cut(bytes.TrimLeft(text, " \t\r\n"), []byte("\n---"))
			if bytes.HasPrefix(header, []byte("---")) && nestedHooks.Match(header) {
				return fmt.Errorf("%s has hooks, which Claude Code would run outside the sandbox, and sessions can write that file. "+
					"Use a command for this directory, or ask the user to move the skill to the .claude at the top", file)
			}
		}
	}
	return nil
}

var nestedHooks = regexp.MustCompile(`hooks["']?\s*:|\\[xuU\r\n]|[&?]\S*\s+["']?hooks`)
