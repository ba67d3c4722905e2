// Package harness runs the real binaries for tests, each test with a scratch home
// and a supervisor of its own.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Bin is the directory of the binaries under test, which every user can read.
var Bin = os.Getenv("OPTY_TEST_BIN")

// Main is a test package's TestMain. It builds the binaries, unless
// OPTY_TEST_BIN says where they are.
func Main(m *testing.M) {
	os.Exit(func() int {
		if Bin != "" {
			return m.Run()
		}
		dir, err := os.MkdirTemp("", "opty-bin-")
		if err == nil {
			defer os.RemoveAll(dir)
			err = build(dir)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		Bin = dir
		return m.Run()
	}())
}

func build(dir string) error {
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", dir+"/", "opencode-pty-supervisor/cmd/...")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, output)
	}
	return os.Chmod(dir, 0o755)
}

// Checkout returns the top of the source tree.
func Checkout(t testing.TB) string {
	t.Helper()
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir + "/go.mod"); err == nil {
			return dir
		}
	}
	t.Fatal("not inside the checkout")
	return ""
}

// Skip skips a test that this machine cannot run. In CI that is a failure.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must not skip: "+format, args...)
	}
	if skips, err := os.OpenFile(os.Getenv("OPTY_TEST_SKIPS"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		test, _, _ := strings.Cut(t.Name(), "/")
		_, _ = fmt.Fprintf(skips, "  %s: %s\n", test, fmt.Sprintf(format, args...))
		_ = skips.Close()
	}
	t.Skipf(format, args...)
}

// Need returns the path of a program, or skips and names the Debian package.
func Need(t testing.TB, program, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Skip(t, "%s is missing; install it with: apt-get install %s", program, debianPackage)
	}
	return path
}

// NeedRoot skips unless the test runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "this needs root; run the tests with sudo")
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// Lacks fails the test if text holds any part.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q must not be in:\n%s", part, text)
		}
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

// NewGit returns the prefix of a current git, or skips.
func NewGit(t testing.TB) string {
	t.Helper()
	prefix := os.Getenv("OPTY_TEST_NEW_GIT")
	if prefix == "" {
		Skip(t, "set OPTY_TEST_NEW_GIT to a directory that every user can read, made with: micromamba create -p DIR -c conda-forge git")
	}
	return prefix
}
