package route

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/pathname"
)

// startParams are all of a process/start that the outer server gets. What a later version adds is dropped.
type startParams struct {
	ProcessID string            `json:"processId"`
	Argv      []string          `json:"argv"`
	Dir       string            `json:"cwd"`
	EnvPolicy settings          `json:"envPolicy,omitempty"`
	Env       map[string]string `json:"env"`
	TTY       bool              `json:"tty"`
	PipeStdin bool              `json:"pipeStdin"`
}

// A codexSandbox is the one that Codex asks for. It cannot nest in opty's, which takes its place.
type codexSandbox struct {
	Permissions struct {
		Files struct {
			Type    string
			Entries []struct{ Access string }
		} `json:"file_system"`
	}
}

// isReadOnly is what opty keeps of it. It fails for a rule that opty would silently lift.
func (s *codexSandbox) isReadOnly() (bool, error) {
	if s == nil {
		return false, nil
	}
	readOnly := s.Permissions.Files.Type == "restricted"
	for _, entry := range s.Permissions.Files.Entries {
		if entry.Access != "read" && entry.Access != "write" {
			return false, errors.New("the permissions in Codex's config deny access to some paths, which opty cannot take over. Move those to hide in opty's config")
		}
		readOnly = readOnly && entry.Access == "read"
	}
	return readOnly, nil
}

// startParams turns a command into the `opty run` for it.
func (c *connection) startParams(raw json.RawMessage) (json.RawMessage, error) {
	var request struct {
		startParams
		Sandbox  *codexSandbox
		Metadata struct{ ToolCallID string }
	}
	if err := json.Unmarshal(raw, &request); err != nil || len(request.Argv) == 0 {
		return nil, errors.New("opty does not understand this request to start a process")
	}
	start := request.startParams
	if request.Metadata.ToolCallID == "" && start.PipeStdin && slices.ContainsFunc(c.servers, func(server mcpServer) bool {
		return slices.Equal(start.Argv, append([]string{server.Transport.Command}, server.Transport.Args...))
	}) {
		return raw, nil
	}

	p := c.run.registration.renew(c.run.pass)
	if p.Refusal != "" {
		return nil, errors.New(p.Refusal)
	}
	var flags []string
	if readOnly, err := request.Sandbox.isReadOnly(); err != nil {
		return nil, err
	} else if readOnly {
		flags = []string{"--ro", p.Project}
	}
	// Codex sends only the variables that it, or the user's config, sets for commands.
	set, _ := start.EnvPolicy["set"].(map[string]any)
	env := map[string]string{"PATH": strings.Join(append(slices.Clone(c.toolDirs), p.UserPath), ":")}
	p.Shown = slices.Concat(p.Shown, c.toolDirs)
	for name, value := range set {
		env[name] = fmt.Sprint(value)
	}
	maps.Copy(env, start.Env)
	delete(env, "CODEX_SANDBOX_NETWORK_DISABLED")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		// IDs differ for each command, and sessions with other variables cannot inspect each other.
		// Without a policy they are Codex's whole environment, of which opty passes the usual part.
		if set[name] != nil || start.EnvPolicy != nil && name != "PATH" && !strings.HasSuffix(name, "_ID") {
			flags = append(flags, "--env", name)
		}
	}
	env["OPTY_SOCKET"] = p.Socket
	// A login shell would reset PATH, and the user's profile is not there to restore it.
	if len(start.Argv) == 3 && start.Argv[1] == "-lc" {
		start.Argv[1] = "-c"
	}
	// Another directory may exist only inside, as one in /tmp does.
	if dir := pathOf(start.Dir); !pathname.Within(dir, p.Project) {
		start.Argv, start.Dir = append([]string{"/bin/sh", "-c", `cd "$0" && exec "$@"`, dir}, start.Argv...), (&url.URL{Scheme: "file", Path: p.Dir}).String()
	}
	start.Argv, start.Env = p.command(flags, start.Argv...), env
	return json.Marshal(start)
}

// pathOf returns the path in a file: URL, or "".
func pathOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Path
}

// fileParams takes the sandbox out of a request for the inner server. Codex has already
// checked a patch against it.
func fileParams(method string, raw json.RawMessage) (json.RawMessage, error) {
	var params map[string]json.RawMessage
	if json.Unmarshal(raw, &params) != nil || params["sandbox"] == nil {
		return raw, nil
	}
	var sandbox *codexSandbox
	if err := json.Unmarshal(params["sandbox"], &sandbox); err != nil {
		return nil, fmt.Errorf("opty does not understand the sandbox of %s: %w", method, err)
	}
	if _, err := sandbox.isReadOnly(); err != nil {
		return nil, err
	}
	params["sandbox"] = json.RawMessage("null")
	return json.Marshal(params)
}
