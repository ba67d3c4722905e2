package held

import (
	"os"
	"os/exec"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestHuskyInstallsInside(t *testing.T) {
	h.Need(t, "npm", "npm")
	modules := hookManagers(t)
	eachRepo(t, func(t *testing.T, e *h.Env) {
		copyModules(e, modules)
		e.Write("package.json", `{"scripts": {"prepare": "husky"}}`)
		e.Write(".husky/pre-commit", "touch hook-ran\n")
		checkInstaller(t, e, "npm run --offline prepare")
	})
}

func TestPreCommitInstallsInside(t *testing.T) {
	h.Need(t, "pre-commit", "pre-commit")
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".pre-commit-config.yaml", `repos:
  - repo: local
    hooks:
      - {id: mark, name: mark, language: system, entry: touch hook-ran, pass_filenames: false}
`)
		checkInstaller(t, e, "pre-commit install")

		// It sets unstaged changes aside as a patch, in which a deleted held file is a symlink.
		track(e, ".mcp.json")
		h.Equal(t, out(e.Inside("rm .mcp.json; echo x >> file; git add file; git commit -qm x >&2; git status --short")), "D .mcp.json")
		h.Contains(t, e.Opty("review", ".mcp.json").OK().Stdout, ".mcp.json: deleted")
	})
}

func TestLefthookInstallsInside(t *testing.T) {
	h.Need(t, "node", "nodejs")
	modules := hookManagers(t)
	eachRepo(t, func(t *testing.T, e *h.Env) {
		copyModules(e, modules)
		e.Write("lefthook.yml", "pre-commit:\n  commands:\n    mark:\n      run: touch hook-ran\n")
		checkInstaller(t, e, "node_modules/.bin/lefthook install")
	})
}

// checkInstaller commits the project's files, which describe a pre-commit hook that
// creates hook-ran. It then installs the hook inside, and checks where it runs.
func checkInstaller(t *testing.T, e *h.Env, install string) {
	// Hook managers skip a commit that changes no file.
	const commit = "echo more >> file && git commit -qm more file"
	expect := func(want bool, what string, r h.Result) {
		t.Helper()
		r.OK()
		if ran := os.Remove(e.Path("hook-ran")) == nil; ran != want {
			t.Fatalf("%s: the hook ran: %t, want %t\nstdout: %s\nstderr: %s", what, ran, want, r.Stdout, r.Stderr)
		}
	}
	e.Write(".gitignore", "node_modules\nhook-ran\n")
	expect(false, "before the install", e.Outside("git add . && git commit -qm hooks"))

	installed := e.Inside(install + " && " + commit)
	expect(true, "in the session that installed it", installed)
	expect(true, "in a later session", e.Inside(commit))
	expect(false, "on the host", e.Outside(commit))
	h.Contains(t, installed.Stderr, "opty review")

	e.Opty("review").OK()
	expect(false, "on the host, after review", e.Outside(commit))
	e.Opty("accept").OK()
	expect(true, "on the host, after accept", e.Outside(commit))
	expect(true, "inside, after accept", e.Inside(commit))
}

// hookManagers returns the node_modules directory that holds husky and lefthook.
func hookManagers(t *testing.T) string {
	modules := h.Checkout(t) + "/test/held/tools/node_modules"
	if _, err := os.Stat(modules); err != nil {
		h.Skip(t, "husky and lefthook are missing; install them with: npm ci --prefix test/held/tools")
	}
	return modules
}

// copyModules copies as the user who runs the tests, since another may not be able to read the checkout.
func copyModules(e *h.Env, modules string) {
	e.T.Helper()
	if output, err := exec.Command("cp", "-RP", modules, e.Project).CombinedOutput(); err != nil {
		e.T.Fatalf("cp: %v: %s", err, output)
	}
	e.Own(e.Path("node_modules"))
}
