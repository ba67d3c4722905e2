package api

import "encoding/json"

// The operations behind the five tools. A host is an agent's process, and an
// owner is one of its conversations.
const (
	OpHost    = "host"    // + Host: Hosted, then an Event for each notice
	OpTool    = "tool"    //   Tool (+ for pty_spawn): Ask if it was wanted, then ToolResult
	OpConfirm = "confirm" //   None: the second request on a connection that got an Ask
	OpForget  = "forget"  //   Forget: None
)

// Host registers an agent for as long as the connection lasts. Its sessions end
// with that. The request's directory is the one that the agent works in.
type Host struct {
	Flags
	Environ Strings `json:"environ,omitempty"`
	// StandIns keeps sessions from creating the files that OpenCode would load.
	StandIns bool `json:"standIns,omitempty"`
}

// Hosted answers Host.
type Hosted struct {
	// Host is the token for later requests.
	Host    string   `json:"host"`
	Project string   `json:"project"`
	Notices []string `json:"notices,omitempty"`
	// OpenCodeShell says whether the user wants the host's shell tool routed.
	OpenCodeShell bool `json:"opencodeShell"`
	// MainProcessOnly says that the supervisor refuses the host's children.
	MainProcessOnly bool `json:"mainProcessOnly,omitempty"`
}

// An Event is the exit notice of a session that was spawned with notifyOnExit.
type Event struct {
	Owner       string `json:"owner"`
	ID          string `json:"id"`
	Description string `json:"description"`
	Text        string `json:"text"`
}

// Tool calls one of the five tools.
type Tool struct {
	Host  string          `json:"host"`
	Owner string          `json:"owner"`
	Name  string          `json:"name"`
	Args  json.RawMessage `json:"args,omitempty"`
	// Ask makes pty_spawn and pty_write reply with an Ask, and wait for a confirm.
	Ask bool `json:"ask,omitempty"`
}

// A ToolReply is an Ask or a ToolResult.
type ToolReply struct {
	Ask    *Ask        `json:"ask,omitempty"`
	Result *ToolResult `json:"result,omitempty"`
}

// An Ask lists what the host must permit before the tool acts.
type Ask struct {
	Shell []string `json:"shell"`
	// ExternalDirectory is the working directory, if it is outside the project.
	ExternalDirectory string `json:"externalDirectory,omitempty"`
}

// A ToolResult is what the model reads, and the same facts as fields.
type ToolResult struct {
	Text       string `json:"text"`
	ID         string `json:"id,omitempty"`
	Status     string `json:"status,omitempty"`
	TotalLines *int   `json:"totalLines,omitempty"`
	NextOffset *int   `json:"nextOffset,omitempty"`
	ExitCode   *int   `json:"exitCode,omitempty"`
	TimedOut   *bool  `json:"timedOut,omitempty"`
}

// Forget ends and forgets an owner's sessions, and refuses it any more.
type Forget struct {
	Host  string `json:"host"`
	Owner string `json:"owner"`
}
