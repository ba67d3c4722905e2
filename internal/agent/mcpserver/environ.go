package mcpserver

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/socket"
)

// RestoreEnvironment sets those of the variables that locate the user's supervisor, config and
// state which are missing. Most MCP clients give a server little more than HOME and PATH, and
// it would then start a second supervisor, without the user's config.
func RestoreEnvironment() {
	inherited, isComplete := fromAncestors()
	setMissing(inherited)
	if os.Getenv(socket.Variable) != "" {
		return
	}
	if !isComplete {
		setMissing(client.RecallLocations())
	}
	if dir := socket.GuessRuntimeDir(); dir != "" && socket.InRuntimeDir() == "" {
		_ = os.Setenv(socket.RuntimeVariable, dir)
	}
}

func setMissing(variables map[string]string) {
	if os.Getenv(socket.RuntimeVariable) != "" { // whoever set that has chosen a socket
		delete(variables, socket.Variable)
	}
	for name, value := range variables {
		if os.Getenv(name) == "" && filepath.IsAbs(value) {
			_ = os.Setenv(name, value) // it has neither a NUL nor an empty name
		}
	}
}

// fromAncestors returns the variables of the nearest ancestor that has any, among those with our
// user and home. They may not be the client's own if a nearer one keeps its environment private.
func fromAncestors() (variables map[string]string, isComplete bool) {
	isComplete = true
	for pid := strconv.Itoa(os.Getppid()); ; {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		if field(status, "Uid:") != strconv.Itoa(os.Geteuid()) {
			return nil, false
		}
		environ, err := os.ReadFile("/proc/" + pid + "/environ")
		isComplete = isComplete && err == nil
		if variables = locationsIn(strings.Split(string(environ), "\x00")); len(variables) > 0 {
			return variables, isComplete
		}
		pid = field(status, "PPid:")
	}
}

func locationsIn(environ []string) map[string]string {
	if !slices.Contains(environ, "HOME="+os.Getenv("HOME")) {
		return nil
	}
	variables := map[string]string{}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); value != "" && (name == socket.Variable || slices.Contains(client.LocationVariables, name)) {
			variables[name] = value
		}
	}
	return variables
}

// field returns the first value of a line in /proc/PID/status.
func field(status []byte, name string) string {
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+"\t"))
	return string(rest[:max(bytes.IndexAny(rest, "\t\n"), 0)])
}
