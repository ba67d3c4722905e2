package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/wire"
)

// A Limiter knows which limits this host can enforce, and is honest about the rest.
type Limiter struct {
	// Tree is nil, and Absent says why, if there is no cgroup to work in.
	Tree   *cgroup.Tree
	Absent error

	said atomic.Bool
}

// Check returns nil if the controller's limit can be enforced, and otherwise the cause and the fix.
func (l *Limiter) Check(c cgroup.Controller) error {
	if l.Tree == nil {
		return l.Absent
	}
	return l.Tree.Check(c)
}

// Unenforced gives the cause and the fix for all that is missing.
func (l *Limiter) Unenforced() map[string]string {
	causes := map[string]string{}
	if l.Absent != nil {
		causes["cgroup"] = l.Absent.Error()
	}
	for _, c := range []cgroup.Controller{cgroup.Memory, cgroup.Pids, cgroup.CPU} {
		if err := l.Check(c); err != nil {
			causes[string(c)] = err.Error()
		}
	}
	return causes
}

// protections returns what will be in force under a policy. A limit that the
// user asked for and cannot have is an error.
func (l *Limiter) protections(p *policy.Policy) (wire.Protections, error) {
	in := wire.Protections{Namespaces: true, Seccomp: true, Cgroup: l.Tree != nil}
	var refusal error
	enforced := func(c cgroup.Controller, set, asked bool) bool {
		err := l.Check(c)
		if err != nil && asked {
			refusal = cmp.Or(refusal, fmt.Errorf("the %s limit that you asked for, by a flag or in config.toml, cannot be enforced: %w", c, err))
		} else if err != nil && set {
			in.Unenforced = append(in.Unenforced, string(c))
		}
		return err == nil
	}
	if enforced(cgroup.Memory, true, p.Memory.Asked) {
		in.MemoryBytes = p.Memory.Value
	}
	if enforced(cgroup.Pids, true, p.Pids.Asked) {
		in.Pids = p.Pids.Value
	}
	if enforced(cgroup.CPU, false, p.CPUs.Asked) {
		in.CPUs = p.CPUs.Value
	}
	return in, refusal
}

// sayOnce adds a notice about unenforced defaults, the first time that there are any.
func (l *Limiter) sayOnce(notices []string, in wire.Protections) []string {
	if len(in.Unenforced) == 0 || l.said.Swap(true) {
		return notices
	}
	return append(slices.Clip(notices),
		fmt.Sprintf("sessions are contained, but have no %s limit on this host; `opty doctor` gives the cause and the fix", strings.Join(in.Unenforced, " or ")))
}

func limitsOf(in wire.Protections) cgroup.Limits {
	return cgroup.Limits{MemoryBytes: in.MemoryBytes, Pids: in.Pids, CPUs: in.CPUs}
}
