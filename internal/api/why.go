package api

// The operations that explain a sandbox, and get things out of it. Those marked + take a directory descriptor.
const (
	OpWhy    = "why"    // + Why: Answer
	OpHints  = "hints"  //   Hints: []string
	OpOpen   = "open"   // + Open: None, with a descriptor
	OpGrants = "grants" // + Scope: Grants
	OpRevoke = "revoke" // + Revoke: Revoked
)

// Why asks about a path, or else about HOST[:PORT].
type Why struct {
	Flags
	Environ Strings `json:"environ,omitempty"`
	// Path is absolute.
	Path []byte `json:"path,omitempty"`
	Host string `json:"host,omitempty"`
}

// The values of Answer.Access. The last three are for hosts.
const (
	Writable = "writable"
	ReadOnly = "read-only"
	HeldPath = "held"
	Hidden   = "hidden"
	// Private is a path at which sessions have a file of their own, if any.
	Private = "private"
	Absent  = "absent"

	Allowed = "allowed"
	Blocked = "blocked"
	// Local is the workspace's own loopback.
	Local = "local"
)

// An Answer says whether sessions reach something.
type Answer struct {
	Access string `json:"access"`
	Reason string `json:"reason"`
	// Fix says how to change that. There is none for what is kept out on purpose.
	Fix string `json:"fix,omitempty"`
}

// Text is the answer in one line.
func (a Answer) Text() string {
	if a.Fix == "" {
		return a.Reason
	}
	return a.Reason + ". " + a.Fix
}

// Hints asks for those of a session that this operation has not given yet.
type Hints struct {
	Target
	// Wait waits until there is one, or the session has ended.
	Wait bool `json:"wait,omitempty"`
}

// Open asks for a file or directory in the private home or /tmp.
type Open struct {
	Scope
	// Path is absolute, and as sessions see it.
	Path []byte `json:"path"`
	// Into is the host's directory that the copy is to go to.
	Into []byte `json:"into"`
}

// Opened comes with the file.
type Opened struct {
	// Into is the real path of that directory.
	Into []byte `json:"into"`
}

// Grants lists what a project and profile may reach, and what it publishes.
type Grants struct {
	Allow   []Grant `json:"allow"`
	Publish []Grant `json:"publish"`
	// Remotes has the levels of --remotes, and then the URLs that they cover.
	Remotes []Grant `json:"remotes,omitempty"`
}

// A Grant is a rule or a port.
type Grant struct {
	Value string `json:"value"`
	// Source is ByCommand, or else the place in the config.
	Source string `json:"source"`
}

// ByCommand is the source of what `opty allow` or `opty publish` has granted.
const ByCommand = "command"

// Revoke takes back what allow and publish have granted.
type Revoke struct {
	Scope
	Rules []string `json:"rules,omitempty"`
	Ports []string `json:"ports,omitempty"`
	// Save also removes the rules from the project's section of the config.
	Save bool `json:"save,omitempty"`
}

// Revoked answers Revoke.
type Revoked struct {
	// Refused has a sentence for each that was not granted, or is still.
	Refused []string `json:"refused,omitempty"`
}
