package api

// OpCheckFile says whether an agent's own file tools, which run outside, may use some paths.
const OpCheckFile = "files" // CheckFile: FileVerdict

// FilePlaces are an agent's own files and directories, as absolute paths that need not exist yet.
// They give commands nothing, and lift neither hide nor the protection of a path.
type FilePlaces struct {
	// Readable may be read by its file tools, and Writable also written.
	Readable []string `json:"fileToolsRead,omitempty"`
	Writable []string `json:"fileToolsWrite,omitempty"`
	// Scratch is where its file tools and its commands can exchange files. It is only named
	// in refusals, so the agent must also pass it as RW.
	Scratch string `json:"scratch,omitempty"`
}

// CheckFile asks about absolute paths, which need not exist.
type CheckFile struct {
	Token string   `json:"host"`
	Paths []string `json:"paths"`
	// Write also stands for creating, moving and removing.
	Write bool `json:"write,omitempty"`
	// Search says that the tool reads all that is beneath the paths, and asks for Excluded.
	Search bool `json:"search,omitempty"`
	// Redirect says that the caller can make a reading tool use Source in place of the first path.
	Redirect bool `json:"redirect,omitempty"`
}

// A FileVerdict permits all the paths unless it has a Refusal. Its sentences are for the model.
type FileVerdict struct {
	// Refusal is about the first path that is refused, and names the setting that would allow it.
	Refusal string `json:"refusal,omitempty"`
	// Refused has the index of each path that is refused.
	Refused []int `json:"refused,omitempty"`
	// Note says that commands may find something else at a permitted path.
	Note string `json:"note,omitempty"`
	// Excluded are the real paths beneath the permitted ones that a search must leave out.
	Excluded []string `json:"excluded,omitempty"`
	// Source is where the host keeps what commands have at the first path, which is in their own /tmp.
	Source string `json:"source,omitempty"`
	// Tmp is where the host keeps that /tmp. It is set if a path lies in there, or Source does.
	Tmp string `json:"tmp,omitempty"`
}
