package route

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A command of the model's begins by loading a snapshot of the user's shell, and ends by noting its directory.
var (
	claudeSnapshot = regexp.MustCompile(`^source ('[^']+'|\S+) 2>/dev/null`)
	claudeCwdFile  = regexp.MustCompile(`pwd -P >\| ('[^']+'|\S+)$`)
)

var claudeTasks = regexp.MustCompile(`^(.*/claude-\d+/([^/]+/[^/]+)/tasks)/[^/]+$`)

// wrapClaude runs outside only what Claude Code marks as its own in two ways, and what lacks the form of a command.
func wrapClaude(p pass, args []string) (int, error) {
	if len(args) != 1 {
		return 0, fmt.Errorf("the wrapper takes one argument, not %d", len(args))
	}
	script := args[0]
	if os.Getenv("CLAUDE_PROJECT_DIR") != "" && strings.HasSuffix(os.Getenv("AI_AGENT"), "_harness") && !claudeCwdFile.MatchString(script) {
		return 0, runOutside("/bin/sh", "-c", script)
	}

	var cwdFile, noted string
	script, err := replaceFile(script, claudeCwdFile, func(path string) (fd int, err error) {
		if noted, err = memoryFile(nil); err != nil {
			return 0, err
		}
		cwdFile = path
		return unix.Open(noted, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	})
	if err == nil {
		script, err = replaceFile(script, claudeSnapshot, p.openSnapshot)
	}
	if err != nil {
		return 0, err
	}
	flags := []string{"--no-tty"}
	if program := os.Getenv("CLAUDE_CODE_EXECPATH"); isFile(program) { // the snapshot's grep, find and rg are this program
		flags = append(flags, "--ro", program)
	}
	for _, dir := range p.savedOutput() {
		flags = append(flags, "--ro", dir)
	}
	shell := os.Getenv("SHELL")
	if name := filepath.Base(shell); name != "bash" && name != "zsh" {
		shell = "bash"
	}
	cmd := p.inside(evaluated(script), flags, shell, "-c", script)
	runtime.LockOSThread() // the parent-death signal follows this thread
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdin, os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	// A command that fails notes no directory, and Claude Code would take an empty file for a move.
	if dir, _ := readFile(noted); len(dir) > 0 {
		if file, err := os.OpenFile(cwdFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o600); err == nil {
			_, _ = file.Write(dir)
			_ = file.Close()
		}
	}
	return exitStatus(unix.WaitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus))), nil
}

// savedOutput returns the directories in which Claude Code keeps this conversation's long results. Our own
// output is a file in the first. The second is made now, so that all the commands are given the same things.
func (p pass) savedOutput() []string {
	output, _ := os.Readlink("/proc/self/fd/1")
	match := claudeTasks.FindStringSubmatch(output)
	if match == nil || os.MkdirAll(p.Home+"/projects/"+match[2]+"/tool-results", 0o700) != nil {
		return nil
	}
	return []string{match[1], p.Home + "/projects/" + match[2] + "/tool-results"}
}

// evaluated returns the model's command, or "".
func evaluated(script string) string {
	_, rest, _ := strings.Cut(script, " && eval ")
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(rest)) {
		if err == nil {
			command, _ := expand.Literal(&expand.Config{ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", nil }}, word)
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
	name, err := memoryFile(fmt.Appendf(nil, "__opty_path=$PATH\n%s\nPATH=$__opty_path\nunset __opty_path\n", snapshot))
	if err != nil {
		return 0, err
	}
	return unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// memoryFile returns the path of a file that lasts as long as this process.
func memoryFile(content []byte) (string, error) {
	fd, err := unix.MemfdCreate("opty", unix.MFD_CLOEXEC)
	if err != nil {
		return "", err
	}
	name := fmt.Sprint("/proc/self/fd/", fd)
	return name, os.WriteFile(name, content, 0)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
