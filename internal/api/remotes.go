package api

// OpRemotes grants the use of a project's remotes, or takes it back. It takes a directory descriptor.
const OpRemotes = "remotes" // + Remotes: RemotesGranted

// Remotes sets the level that `opty allow` gives a project and profile.
type Remotes struct {
	Scope
	// Level is "fetch", "push" or "all". "none" is the same as Revoke, which takes back any level.
	Level  string `json:"level"`
	Revoke bool   `json:"revoke,omitempty"`
	// Save also makes the change in the project's section of the config.
	Save bool `json:"save,omitempty"`
	// Environ says where the caller's git has its config.
	Environ Strings `json:"environ,omitempty"`
}

// RemotesGranted answers Remotes.
type RemotesGranted struct {
	// Pinned has each URL, with the file that names it as its source.
	Pinned  []Grant  `json:"pinned"`
	Notices []string `json:"notices,omitempty"`
	// Refused has a sentence if there was no grant to take back, or there still is one.
	Refused []string `json:"refused,omitempty"`
}
