// Package route is `opty agent`: it starts a coding agent so that its commands go through opty.
//
//	route.go        one run, from the checks to the cleaning up
//	registration.go the registration, and the socket on which wrappers ask for it
//	outside.go      what the agent may load on the host
//	arguments.go    the agent's command line
//	environment.go  its variables
//	settings.go     its settings in JSON
//	process.go      its process
//	wrapper.go      the program that Claude Code and Gemini CLI call for a shell
//	hook.go         what their hooks answer
//	claude*.go, codex*.go, gemini*.go     what is particular to each
//
// No route rewrites a command before the agent's own permission rules have seen it.
package route

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/roster"
)

// Exit statuses, as those of `opty run`.
const (
	statusFailed   = 125
	statusNotFound = 127
)

// A route is the code that goes with a row of the roster.
type route struct {
	// places returns what the agent's file tools may use although commands cannot.
	places func(*run) (api.FilePlaces, error)
	// prepare changes the run's arguments and environment, or refuses the run.
	prepare func(*run) error
}

var routes = map[string]route{
	roster.Claude.Name: {claudePlaces, prepareClaude},
	roster.Codex.Name:  {func(*run) (api.FilePlaces, error) { return api.FilePlaces{}, nil }, prepareCodex},
	roster.Gemini.Name: {geminiPlaces, prepareGemini},
}

// A run is one start of an agent.
type run struct {
	agent roster.Agent
	// dir is where it works, and home has the user's settings for it.
	dir, home string
	// program, args and env start it.
	program string
	args    []string
	env     environment

	registration *registration
	// pass is what each of its commands gets, but for the token.
	pass     pass
	cleanups []func()
}

// Main does the work and returns an exit status, if argv is that of `opty agent` or of a wrapper.
func Main(argv []string) (status int, isRoute bool) {
	if w, isWrapper := wrappers[filepath.Base(argv[0])]; isWrapper {
		return w.main(argv[0], argv[1:]), true
	}
	var start api.AgentStart
	if len(argv) < 3 || argv[1] != "agent" || json.Unmarshal([]byte(argv[2]), &start) != nil {
		return 0, false
	}
	status, err := runAgent(start, argv[3:])
	if err == nil {
		return status, true
	}
	if say("%v", err); errors.Is(err, errNotFound) {
		return statusNotFound, true
	}
	return statusFailed, true
}

// runAgent returns the agent's exit status once its sessions have ended too.
func runAgent(start api.AgentStart, args []string) (int, error) {
	agent, _ := roster.Find(start.Agent)
	route, known := routes[start.Agent]
	if !known {
		return 0, fmt.Errorf("there is no route for the agent %q", start.Agent)
	}
	r := &run{agent: agent, args: args, env: os.Environ()}
	defer r.cleanUp()
	if err := r.locate(start); err != nil {
		return 0, err
	}
	if err := r.refuseBypasses(); err != nil {
		return 0, err
	}
	places, err := route.places(r)
	if err != nil {
		return 0, err
	}
	if err := r.register(start, places); err != nil {
		return 0, err
	}
	for _, step := range []func(*run) error{(*run).vetEnvironment, (*run).findProgram, (*run).checkVersion, (*run).showSkills, route.prepare} {
		if err := step(r); err != nil {
			return 0, err
		}
	}
	go r.registration.serve(r.pass)
	defer r.remind(start.Scope)
	return r.execute()
}

// remind tells the user of held changes, since the commands' notices went to the model.
func (r *run) remind(scope api.Scope) {
	var reviewed api.Reviewed
	_ = client.Request{Op: api.OpReview, Params: api.Held{Scope: scope}, Dir: r.registration.workdir}.Call(&reviewed)
	if n := len(reviewed.Changes); n > 0 {
		say("held for review: %s, such as %s. The host's version is unchanged; see `opty review`", printable.Count(n, "file"), reviewed.Changes[0].Path)
	}
}

func (r *run) locate(start api.AgentStart) (err error) {
	if r.dir, err = realWorkdir(); err != nil {
		return err
	}
	homes := r.agent.HomeDirs(os.Getenv)
	if len(homes) == 0 || !filepath.IsAbs(homes[0]) {
		return fmt.Errorf("%s has no home directory: set HOME, or %s, to an absolute path", r.agent.Title, r.agent.Homes[0].Variable)
	}
	r.home = homes[0]
	r.pass = pass{Agent: r.agent.Name, Home: r.home, Dir: r.dir, UserPath: os.Getenv("PATH"), Flags: start.RunFlags}
	r.pass.Opty, err = install.Find(install.CLI)
	return err
}

func (r *run) register(start api.AgentStart, places api.FilePlaces) (err error) {
	for _, name := range r.agent.Shown {
		places.Readable = append(places.Readable, filepath.Join(r.home, name))
	}
	request := api.Register{Flags: start.Flags, Environ: os.Environ(), FilePlaces: places, Agent: r.agent.Name, Placeholders: true}
	if r.pass.Scratch = places.Scratch; places.Scratch != "" {
		request.RW, r.pass.Flags = append(request.RW, places.Scratch), append(r.pass.Flags, "--rw", places.Scratch)
	}
	if r.registration, err = newRegistration(r.dir, request, start.TrustSettings); err != nil {
		return err
	}
	r.onExit(r.registration.close)
	r.pass.Project, r.pass.Socket, r.pass.RunDir = r.registration.project, r.registration.socket, r.registration.dir
	if err := r.trySandbox(); err != nil {
		return err
	}
	return r.registration.checkSettings()
}

// trySandbox runs a first command, whose notices the user sees. That also makes the
// supervisor look at what earlier sessions have done to the settings.
func (r *run) trySandbox() error {
	p := r.registration.renew(r.pass)
	argv := p.command([]string{"--no-tty"}, "/bin/sh", "-c", ":")
	cmd := exec.Command(r.pass.Opty, argv[1:]...)
	if cmd.Stderr = os.Stderr; cmd.Run() != nil {
		return fmt.Errorf("%s was not started, since no command could run in the sandbox", r.agent.Title)
	}
	return nil
}

// showSkills also follows the user's symlinks to single skills, as installers of skills make them.
func (r *run) showSkills() error {
	for _, name := range r.agent.Shown {
		dir := filepath.Join(r.home, name)
		realDir, _ := filepath.EvalSymlinks(dir)
		r.pass.Shown = append(r.pass.Shown, dir)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			target, err := os.Readlink(dir + "/" + entry.Name())
			if !filepath.IsAbs(target) {
				target = filepath.Join(realDir, target)
			}
			// The supervisor refuses a path that leads through a symlink of a session's.
			if err == nil && isFile(target+"/SKILL.md") && !pathname.Within(target, r.pass.Project) {
				r.pass.Shown = append(r.pass.Shown, target)
			}
		}
	}
	return nil
}

func (r *run) onExit(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *run) cleanUp() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func realWorkdir() (string, error) {
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", fmt.Errorf("find the working directory: %w", err)
	}
	return dir, nil
}

// briefing is what the model is told.
func briefing(p pass) string {
	text := "Your commands run in opty's sandbox. They can write the project, " + printable.Text(p.Project) +
		", and have a home and a /tmp of their own. The user's other files, credentials and most of the network are out of reach. " +
		"A process that a command leaves behind with & is ended with it, so use your tool's own way to run one in the background. " +
		"Lines that begin with \"opty:\" say when the sandbox is the cause of a failure. Only the user can run the opty command that they name, " +
		"so pass that on and do not look for a way around."
	if p.Scratch != "" {
		text += " Keep temporary files that both commands and file tools need in " + printable.Text(p.Scratch) + "."
	}
	return text
}

func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "opty:", printable.Text(fmt.Sprintf(format, args...)))
}
