// Package install finds opty's other programs.
package install

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The programs.
const (
	CLI        = "opty"
	Supervisor = "opencode-pty-supervisor"
	Launcher   = "opencode-pty-launcher"
	Client     = "opencode-pty-client"
	MCP        = "opencode-pty-mcp"
)

// Find returns the path of a program, which is beside this one or in its
// installation's libexec or bin. PATH is never searched.
func Find(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(self)
	for _, relative := range []string{".", "../libexec", "../bin"} {
		if path := filepath.Join(dir, relative, name); unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither in %s nor in ../libexec (ENOENT); run `make build`, or install opty again", name, dir)
}

// All returns the paths of the programs that are installed.
func All() (paths []string) {
	for _, name := range []string{CLI, Supervisor, Launcher, Client, MCP} {
		if path, err := Find(name); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}
