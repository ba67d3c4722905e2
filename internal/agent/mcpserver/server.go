// Package mcpserver offers the five PTY tools over MCP, by relaying each call to
// the supervisor.
package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/version"
)

// pluginOnly is a parameter that needs an agent which can wake its model.
const pluginOnly = "notifyOnExit"

// stallLimit is how long a call waits for a supervisor that has stopped answering.
const stallLimit = 5 * time.Second

// maxError bounds an error, which may quote a parameter, in characters.
const maxError = 4096

type server struct {
	project string

	mu sync.Mutex
	// lifeline is the connection that keeps token, and our sessions, alive.
	lifeline *client.Conn
	token    string
}

// Serve runs until the transport ends, and then ends the sessions that it started.
func Serve(ctx context.Context, project string, transport mcp.Transport) error {
	definitions, err := tools.Definitions()
	if err != nil {
		return err
	}
	s := &server{project: project}
	defer s.leave()
	sdk := mcp.NewServer(&mcp.Implementation{Name: "opty", Version: version.Version}, nil)
	for _, d := range definitions {
		if properties, ok := d.InputSchema["properties"].(map[string]any); ok {
			delete(properties, pluginOnly)
		}
		readOnly := d.Name == tools.NameRead || d.Name == tools.NameList
		sdk.AddTool(&mcp.Tool{Name: d.Name, Description: d.Description, InputSchema: d.InputSchema, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}, s.handle)
	}
	return sdk.Run(ctx, transport)
}

// handle reports a failure as the tool's result, where the model can read it.
func (s *server) handle(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	defer reportProgress(ctx, request)()
	result, err := s.call(ctx, request.Params.Name, request.Params.Arguments)
	if err != nil {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: printable.Clip(err.Error(), maxError)}}}, nil
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: result.Text}}, StructuredContent: result}, nil
}

func (s *server) call(ctx context.Context, name string, args json.RawMessage) (*api.ToolResult, error) {
	var dir *os.File
	if name == tools.NameSpawn {
		spawn, err := tools.Parse[tools.Spawn](args)
		if err != nil {
			return nil, err
		}
		if spawn.NotifyOnExit {
			return nil, errors.New(pluginOnly + " is not available over MCP; use pty_read with waitExit")
		}
		if !filepath.IsAbs(spawn.Workdir) {
			spawn.Workdir = s.project + "/" + spawn.Workdir
		}
		if dir, err = client.OpenDir(spawn.Workdir); err != nil {
			return nil, err
		}
		defer dir.Close()
	}
	token, err := s.register()
	if err != nil {
		return nil, err
	}
	conn, err := client.Dial(false)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.HangUp)()
	var reply api.ToolReply
	_, err = conn.Do(client.Request{Op: api.OpTool, Params: api.Tool{Token: token, Conversation: "mcp", Name: name, Args: args}, Dir: dir, Limit: stallLimit}, &reply)
	return reply.Result, err
}

// register does so again after the supervisor has restarted.
func (s *server) register() (token string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifeline != nil && !s.lifeline.Ended() {
		return s.token, nil
	}
	dir, err := client.OpenDir(s.project)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	agent := api.Register{Environ: os.Environ()}
	agent.Project = s.project
	var registered api.Registered
	conn, _, err := client.Request{Op: api.OpRegister, Params: agent, Dir: dir, Start: true, Limit: stallLimit}.Open(&registered)
	if err != nil {
		return "", err
	}
	if s.lifeline != nil {
		s.lifeline.Close()
	}
	conn.StopWatching()
	s.token, s.lifeline = registered.Token, conn
	return s.token, nil
}

// leave returns when the supervisor has ended our sessions.
func (s *server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifeline != nil {
		s.lifeline.HangUp()
		_, _ = s.lifeline.Read()
	}
}
