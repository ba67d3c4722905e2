package api

// The operations on held changes and warnings. Those marked + take a directory descriptor.
const (
	OpReview  = "review"  // + Held: Reviewed
	OpSeen    = "seen"    // + Seen: None
	OpAccept  = "accept"  // + Accept: Decided
	OpReject  = "reject"  // + Held: Decided
	OpDismiss = "dismiss" //   Dismiss: None
)

// Held selects held changes.
type Held struct {
	Scope
	// Paths are absolute, and stand for all beneath them too. None selects every change.
	Paths Strings `json:"paths,omitempty"`
}

// Seen says what of a review has reached the user.
type Seen struct {
	Scope
	IDs     []string `json:"ids,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// Accept applies held changes that have been reviewed.
type Accept struct {
	Held
	// IDs, if given, count in place of those that were marked as seen.
	IDs []string `json:"ids,omitempty"`
	// Environ says where the caller's git has the rules that rewrite an accepted URL.
	Environ Strings `json:"environ,omitempty"`
}

// The values of HeldChange.Status.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
)

// Reviewed answers review.
type Reviewed struct {
	Changes []HeldChange `json:"changes"`
	// Notices are the warnings that the user has not seen.
	Notices []string `json:"notices,omitempty"`
}

// A HeldChange is a file that differs between the host and the sessions.
type HeldChange struct {
	// Path is relative to the project, if it is in that.
	Path   string `json:"path"`
	Status string `json:"status"`
	// Diff is the text to show, with control characters escaped.
	Diff string `json:"diff"`
	// ID stands for this very content. It is absent if the reply had no room for the diff.
	ID string `json:"id,omitempty"`
	// Private says that a --private session made the change.
	Private bool `json:"private,omitempty"`
	// Refusal says why the change can only be rejected.
	Refusal string `json:"refusal,omitempty"`
}

// Decided answers accept and reject.
type Decided struct {
	Paths []string `json:"paths"`
	// Refused has a sentence for each change that was left as it is.
	Refused []string `json:"refused,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// Dismiss says that the user has seen these notices of a session, so that no warning among
// them is shown again.
type Dismiss struct {
	Target
	Notices []string `json:"notices"`
}
