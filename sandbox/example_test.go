//go:build !race

// A program that is built with the race detector cannot be its own launcher.

package sandbox_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"syscall"

	"opencode-pty-supervisor/sandbox"
)

// This runs a command that sees the host's programs, read-only, and none of its other files.
//
// NewRuntime takes the path of opencode-pty-launcher. Here the program is its own
// launcher instead, by starting with:
//
//	if os.Args[0] == "opencode-pty-launcher" {
//		os.Exit(sandbox.Main())
//	}
func Example() {
	runtime, err := sandbox.NewRuntime("/proc/self/exe")
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()
	workspace, err := runtime.NewWorkspace(1000, 1000)
	if err != nil {
		log.Fatal(err)
	}
	defer workspace.Close()

	plan := sandbox.Plan{Mounts: []sandbox.Mount{
		{Kind: sandbox.MountProc, Path: "/proc"},
		{Kind: sandbox.MountDevice, Path: "/dev/null", Source: "/dev/null"},
		{Kind: sandbox.MountFile, Path: "/greeting", Source: "hello\n"},
	}}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		// A Source must have no symlink in it, and a host may lack some of these.
		if source, err := filepath.EvalSymlinks(path); err == nil {
			plan.Mounts = append(plan.Mounts, sandbox.Mount{Kind: sandbox.MountReadOnly, Path: path, Source: source})
		}
	}
	launcher, err := workspace.NewLauncher(plan, "")
	if err != nil {
		log.Fatal(err)
	}
	defer launcher.Close()

	// The launcher refuses to start the command in any other directory than this one.
	var dir syscall.Stat_t
	if err := syscall.Stat("/usr", &dir); err != nil {
		log.Fatal(err)
	}
	stdio, err := launcher.Start(sandbox.Command{
		Argv:  []string{"sh", "-c", "cat /greeting; id -u; test -e /home || echo no /home; test -w . || echo read-only $PWD; exit 3"},
		Env:   []string{"PATH=/usr/bin:/bin"},
		Dir:   "/usr",
		DirID: sandbox.FileID{Device: dir.Dev, Inode: dir.Ino},

		MergeStderr: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer stdio.Stdin.Close()
	defer stdio.Stdout.Close()
	defer stdio.Stderr.Close()

	if _, err := io.Copy(os.Stdout, stdio.Stdout); err != nil {
		log.Fatal(err)
	}
	outcome, err := launcher.Wait(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("exit status", outcome.Status.ExitStatus())

	// Output:
	// hello
	// 1000
	// no /home
	// read-only /usr
	// exit status 3
}
