package route

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/install"
)

// Programs on the host load code from what these variables name. A search path loses the
// entries that sessions could write, and any other such value is refused.
var (
	searchPaths = []string{"PATH", "LD_LIBRARY_PATH", "NODE_PATH", "PYTHONPATH"}
	loadedFiles = []string{"BASH_ENV", "ENV", "ZDOTDIR", "LD_PRELOAD", "LD_AUDIT", "CLAUDE_CODE_SHELL", "SHELL"}
)

var errNotFound = errors.New("not found on PATH")

// exposed returns those of the paths that a session could have written. A relative one counts.
func exposed(token string, paths ...string) ([]string, error) {
	var found api.Strings
	err := client.Request{Op: api.OpVet, Params: api.Vet{Token: token, Paths: paths}}.Call(&found)
	return found, err
}

func (r *run) exposed(paths ...string) ([]string, error) {
	token, err := r.registration.live()
	if err != nil {
		return nil, err
	}
	return exposed(token, paths...)
}

func (r *run) vetEnvironment() error {
	for _, name := range searchPaths {
		entries := filepath.SplitList(r.env.get(name))
		dropped, err := r.exposed(entries...)
		if err != nil {
			return err
		}
		kept := slices.DeleteFunc(entries, func(entry string) bool { return slices.Contains(dropped, entry) })
		if r.env.unset(name); len(kept) > 0 {
			r.env.set(name, strings.Join(kept, ":"))
		}
	}
	r.pass.HostPath = r.env.get("PATH")
	for _, name := range append(loadedFiles, "NODE_OPTIONS") {
		if err := r.vetVariable(name, r.env.get(name), "the environment"); err != nil {
			return err
		}
	}
	return nil
}

// loadsModule matches the options of Node that load code.
var loadsModule = regexp.MustCompile(`(?:^|\s)(?:-r|--require|--import|--loader|--experimental-loader|--env-file)[= ]+"?(?:file://)?([^\s"]+)`)

// vetVariable refuses a variable by which the host would run what a session can write.
func (r *run) vetVariable(name, value, source string) error {
	var paths []string
	switch {
	case name == "NODE_OPTIONS":
		for _, match := range loadsModule.FindAllStringSubmatch(value, -1) {
			paths = append(paths, match[1])
		}
	case name == "LD_PRELOAD" || name == "LD_AUDIT": // a bare name is looked for in the system's directories
		paths = strings.FieldsFunc(value, func(c rune) bool { return c == ':' || c == ' ' })
		paths = slices.DeleteFunc(paths, func(path string) bool { return !strings.Contains(path, "/") })
	case name == "ENV" && !strings.ContainsAny(value, "/."): // far more often "production" than a file
	case slices.Contains(searchPaths, name):
		paths = filepath.SplitList(value)
	case slices.Contains(loadedFiles, name) && value != "":
		paths = []string{value}
	}
	if len(paths) == 0 {
		return nil
	}
	found, err := r.exposed(paths...)
	if err != nil || len(found) == 0 {
		return err
	}
	return fmt.Errorf("%s in %s names %q, which sessions could write, and %s would run that outside the sandbox. Remove it, or name an absolute path outside the project",
		name, source, found[0], r.agent.Title)
}

// findProgram also makes sure that no session can replace opty's own programs.
func (r *run) findProgram() error {
	if r.program = lookUp(r.agent.Name, r.pass.HostPath); r.program == "" {
		if skipped := lookUp(r.agent.Name, r.pass.UserPath); skipped != "" {
			return fmt.Errorf("%q is where sessions could write, so it must not run outside the sandbox; install %s elsewhere", skipped, r.agent.Title)
		}
		return fmt.Errorf("%s: %w; install %s first", r.agent.Name, errNotFound, r.agent.Title)
	}
	found, err := r.exposed(slices.Concat([]string{r.program}, interpreters(r.program, r.pass.HostPath), install.All())...)
	if err != nil || len(found) == 0 {
		return err
	}
	return fmt.Errorf("%q is, or leads to, where sessions could write, so it must not run outside the sandbox; install it elsewhere", found[0])
}

func lookUp(name, path string) string {
	for _, dir := range filepath.SplitList(path) {
		program := filepath.Join(dir, name)
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && unix.Access(program, unix.X_OK) == nil {
			return program
		}
	}
	return ""
}

// interpreters returns the programs that a script's first line names.
func interpreters(script, path string) (programs []string) {
	file, err := os.Open(script)
	if err != nil {
		return nil
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n')
	line, isScript := strings.CutPrefix(line, "#!")
	for i, word := range strings.Fields(line) {
		if found := lookUp(word, path); isScript && found != "" {
			programs = append(programs, found)
		} else if isScript && i == 0 {
			programs = append(programs, word)
		}
	}
	return programs
}

// ask runs the agent's program for its output.
func (r *run) ask(dir string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, r.program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, r.env, time.Second
	return cmd.Output()
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+[-+.\w]*`)

func (r *run) version() string {
	program, _ := filepath.EvalSymlinks(r.program)
	if manifest, _ := readJSON(filepath.Dir(program) + "/../package.json"); r.agent.Package != "" && manifest["name"] == r.agent.Package {
		return fmt.Sprint(manifest["version"])
	}
	output, _ := r.ask("/", "--version") // there it finds no project's settings
	return string(versionNumber.Find(output))
}

func (r *run) checkVersion() error {
	if version := cmp.Or(r.version(), "of an unknown version"); version != r.agent.Tested {
		say("%s %s was not tested with opty, only %s. To check that its commands are inside, have it run: echo $OPTY", r.agent.Title, version, r.agent.Tested)
	}
	return nil
}
