package route

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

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
	switch {
	case in.Event == "UserPromptSubmit":
		return nil, p.checkMentions(in)
	case in.Event != "PreToolUse":
		return in.tell(briefing(p)), nil
	case claudeRefusedTools[in.Tool] != "":
		return nil, errors.New(claudeRefusedTools[in.Tool])
	case in.Tool == "Skill":
		if reason, _ := os.ReadFile(p.RunDir + "/" + unsafeSkill); reason != nil {
			return nil, fmt.Errorf("no skill can be used until the agent is started again, since it may have loaded this one: %s", reason)
		}
	}
	tool, isFileTool := claudeFileTools[in.Tool]
	if !isFileTool {
		return nil, nil
	}
	paths := tool.paths(in)
	if pattern, _ := in.Input["pattern"].(string); in.Tool == "Glob" && (filepath.IsAbs(pattern) || strings.Contains(pattern, "..")) {
		paths = append(paths, in.readings(globBase(pattern))...)
	}
	note, err := tool.check(p, paths)
	return in.tell(note), cmp.Or(err, p.checkNestedSkills(paths))
}

// globBase returns the directories that a pattern begins with.
func globBase(pattern string) string {
	fixed := pattern[:strings.IndexAny(pattern+"*", "*?[{")]
	return fixed[:strings.LastIndex(fixed, "/")+1]
}

// unsafeSkill is a file in the run's directory, made once a mention may have loaded a skill with hooks.
const unsafeSkill = "unsafe-skill"

var mention = regexp.MustCompile(`@"([^"]+)"|@([^\s#]+)`)

// checkMentions comes too late to refuse, since Claude Code has read the files that the prompt mentions.
func (p pass) checkMentions(in hookInput) error {
	for _, match := range mention.FindAllStringSubmatch(in.Prompt, -1) {
		if err := p.checkNestedSkills(in.readings(match[1] + match[2] + "/file")); err != nil {
			return os.WriteFile(p.RunDir+"/"+unsafeSkill, []byte(err.Error()), 0o600)
		}
	}
	return nil
}

// checkNestedSkills refuses a path above which a skill has hooks. Once a file tool has been there,
// Claude Code loads the skill, and would run its hooks outside. Sessions can write such a directory.
func (p pass) checkNestedSkills(paths []string) error {
	for _, path := range paths {
		for dir := filepath.Dir(filepath.Clean(path)); strings.HasPrefix(dir, p.Dir+"/"); dir = filepath.Dir(dir) {
			skills, _ := os.ReadDir(dir + "/.claude/skills")
			for _, skill := range skills {
				file := dir + "/.claude/skills/" + skill.Name() + "/SKILL.md"
				if text, err := readFile(file); err != nil || hasHooks(text) {
					return fmt.Errorf("%s has hooks, which Claude Code would run outside the sandbox, and sessions can write that file. "+
						"Use a command for this directory, or ask the user to move the skill to the .claude at the top", file)
				}
			}
		}
	}
	return nil
}

// hasHooks looks at a skill's front matter. Claude Code repairs YAML that is invalid, so all but
// one valid document is only searched.
func hasHooks(skill []byte) bool {
	header, _, _ := bytes.Cut(bytes.TrimSpace(skill), []byte("\n---"))
	var keys map[string]any
	if documents := yaml.NewDecoder(bytes.NewReader(header)); documents.Decode(&keys) == nil && errors.Is(documents.Decode(new(any)), io.EOF) {
		return keys["hooks"] != nil
	}
	return bytes.HasPrefix(header, []byte("---")) && (bytes.Contains(header, []byte("hooks")) || bytes.Contains(header, []byte(`\`)))
}
