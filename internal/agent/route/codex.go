package route

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Codex sends its commands and its file operations, after its permission check, to the
// exec-server that CODEX_EXEC_SERVER_URL names. It then has no way to run them itself.

func prepareCodex(r *run) error {
	if _, err := os.Stat(r.home + "/environments.toml"); err == nil {
		return fmt.Errorf("%s/environments.toml is refused: it chooses where Codex runs commands, and wins over opty's choice. Rename it to use `opty agent`", r.home)
	}
	layers, err := r.codexLayers()
	if err != nil {
		return err
	}
	servers := r.codexServers(layers)
	address, stop, err := serveCodex(r, servers)
	if err != nil {
		return err
	}
	r.onExit(stop)
	r.env.set("CODEX_EXEC_SERVER_URL", address)
	r.env.set("NO_PROXY", strings.TrimPrefix(r.env.get("NO_PROXY")+","+r.env.get("no_proxy")+",127.0.0.1", ",,"))

	instructions, hasMode := "", false
	for _, layer := range layers {
		if text, _ := layer["developer_instructions"].(string); text != "" {
			instructions = text + "\n\n"
		}
		hasMode = hasMode || layer["sandbox_mode"] != nil || layer["default_permissions"] != nil
	}
	overrides := []string{"developer_instructions=" + quoteTOML(instructions+briefing(r.pass))}
	if !hasMode { // Codex would make a project read-only unless the user has said that it is trusted
		overrides = append(overrides, `sandbox_mode="workspace-write"`)
	}
	var moved []string
	for _, server := range servers {
		moved = append(moved, fmt.Sprintf(`%s={environment_id="remote",cwd=%s}`, quoteTOML(server.Name), quoteTOML(server.Transport.Dir)))
	}
	if len(moved) > 0 {
		overrides = append(overrides, "mcp_servers={"+strings.Join(moved, ",")+"}")
	}
	r.override(overrides)
	return nil
}

// override puts all of -c in front, in an order in which ours neither replace the user's nor are replaced.
func (r *run) override(ours []string) {
	theirs, rest := cutOption(r.args, "-c", "--config")
	theirs = slices.DeleteFunc(theirs, func(override string) bool { return strings.HasPrefix(override, "developer_instructions=") })
	r.args = append(configFlags(slices.Concat(ours, theirs)), rest...)
}

func configFlags(overrides []string) (flags []string) {
	for _, override := range overrides {
		flags = append(flags, "-c", override)
	}
	return flags
}

// quoteTOML makes use of a JSON string being one in TOML too.
func quoteTOML(text string) string {
	quoted, _ := json.Marshal(text)
	return strings.ReplaceAll(string(quoted), "\x7f", `\u007f`)
}

// codexLayers returns its settings, the one that wins last.
func (r *run) codexLayers() (layers []settings, err error) {
	paths := []string{"/etc/codex/config.toml", r.home + "/config.toml"}
	profiles, _ := cutOption(r.args, "-p", "--profile")
	for _, profile := range profiles {
		paths = append(paths, r.home+"/"+profile+".config.toml")
	}
	project := r.projectFiles(".codex/config.toml")
	slices.Reverse(project)
	for _, path := range append(paths, project...) {
		layer := settings{}
		data, err := readFile(path)
		if err == nil {
			err = toml.Unmarshal(data, &layer)
		}
		if err != nil {
			return nil, fmt.Errorf("%s cannot be read, so opty cannot check it: %w", path, err)
		}
		if slices.Contains(project, path) && layer["developer_instructions"] != nil && !r.codexTrusts(layers[:len(paths)]) {
			say("the developer_instructions in %s are left out, since your config does not mark this project as trusted", path)
			delete(layer, "developer_instructions")
		}
		layers = append(layers, layer)
	}
	overrides, _ := cutOption(r.args, "-c", "--config")
	for _, override := range overrides {
		layer := settings{}
		if key, value, _ := strings.Cut(override, "="); toml.Unmarshal([]byte(override), &layer) != nil {
			_ = toml.Unmarshal([]byte(key+"="+quoteTOML(value)), &layer) // Codex takes it for a string
		}
		layers = append(layers, layer)
	}
	return layers, nil
}

// codexTrusts goes by the nearest directory of the project that the user's settings have a verdict on.
func (r *run) codexTrusts(user []settings) bool {
	for _, dir := range r.projectFiles("") {
		for _, layer := range slices.Backward(user) {
			if level := layer.at("projects", dir, "trust_level"); level != nil {
				return level == "trusted"
			}
		}
	}
	return false
}

// An mcpServer is an element of what `codex mcp list --json` prints.
type mcpServer struct {
	Name      string
	Enabled   bool
	Transport struct {
		Type, Command string
		Args          []string
		Dir           string `json:"cwd"`
	}
}

// codexServers returns the MCP servers that Codex would start itself. It can now start them only
// through the exec-server, which runs these, and nothing else, on the host.
func (r *run) codexServers(layers []settings) []mcpServer {
	configured := map[string]any{}
	for _, layer := range layers {
		table, _ := layer["mcp_servers"].(map[string]any)
		maps.Copy(configured, table)
	}
	overrides, _ := cutOption(r.args, "-c", "--config")
	flags := configFlags(overrides)
	if profiles, _ := cutOption(r.args, "-p", "--profile"); len(profiles) > 0 {
		flags = append(flags, "--profile", profiles[len(profiles)-1])
	}
	var servers []mcpServer
	output, err := r.ask(r.dir, append(flags, "mcp", "list", "--json")...)
	if err == nil {
		err = json.Unmarshal(output, &servers)
	}
	if err != nil && len(configured) > 0 {
		say("Codex cannot start MCP servers in this run, since `codex mcp list --json` failed: %v", err)
	}
	var started []mcpServer
	for _, server := range servers {
		switch {
		case !server.Enabled || server.Transport.Type != "stdio":
		case configured[server.Name] == nil:
			say("Codex cannot start the MCP server %q in this run, since a plugin defines it. Add it to %s/config.toml to use it", server.Name, r.home)
		default:
			if !strings.HasPrefix(server.Transport.Dir, "/") {
				server.Transport.Dir = strings.TrimSuffix(r.dir+"/"+server.Transport.Dir, "/")
			}
			started = append(started, server)
		}
	}
	return started
}
