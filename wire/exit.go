package wire

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A Result says why a session ended.
type Result string

// The results.
const (
	ResultSuccess  Result = "success"
	ResultExitCode Result = "exit-code"
	ResultSignal   Result = "signal"
	ResultCoreDump Result = "core-dump"
	ResultTimeout  Result = "timeout"
	ResultOOMKill  Result = "oom-kill"
	ResultStopped  Result = "stopped"
)

// The values of Exit.ExecMainCode.
const (
	CodeExited = 1
	CodeKilled = 2
	CodeDumped = 3
)

// Exit is the exit record. A figure that could not be measured is nil.
type Exit struct {
	Result       Result `json:"result"`
	ExecMainCode int    `json:"execMainCode"`
	// ExecMainStatus is the command's exit code, or the signal that ended it.
	ExecMainStatus int `json:"execMainStatus"`

	WallMs          *int64 `json:"wallMs,omitempty"`
	CPUMs           *int64 `json:"cpuMs,omitempty"`
	PeakMemoryBytes *int64 `json:"peakMemoryBytes,omitempty"`
	// Leftovers counts the processes that outlived the command and were ended.
	Leftovers   int         `json:"leftovers"`
	Protections Protections `json:"protections,omitzero"`
	// Notices are sentences for the user, the most important first.
	Notices []string `json:"notices,omitempty"`
}

// Protections says what was in force. A limit that was not is zero.
type Protections struct {
	Namespaces bool `json:"namespaces"`
	Seccomp    bool `json:"seccomp"`
	Cgroup     bool `json:"cgroup"`

	MemoryBytes int64   `json:"memoryBytes,omitempty"`
	Pids        int64   `json:"pids,omitempty"`
	CPUs        float64 `json:"cpus,omitempty"`
	// Unenforced names the default limits that this host cannot enforce.
	Unenforced []string `json:"unenforced,omitempty"`
}

// Status is the exit status that a program standing in for the command gives.
func (e Exit) Status() int {
	switch {
	case e.Result == ResultTimeout:
		return 124
	case e.Result == ResultOOMKill:
		return 128 + 9 // whichever process was the victim
	case e.ExecMainCode == CodeExited:
		return e.ExecMainStatus
	default:
		return 128 + e.ExecMainStatus
	}
}

// MarshalBinary returns the payload of an Exit frame. Notices that do not fit
// are counted in a last one.
func (e Exit) MarshalBinary() ([]byte, error) {
	all := e.Notices
	for keep := len(all); ; keep-- {
		if keep < len(all) {
			e.Notices = append(slices.Clone(all[:keep]), fmt.Sprintf("%d more notices are in the supervisor's log", len(all)-keep))
		}
		b, err := json.Marshal(e)
		if err != nil || len(b) <= maxText || keep == 0 {
			return b, err
		}
	}
}

// UnmarshalBinary parses the payload of an Exit frame.
func (e *Exit) UnmarshalBinary(b []byte) error {
	*e = Exit{}
	if err := json.Unmarshal(b, e); err != nil {
		return malformed("the exit record: %v", err)
	}
	if e.Result == "" || e.ExecMainCode < CodeExited || e.ExecMainCode > CodeDumped {
		return malformed("the exit record has no result")
	}
	return nil
}
