// Package tools is the one place for what the five PTY tools take and say. The
// plugin and the MCP server both offer tools.json and relay to the supervisor,
// where package agent acts and words its answers here.
package tools

import (
	"bytes"
	_ "embed" // for tools.json
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/wire"
)

// The tools' names.
const (
	NameSpawn = "pty_spawn"
	NameWrite = "pty_write"
	NameRead  = "pty_read"
	NameList  = "pty_list"
	NameKill  = "pty_kill"
)

// How many PTYs, running or ended, there may be.
const (
	MaxPerConversation = 5
	MaxPerProject      = 25
)

const (
	defaultWait = 30 * time.Second
	maxSeconds  = 3600
)

// Errors whose words programs rely on.
//
//nolint:staticcheck // models read these as sentences
var (
	ErrNotFound = errors.New("PTY session not found. pty_list shows yours")
	ErrLimit    = errors.New("PTY session limit reached. End one with pty_kill, or wait for one to exit")
	ErrDeleted  = errors.New("Session has been deleted")
)

//go:embed tools.json
var definitions []byte

// A Definition describes a tool to a model.
type Definition struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema map[string]any `json:"inputSchema"`
}

// Definitions returns the tools, in order.
func Definitions() (all []Definition, err error) {
	err = json.Unmarshal(definitions, &all)
	return all, err
}

// Spawn is the parameters of pty_spawn.
type Spawn struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
	// Workdir is opened by the caller, who sends the descriptor.
	Workdir        string `json:"workdir"`
	Description    string `json:"description"`
	Title          string `json:"title"`
	TimeoutSeconds *int64 `json:"timeoutSeconds"`
	NotifyOnExit   bool   `json:"notifyOnExit"`
}

// Launch checks the parameters against Start's limits.
func (s Spawn) Launch() (*api.Launch, error) {
	launch := &api.Launch{Argv: append([]string{s.Command}, s.Args...), Title: clip(s.Title), FixedEnv: true}
	if seconds := s.TimeoutSeconds; seconds != nil {
		if *seconds < 1 || *seconds > maxSeconds {
			return nil, fmt.Errorf("timeoutSeconds must be from 1 to the limit of %d; leave it out for no limit", maxSeconds)
		}
		launch.TimeoutMs = *seconds * 1000
	}
	return launch, wire.Start{Argv: launch.Argv}.Validate()
}

// Write is the parameters of pty_write.
type Write struct {
	api.Target
	Data *string `json:"data"`
}

// Read is the parameters of pty_read.
type Read struct {
	api.Read
	Screen      bool     `json:"screen"`
	WaitFor     string   `json:"waitFor"`
	WaitExit    bool     `json:"waitExit"`
	WaitIdleMs  int64    `json:"waitIdleMs"`
	WaitSeconds *float64 `json:"waitSeconds"`
}

// Wait returns what to wait for before reading, or nil. With waitSeconds alone,
// that is the exit.
func (r Read) Wait() (*api.Wait, error) {
	if r.WaitFor == "" && !r.WaitExit && r.WaitIdleMs == 0 && r.WaitSeconds == nil {
		return nil, nil
	}
	wait := &api.Wait{Target: r.Target, Pattern: r.WaitFor, IgnoreCase: r.IgnoreCase, Offset: r.Offset, IdleMs: r.WaitIdleMs, TimeoutMs: defaultWait.Milliseconds()}
	if seconds := r.WaitSeconds; seconds != nil {
		if *seconds < 0 || *seconds > maxSeconds {
			return nil, fmt.Errorf("waitSeconds must be from 0 to the limit of %d", maxSeconds)
		}
		wait.TimeoutMs = max(int64(*seconds*1000), 1)
	}
	return wait, nil
}

// Parse reads a tool's parameters. It refuses unknown ones, so that a model never
// believes that it has set something.
func Parse[P any](args []byte) (params P, err error) {
	if len(args) == 0 {
		return params, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(plainIntegers(args)))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&params)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return params, fmt.Errorf("the parameter %q cannot be this %s; see the tool's schema", name, clip(wrong.Value))
	}
	if err != nil {
		return params, errors.New(clip(strings.Replace(strings.TrimPrefix(err.Error(), "json: "), "field", "parameter", 1)))
	}
	return params, nil
}
