package client

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"opencode-pty-supervisor/internal/socket"
)

// LocationVariables say where the user's socket, config and state are.
var LocationVariables = []string{socket.RuntimeVariable, "XDG_CONFIG_HOME", "XDG_STATE_HOME"}

// locations are the unusual ones that the user's supervisor was last started with. They are
// stored for `opty mcp`, which may have only HOME to go by.
type locations struct {
	Version   int               `json:"version"`
	Variables map[string]string `json:"variables"`
}

const locationsVersion = 1

func locationsFile() string { return os.Getenv("HOME") + "/.local/state/opencode-pty/locations.json" }

// rememberLocations may fail, as in a read-only home. `opty mcp` has other ways to find them.
func rememberLocations() {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return
	}
	usual := []string{socket.LoginDir(), filepath.Join(home, ".config"), filepath.Join(home, ".local/state")}
	now := locations{locationsVersion, map[string]string{}}
	for i, name := range LocationVariables {
		if value := os.Getenv(name); filepath.IsAbs(value) && filepath.Clean(value) != usual[i] {
			now.Variables[name] = value
		}
	}
	if len(now.Variables) == 0 {
		_ = os.Remove(locationsFile())
	} else if data, err := json.Marshal(now); err == nil && os.MkdirAll(filepath.Dir(locationsFile()), 0o700) == nil {
		_ = os.WriteFile(locationsFile(), data, 0o600)
	}
}

// RecallLocations returns those of LocationVariables that were stored, by name.
func RecallLocations() map[string]string {
	var stored locations
	if data, err := os.ReadFile(locationsFile()); err != nil || json.Unmarshal(data, &stored) != nil || stored.Version != locationsVersion {
		return nil
	}
	maps.DeleteFunc(stored.Variables, func(name, _ string) bool { return !slices.Contains(LocationVariables, name) })
	return stored.Variables
}
