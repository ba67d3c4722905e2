// Package api holds the parameters and replies of the operations that travel in
// Request and Reply frames. docs/protocol.md describes each.
package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"time"

	"opencode-pty-supervisor/wire"
)

// The operations, with their parameters and reply. Those marked + take a
// directory descriptor.
const (
	OpRun      = "run"      // + Launch: Started, then a session's frames
	OpStart    = "start"    // + Launch: Started
	OpList     = "list"     //   None: []Session
	OpAttach   = "attach"   //   Attach: Attached, then a session's frames
	OpSend     = "send"     //   Send: None
	OpRead     = "read"     //   Read: Page
	OpScreen   = "screen"   //   Target: Screen
	OpWait     = "wait"     //   Wait: Waited
	OpSignal   = "signal"   //   Signal: None
	OpResume   = "resume"   //   Target: None
	OpKill     = "kill"     //   Kill: Session
	OpAllow    = "allow"    // + Allow: None
	OpPublish  = "publish"  // + Publish: None
	OpDenials  = "denials"  // + Scope: []Denial
	OpPolicy   = "policy"   // + Launch: Policy
	OpExplain  = "explain"  // + Explain: []string
	OpClean    = "clean"    // + Clean: Cleaned
	OpStatus   = "status"   //   None: Status
	OpShutdown = "shutdown" //   None: None, and the connection ends with the supervisor
)

// LimitReached is the whole message of a full supervisor. Programs rely on these words.
const LimitReached = "session limit reached"

// None stands for no parameters, or a reply that only acknowledges.
type None struct{}

// Strings may hold any bytes, and so travel as base64.
type Strings []string

// MarshalJSON implements json.Marshaler. Like its inverse it works by hand, as a
// whole environment passes through on every command's path.
func (s Strings) MarshalJSON() ([]byte, error) {
	data := []byte{'['}
	for i, text := range s {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(base64.StdEncoding.AppendEncode(append(data, '"'), []byte(text)), '"')
	}
	return append(data, ']'), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Strings) UnmarshalJSON(data []byte) error {
	errShape := errors.New("expected an array of base64 strings")
	if *s = nil; string(data) == "null" {
		return nil
	}
	if data[0] != '[' {
		return errShape
	}
	list := bytes.TrimSpace(data[1 : len(data)-1])
	for decoded := []byte(nil); len(list) > 0; {
		var item []byte
		item, list, _ = bytes.Cut(list, []byte(","))
		if item = bytes.TrimSpace(item); len(item) < 2 || item[0] != '"' || item[len(item)-1] != '"' {
			return errShape
		}
		var err error
		if bytes.IndexByte(item, '\\') >= 0 { // some encoders escape "/", "+" or "="
			err = json.Unmarshal(item, &decoded)
		} else {
			decoded, err = base64.StdEncoding.AppendDecode(decoded[:0], item[1:len(item)-1])
		}
		if err != nil {
			return err
		}
		*s = append(*s, string(decoded))
	}
	return nil
}

// A Scope selects a project and profile.
type Scope struct {
	// Project is an absolute path. Empty means the git work tree around the
	// request's directory, or else that directory.
	Project string `json:"project,omitempty"`
	Profile string `json:"profile,omitempty"`
}

// Flags are what a request may add to the policy.
type Flags struct {
	Scope
	Private   bool     `json:"private,omitempty"`
	NoHistory bool     `json:"noHistory,omitempty"`
	Remotes   string   `json:"remotes,omitempty"`
	Memory    string   `json:"memory,omitempty"`
	Pids      *int64   `json:"pids,omitempty"`
	CPUs      *float64 `json:"cpus,omitempty"`
	RO        []string `json:"ro,omitempty"`
	RW        []string `json:"rw,omitempty"`
	Allow     []string `json:"allow,omitempty"`
	AddHosts  []string `json:"addHosts,omitempty"`
	Publish   []string `json:"publish,omitempty"`
	HostPorts []string `json:"hostPorts,omitempty"`
}

// A Launch describes a session to start.
type Launch struct {
	Flags
	Argv Strings `json:"argv,omitempty"`
	// Environ is the caller's environment, of which the policy passes a part.
	Environ Strings `json:"environ,omitempty"`
	// Env names further variables: NAME to pass, or NAME=VALUE to set.
	Env Strings `json:"env,omitempty"`
	// FixedEnv takes from Environ only what toolchains and the config need.
	FixedEnv bool `json:"fixedEnv,omitempty"`
	Umask    *int `json:"umask,omitempty"`
	// OpenFiles is the soft limit on descriptors, up to the supervisor's hard one.
	OpenFiles uint64 `json:"openFiles,omitempty"`
	TimeoutMs int64  `json:"timeoutMs,omitempty"`
	Title     string `json:"title,omitempty"`
	// Owner labels the session in listings.
	Owner string `json:"owner,omitempty"`
	// AgentToken names an agent, with which the session then ends.
	AgentToken string `json:"host,omitempty"`
	// Pipes replaces the terminal, which is otherwise Cols by Rows.
	Pipes       bool   `json:"pipes,omitempty"`
	MergeStderr bool   `json:"mergeStderr,omitempty"`
	Cols        uint16 `json:"cols,omitempty"`
	Rows        uint16 `json:"rows,omitempty"`
	// ExtraPipes are further descriptors for the command. A Reply with the client's end
	// follows Started for each.
	ExtraPipes []ExtraPipe `json:"extraPipes,omitempty"`
	// JobControl lets Ctrl-Z stop the command, and asks for a Stopped frame when it stops.
	JobControl bool `json:"jobControl,omitempty"`
}

// An ExtraPipe is one that the command reads at that descriptor, or with Write writes.
type ExtraPipe struct {
	FD    int  `json:"fd"`
	Write bool `json:"write,omitempty"`
}

// Started says that a session began. For pipes, the descriptors of its stdin,
// stdout and stderr come with it.
type Started struct {
	ID      string   `json:"id,omitempty"`
	Notices []string `json:"notices,omitempty"`
	// Clipboard says that the user lets sessions write the clipboard.
	Clipboard bool `json:"clipboard,omitempty"`
	// ExecStatus is 126 or 127 if the command could not be executed. There is
	// no session then, and the last notice says why.
	ExecStatus int `json:"execStatus,omitempty"`
}

// The values of Session.Status.
const (
	Running = "running"
	Killing = "killing"
	Killed  = "killed"
	Exited  = "exited"
)

// A Session describes one session, running or ended.
type Session struct {
	ID      string    `json:"id"`
	Status  string    `json:"status"`
	Started time.Time `json:"started"`
	Project string    `json:"project"`
	Profile string    `json:"profile,omitempty"`
	Command []string  `json:"command"`
	Title   string    `json:"title,omitempty"`
	Owner   string    `json:"owner,omitempty"`

	// Stopped says that a signal has stopped the command. Its status is still running.
	Stopped     bool     `json:"stopped,omitempty"`
	CPUMs       *int64   `json:"cpuMs,omitempty"`
	MemoryBytes *int64   `json:"memoryBytes,omitempty"`
	Ports       []uint16 `json:"ports,omitempty"`
	Published   []uint16 `json:"published,omitempty"`
	TotalLines  int      `json:"totalLines"`
	Notices     []string `json:"notices,omitempty"`

	// Once it has ended, ExitCode is set, with Exit or else Error.
	ExitCode *int       `json:"exitCode,omitempty"`
	TimedOut bool       `json:"timedOut,omitempty"`
	Exit     *wire.Exit `json:"exit,omitempty"`
	Error    string     `json:"error,omitempty"`
}

// A Target names a session.
type Target struct {
	ID string `json:"id"`
}

// SessionID returns the ID, for code that takes any parameters with a Target in them.
func (t Target) SessionID() string { return t.ID }

// Attach watches a session's terminal.
type Attach struct {
	Target
	ReadOnly bool   `json:"readOnly,omitempty"`
	Cols     uint16 `json:"cols,omitempty"`
	Rows     uint16 `json:"rows,omitempty"`
}

// Attached answers Attach.
type Attached struct {
	Clipboard bool `json:"clipboard,omitempty"`
}

// Send types into a session's terminal.
type Send struct {
	Target
	Data []byte `json:"data"`
}

// Read asks for lines of a session's output.
type Read struct {
	Target
	Offset     *int   `json:"offset,omitempty"`
	Limit      int    `json:"limit,omitempty"`
	Tail       int    `json:"tail,omitempty"`
	Pattern    string `json:"pattern,omitempty"`
	IgnoreCase bool   `json:"ignoreCase,omitempty"`
}

// A Line is a line of clean text. Its number counts from 0 and never changes.
type Line struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
	// Cut says that the line goes on beyond Text.
	Cut bool `json:"cut,omitempty"`
}

// A Page answers Read.
type Page struct {
	Lines      []Line `json:"lines"`
	TotalLines int    `json:"totalLines"`
	// Dropped counts the lines at the start that are no longer retained.
	Dropped    int  `json:"dropped"`
	NextOffset int  `json:"nextOffset"`
	More       bool `json:"more"`
}

// A Screen is what a terminal would show now.
type Screen struct {
	Lines     []string `json:"lines"`
	Cols      int      `json:"cols"`
	Rows      int      `json:"rows"`
	CursorRow int      `json:"cursorRow"`
	CursorCol int      `json:"cursorCol"`
	Alternate bool     `json:"alternate"`
}

// Trimmed returns the rows down to the last that is not blank.
func (s Screen) Trimmed() []string {
	lines := s.Lines
	for len(lines) > 0 && lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return lines
}

// Wait waits for a pattern, for quiet, or without either for the exit.
type Wait struct {
	Target
	Pattern    string `json:"pattern,omitempty"`
	IgnoreCase bool   `json:"ignoreCase,omitempty"`
	// Offset is the line to look from. Without it, Pattern is looked for in the
	// output since the last write.
	Offset    *int  `json:"offset,omitempty"`
	IdleMs    int64 `json:"idleMs,omitempty"`
	TimeoutMs int64 `json:"timeoutMs,omitempty"`
}

// The values of Waited.Reason.
const (
	Matched  = "matched"
	Quiet    = "quiet"
	Ended    = "ended"
	TimedOut = "timeout"
)

// Waited answers Wait.
type Waited struct {
	Reason  string  `json:"reason"`
	Line    *Line   `json:"line,omitempty"`
	Session Session `json:"session"`
}

// Signal signals a session's command.
type Signal struct {
	Target
	Signal uint8 `json:"signal"`
}

// Kill ends a session, and with Cleanup forgets it.
type Kill struct {
	Target
	Cleanup bool `json:"cleanup,omitempty"`
}

// Allow lets a workspace reach hosts for as long as it lasts.
type Allow struct {
	Scope
	Rules []string `json:"rules"`
	// Save also adds the rules to the project's section of the config, or with
	// Everywhere to its top level.
	Save       bool `json:"save,omitempty"`
	Everywhere bool `json:"everywhere,omitempty"`
}

// Publish exposes a workspace's ports on the host's loopback for as long as it lasts.
type Publish struct {
	Scope
	Ports []string `json:"ports"`
}

// A Denial is a host that sessions asked for in vain.
type Denial struct {
	Host   string    `json:"host"`
	Port   uint16    `json:"port,omitempty"`
	Reason string    `json:"reason"`
	Count  int       `json:"count"`
	Last   time.Time `json:"last"`
}

// Policy is what a session would get.
type Policy struct {
	Config  string        `json:"config"`
	Entries []PolicyEntry `json:"entries"`
	Notices []string      `json:"notices,omitempty"`
	// Registries are allow rules for the package registries that the user's settings name.
	Registries []string `json:"registries,omitempty"`
	// RoutesShell is as in Registered, for an agent that gives no name.
	RoutesShell bool `json:"opencodeShell"`
	// FileToolsUnchecked is for an agent that cannot register, since its directory is no project.
	FileToolsUnchecked bool `json:"fileToolsUnchecked,omitempty"`
}

// A PolicyEntry is one thing that a session gets, and why.
type PolicyEntry struct {
	Topic  string `json:"topic"`
	Value  string `json:"value"`
	Reason string `json:"reason"`
}

// Explain asks for the hints about a command's error messages.
type Explain struct {
	Flags
	Environ Strings  `json:"environ,omitempty"`
	Lines   []string `json:"lines"`
	// WallMs is how long the command has run. Connections that were refused meanwhile count.
	WallMs int64 `json:"wallMs,omitempty"`
}

// Clean removes the private homes of one project, or of all.
type Clean struct {
	Scope
	All bool `json:"all,omitempty"`
	// OnlyProfile spares the homes of other profiles. A supervisor that cannot do that refuses the field.
	OnlyProfile bool `json:"onlyProfile,omitempty"`
	// KeepFiles keeps a home in which sessions have made visible files.
	KeepFiles bool `json:"keepFiles,omitempty"`
	// History removes the history instead.
	History bool `json:"history,omitempty"`
}

// Cleaned lists projects by what became of their homes.
type Cleaned struct {
	Removed []string `json:"removed"`
	InUse   []string `json:"inUse"`
	// WithFiles has those that KeepFiles kept, and the host's paths of those files.
	WithFiles map[string][]string `json:"withFiles,omitempty"`
	// Holding lists the projects that have held changes, which are always kept.
	Holding []string `json:"holding,omitempty"`
}

// Status describes the supervisor.
type Status struct {
	Version     string `json:"version"`
	PID         int    `json:"pid"`
	OnDemand    bool   `json:"onDemand"`
	Sessions    int    `json:"sessions"`
	MaxSessions int    `json:"maxSessions"`
	Workspaces  int    `json:"workspaces"`
	Goroutines  int    `json:"goroutines"`
	// ClientUnit and MainProcessOnly say which clients it is pinned to.
	ClientUnit      string `json:"clientUnit,omitempty"`
	MainProcessOnly bool   `json:"mainProcessOnly,omitempty"`
	// Unenforced gives the cause and the fix for each of cgroup, memory, pids and
	// cpu that is not available.
	Unenforced map[string]string `json:"unenforced,omitempty"`
}
