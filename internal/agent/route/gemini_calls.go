package route

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A command begins by setting bash's options. One of the model's then names a file for its jobs.
const geminiPreamble = "shopt -u promptvars "

var (
	geminiJobsFile = regexp.MustCompile(`^shopt -u [a-z ]+; _bgpids_file=('[^']+'|\S+)\n`)
	geminiCommand  = regexp.MustCompile(`(?s)' EXIT\n(.*)\n\)\n__code=`)
)

func wrapGemini(p pass, args []string) (int, error) {
	isCommand := os.Getenv("GEMINI_CLI_IN_SHELL") != "" || slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, geminiPreamble) })
	if !isCommand && p.isHostScript(args) {
		return 0, runOutside(lookUp("bash", p.HostPath), args...)
	}
	// All that follows is done with the wrapper and the mirror.
	_, rest, _ := strings.Cut(os.Getenv("PATH"), ":")
	if err := errors.Join(os.Setenv("PATH", rest), os.Setenv("GEMINI_CLI_HOME", filepath.Dir(p.Home))); err != nil {
		return 0, err
	}
	if !isCommand && isHookOrServer() {
		return 0, runOutside(lookUp("bash", p.HostPath), args...)
	}
	var title string
	if len(args) == 2 {
		if match := geminiCommand.FindStringSubmatch(args[1]); match != nil {
			title = match[1]
		}
		args[1] = withoutJobsFile(args[1])
	}
	cmd := p.inside(title, nil, append([]string{"bash"}, args...)...)
	return 0, unix.Exec(cmd.Path, cmd.Args, cmd.Env)
}

// isHostScript is about a script that begins with "env bash", such as a version manager's for Gemini CLI itself.
func (p pass) isHostScript(args []string) bool {
	if len(args) == 0 || !isFile(args[0]) {
		return false
	}
	found, err := exposed(p.Token, args[0])
	return err == nil && len(found) == 0
}

// isHookOrServer goes by the variable that each of them gets. Both have a socket for their input, and no command has.
func isHookOrServer() bool {
	return (os.Getenv("GEMINI_SESSION_ID") != "" || os.Getenv("GEMINI_CLI") != "") && isSocket(0)
}

// withoutJobsFile leaves that file empty, since a command's jobs end with its session.
func withoutJobsFile(script string) string {
	at := geminiJobsFile.FindStringSubmatchIndex(script)
	if at == nil {
		return script
	}
	if file, err := os.OpenFile(strings.Trim(script[at[2]:at[3]], "'"), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	return script[:at[2]] + os.DevNull + script[at[3]:]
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

func geminiDenial(reason string) any { return settings{"decision": "deny", "reason": reason} }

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
