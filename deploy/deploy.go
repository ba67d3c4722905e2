// Package deploy holds the files that `opty setup` puts in place. They name the
// supervisor where the packages install it.
package deploy

import (
	_ "embed"
	"fmt"
	"strings"
	"unicode"
)

const packagedSupervisor = "/usr/libexec/opencode-pty-supervisor"

// The files.
var (
	// Slice is a copy of the one at the top of the tree, which embed cannot reach.
	//go:embed opencode-pty.slice
	Slice string
	//go:embed opencode.slice
	ParentSlice string
	//go:embed system/opencode-pty-supervisor.service
	SystemService string
	//go:embed system/client-pidfile.conf
	ClientPIDFile string
	//go:embed user/opencode-pty-supervisor.service
	UserService string
	//go:embed user/opencode-pty-supervisor.socket
	UserSocket string
	//go:embed apparmor.profile
	AppArmor string
)

// Unit returns a unit's text for the supervisor at path.
func Unit(text, path string) (string, error) {
	if err := checkPath(path, `"'\$`); err != nil {
		return "", err
	}
	path = strings.ReplaceAll(path, "%", "%%")
	if strings.Contains(path, " ") {
		path = `"` + path + `"`
	}
	return strings.ReplaceAll(text, packagedSupervisor, path), nil
}

// Profile returns the AppArmor profile for the supervisor at path.
func Profile(path string) (string, error) {
	if err := checkPath(path, `"\*?[]{}^`); err != nil {
		return "", err
	}
	return strings.ReplaceAll(AppArmor, packagedSupervisor, path), nil
}

func checkPath(path, special string) error {
	if strings.ContainsAny(path, special) || strings.ContainsFunc(path, unicode.IsControl) {
		return fmt.Errorf("the supervisor's path %q has a control character or one of %s; install opty under a plainer one", path, special)
	}
	return nil
}
