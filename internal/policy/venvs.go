package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// venvNames are where a project keeps its virtual environment.
var venvNames = []string{".venv", "venv"}

// venvParts leave out whatever else shares the directory, as after `python -m venv .`.
var venvParts = []string{"pyvenv.cfg", "bin", "lib", "lib64", "include", "share"}

// interpreterParts are what a conda environment's Python needs in order to run, and to build extensions.
var interpreterParts = []string{"bin", "lib", "include", "share", "ssl", "compiler_compat"}

// mountVirtualEnvironments shows the active one, and the interpreters of the project's.
func (b *builder) mountVirtualEnvironments() {
	if active := b.inRealHome(b.getenv("VIRTUAL_ENV")); filepath.IsAbs(active) {
		if !b.reaches(active) && b.isUsersEnvironment(active, "pyvenv.cfg") {
			for _, part := range venvParts {
				b.showInHome(active+"/"+part, "toolchain", "it is the active virtual environment")
			}
			b.hideBesideToolchain(active+"/pip.conf", "pip")
		}
		b.selectInterpreter(b.probe, active)
	}
	for dir := b.request.Dir; within(dir, b.Project); dir = parentOf(dir) {
		for _, name := range venvNames {
			b.selectInterpreter(b.probe, dir+"/"+name)
		}
	}
}

// selectInterpreter shows the toolchain that a virtual environment was made from. Sessions
// can write these files, so they only ever choose among the table's rows for Python.
func (b *builder) selectInterpreter(files *probe, venv string) {
	config, err := files.read(venv + "/pyvenv.cfg")
	if err != nil {
		return
	}
	// Remaking the environment rewrites pyvenv.cfg, so the link need not be checked at each launch.
	python := newProbe().follow(venv + "/bin/python")
	named := append([]string{python.real}, python.links...)
	for line := range strings.Lines(string(config)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "home" {
			named = append(named, strings.TrimSpace(value))
		}
	}
	why := "has the interpreter of " + b.Display(venv)
	for _, path := range named {
		b.selectToolchains(path, why, func(t *toolchain) bool { return t.python })
		b.showCondaInterpreter(b.inRealHome(path), "it "+why)
	}
}

// showCondaInterpreter shows no other environment, and nothing of this one's activation, which may hold secrets.
func (b *builder) showCondaInterpreter(path, reason string) {
	prefix, _, _ := strings.Cut(path+"/", "/bin/")
	inHome, _ := strings.CutPrefix(prefix, b.host.Home+"/")
	isListed := func(t toolchain) bool {
		return slices.ContainsFunc(t.prefixes, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, inHome) })
	}
	if inHome != prefix && slices.ContainsFunc(toolchains, isListed) && b.isUsersEnvironment(prefix, "conda-meta/history") {
		for _, part := range interpreterParts {
			b.showInHome(prefix+"/"+part, "toolchain", reason)
		}
	}
}

// deadInterpreters returns the active environment's python3 if it leads out of the sandbox.
// A shell passes over such a link, and runs the next one on PATH.
func (b *builder) deadInterpreters() []string {
	link := b.inRealHome(b.getenv("VIRTUAL_ENV") + "/bin/python3")
	if b.getenv("VIRTUAL_ENV") == "" || !b.reaches(link) {
		return nil
	}
	for path, hops := link, 0; hops < maxSymlinks; hops++ {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = parentOf(path) + "/" + target
		}
		if path = b.inRealHome(target); !b.reaches(path) {
			return []string{link}
		}
	}
	return nil
}
