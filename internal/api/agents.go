package api

// The operations behind `opty agent`, for an agent that is registered.
const (
	OpVet           = "vet"      // Vet: Strings, those of the paths that a session could have written or redirected
	OpCheckSettings = "settings" // CheckSettings: None, or an error if a session may have written the agent's settings
)

// Vet asks whether paths may decide what runs on the host.
type Vet struct {
	Token string  `json:"host"`
	Paths Strings `json:"paths"`
}

// CheckSettings is about the names that the agent loads from its directory and those above.
type CheckSettings struct {
	Token string `json:"host"`
	// Trust says that the user has read them, and vouches for them.
	Trust bool `json:"trust,omitempty"`
}

// An AgentStart is what `opty agent` hands to the program that does its work.
type AgentStart struct {
	Flags
	Agent         string `json:"agent"`
	TrustSettings bool   `json:"trustSettings,omitempty"`
	// RunFlags are the same flags, as `opty run` takes them.
	RunFlags Strings `json:"runFlags,omitempty"`
}
