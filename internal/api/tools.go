package api

import "encoding/json"

// The operations behind the five tools. On the wire, an agent and its token
// are spelled "host", and a conversation "owner".
const (
	OpRegister = "host"    // + Register: Registered, then an Event for each notice
	OpTool     = "tool"    //   Tool (+ for pty_spawn): Ask if it was wanted, then ToolResult
	OpConfirm  = "confirm" //   None: the second request on a connection that got an Ask
	OpForget   = "forget"  //   Forget: None
)

// Register registers an agent for as long as the connection lasts. Its sessions end
// with that. The request's directory is the one that the agent works in.
type Register struct {
	Flags
	FilePlaces
	Environ Strings `json:"environ,omitempty"`
	// Agent names a row of the table of agents. Without it, that is roster.Unnamed.
	Agent string `json:"agent,omitempty"`
	// Placeholders keeps sessions from creating the files that the agent would load.
	Placeholders bool `json:"standIns,omitempty"`
}

// Registered answers Register.
type Registered struct {
	// Token names the agent in later requests.
	Token   string   `json:"host"`
	Project string   `json:"project"`
	Notices []string `json:"notices,omitempty"`
	// RoutesShell says whether the user wants the agent's shell tool routed.
	RoutesShell bool `json:"opencodeShell"`
	// StateDir is the supervisor's, and Guarded has the paths that are held for the agent. Both
	// are only for one that gives its name.
	StateDir string  `json:"stateDir,omitempty"`
	Guarded  Strings `json:"guarded,omitempty"`
	// MainProcessOnly says that the supervisor refuses the agent's children.
	MainProcessOnly bool `json:"mainProcessOnly,omitempty"`
}

// An Event is the exit notice of a session that was spawned with notifyOnExit.
type Event struct {
	Conversation string `json:"owner"`
	ID           string `json:"id"`
	Description  string `json:"description"`
	Text         string `json:"text"`
}

// Tool calls one of the five tools.
type Tool struct {
	Token        string          `json:"host"`
	Conversation string          `json:"owner"`
	Name         string          `json:"name"`
	Args         json.RawMessage `json:"args,omitempty"`
	// Ask makes pty_spawn and pty_write reply with an Ask, and wait for a confirm.
	Ask bool `json:"ask,omitempty"`
}

// A ToolReply is an Ask or a ToolResult.
type ToolReply struct {
	Ask    *Ask        `json:"ask,omitempty"`
	Result *ToolResult `json:"result,omitempty"`
}

// An Ask lists what the agent must permit before the tool acts.
type Ask struct {
	Shell []string `json:"shell"`
	// Shown is the whole command or input, on one line and with control characters escaped.
	Shown string `json:"shown"`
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

// Forget ends and forgets a conversation's sessions, and refuses it any more.
type Forget struct {
	Token        string `json:"host"`
	Conversation string `json:"owner"`
}
