// Package install installs opty in each way that it ships, into scratch directories.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// run runs a build tool with the caller's own environment.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin", "MAKEFLAGS=")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, output)
	}
	return string(output)
}

// scratch is a directory that every user can read.
func scratch(t *testing.T) string {
	dir, err := os.MkdirTemp("", "opty-install-")
	harness.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	harness.Must(t, os.Chmod(dir, 0o755))
	return dir
}

// checkWorks uses an installation as an ordinary user, far from any checkout.
func checkWorks(t *testing.T, prefix, version string) {
	uid := os.Geteuid()
	if uid == 0 {
		uid = harness.Ordinary
	}
	// The harness looks in Bin for the programs, and these tests do not run in parallel.
	harness.Bin = prefix + "/bin"
	t.Run("works", func(t *testing.T) {
		e := harness.NewAs(t, uid)
		harness.Equal(t, e.Inside("echo made >file && cat /proc/sys/kernel/hostname").OK().Stdout, "opty\n")
		harness.Equal(t, e.Read("file"), "made\n")
		harness.Contains(t, e.Opty("--version").OK().Stdout, version)
		harness.Contains(t, e.Outside("opencode-pty-supervisor --version").OK().Stdout, version)
		harness.Contains(t, e.Opty("setup", "apparmor").OK().Stdout, prefix+"/libexec/opencode-pty-supervisor")
		harness.Contains(t, e.Read(prefix+"/share/man/man1/opty-run.1"), ".TH", "timeout")
		e.Outside("cd " + prefix + "/share && ls man/man1/opty-undo.1 man/man1/opencode-pty-supervisor.1 zsh/*/_opty fish/*/opty.fish").OK()
		harness.Contains(t, e.Exec(e.Command("bash", "-c", `. "$0" && complete -p opty`, prefix+"/share/bash-completion/completions/opty")).OK().Stdout, "opty")
		e.Outside("cd " + prefix + "/libexec && test -x opencode-pty-client && test -x opencode-pty-mcp").OK()
	})
}

func TestFromAClone(t *testing.T) {
	harness.Need(t, "git", "git")
	harness.Need(t, "make", "make")
	checkout, dir := harness.Checkout(t), scratch(t)
	if _, err := os.Stat(checkout + "/.git"); err != nil {
		harness.Skip(t, "this needs a git checkout")
	}
	run(t, dir, "git", "clone", "--quiet", "--depth=1", "file://"+checkout, "clone")
	version := strings.TrimSpace(run(t, dir+"/clone", "git", "describe", "--tags", "--always"))
	where := []string{"PREFIX=/opt/opty", "DESTDIR=" + dir + "/root"}
	run(t, dir+"/clone", append([]string{"make", "install"}, where...)...)
	harness.Must(t, os.Rename(dir+"/clone", dir+"/gone"))

	prefix := dir + "/root/opt/opty"
	checkWorks(t, prefix, version)
	harness.Contains(t, run(t, prefix, "cat", "lib/systemd/system/opencode-pty-supervisor.service"), "ExecStart=/opt/opty/libexec/opencode-pty-supervisor ")
	run(t, dir+"/gone", append([]string{"make", "uninstall"}, where...)...)
	harness.Equal(t, run(t, dir, "find", "root", "!", "-type", "d"), "")
}

func TestPackages(t *testing.T) {
	for _, tool := range []string{"make", "dpkg", "rpm", "fakeroot"} {
		harness.Need(t, tool, tool)
	}
	dist := scratch(t)
	run(t, harness.Checkout(t), "make", "dist", "DIST="+dist, "ARCHES="+runtime.GOARCH, "VERSION=v1.2.3-4-gabc")
	run(t, dist, "sha256sum", "--check", "SHA256SUMS")
	find := func(t *testing.T, pattern string) string {
		names, _ := filepath.Glob(dist + "/" + pattern)
		harness.Equal(t, len(names), 1)
		return names[0]
	}

	t.Run("deb", func(t *testing.T) {
		root := scratch(t)
		harness.Must(t, os.MkdirAll(root+"/var/lib/dpkg/updates", 0o755))
		dpkg := func(args ...string) string {
			return run(t, root, append([]string{"fakeroot", "dpkg", "--root=" + root, "--log=/dev/null", "--path-include=*"}, args...)...)
		}
		dpkg("--install", find(t, "opty_1.2.3+4.gabc_"+runtime.GOARCH+".deb"))
		harness.Contains(t, dpkg("--listfiles", "opty"), "/usr/lib/systemd/system/opencode-pty.slice", "/usr/lib/systemd/user/opencode-pty-supervisor.socket")
		checkWorks(t, root+"/usr", "v1.2.3-4-gabc")
		dpkg("--purge", "opty")
		harness.Equal(t, run(t, root, "find", ".", "-path", "./usr/*", "!", "-type", "d"), "")
	})
	t.Run("tarball", func(t *testing.T) {
		dir := scratch(t)
		run(t, dir, "tar", "-xzf", find(t, "*.tar.gz"))
		checkWorks(t, dir+"/opty-1.2.3+4.gabc", "v1.2.3-4-gabc")
	})
	t.Run("rpm", func(t *testing.T) {
		files := run(t, dist, "rpm", "--dbpath", scratch(t), "--query", "--list", "--package", find(t, "*.rpm"))
		harness.Contains(t, files, "/usr/bin/opty\n", "/usr/libexec/opencode-pty-launcher\n", "/usr/share/man/man1/opty.1\n", "/LICENSE\n")
		harness.Lacks(t, files, "/usr/bin\n", "/usr/libexec\n")
	})
}
