// Package plugin holds the OpenCode plugin, bundled from the TypeScript in src.
package plugin

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
)

//go:embed opty.bundle.js
var bundle []byte

const marker = "// Installed by `opty setup opencode`, which replaces this file.\n"

// Script returns the file to install, given the absolute paths of opty and of
// opencode-pty-client.
func Script(opty, helper string) ([]byte, error) {
	programs, err := json.Marshal(map[string]string{"opty": opty, "helper": helper})
	return fmt.Appendf(nil, "%sconst OPTY_PROGRAMS = %s;\n%s", marker, programs, bundle), err
}

// IsScript reports whether a file came from Script, of any version.
func IsScript(content []byte) bool { return bytes.HasPrefix(content, []byte(marker)) }
