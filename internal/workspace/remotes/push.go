package remotes

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// This file reads the start of a push: the ref updates, which come before the pack.

const (
	maxUpdates     = 50_000
	maxUpdateBytes = 8 << 20
	maxRefName     = 1024
)

var (
	errTooManyUpdates = fmt.Errorf("a push from a session may have %d refs, in %d MiB; push them in parts", maxUpdates, maxUpdateBytes>>20)
	errSigned         = errors.New("a push from a session cannot be signed; push outside")

	objectID = regexp.MustCompile(`^(?:[0-9a-f]{40}|[0-9a-f]{64})$`)
	// badRefName is what git-check-ref-format(1) forbids. A server might read such a name as another.
	badRefName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock/|\.lock$|[./]$`)
	capability = regexp.MustCompile(`^[\x20-\x7e]*$`)
)

// A push is the updates that a client asks for.
type push struct {
	// shallow are the commits at which the client's history ends.
	shallow      []string
	updates      []update
	capabilities []string
	// size is how many bytes the client has sent for all this.
	size int
}

type update struct {
	old, new, ref string
	// refusal is empty for one that may pass.
	refusal string
}

func (u update) deletes() bool { return strings.Trim(u.new, "0") == "" }

// readPush reads up to the flush that ends the updates. It takes only what git itself sends.
func readPush(r io.Reader) (*push, error) {
	p := &push{size: len(flush)}
	return p, eachPacket(r, func(data []byte) error {
		if p.size += len(flush) + len(data); p.size > maxUpdateBytes || len(p.updates) == maxUpdates {
			return errTooManyUpdates
		}
		line, capabilities, hasCapabilities := strings.Cut(strings.TrimSuffix(string(data), "\n"), "\x00")
		if line == "push-cert" {
			return errSigned
		}
		if id, isShallow := strings.CutPrefix(line, "shallow "); isShallow && !hasCapabilities && len(p.updates) == 0 && objectID.MatchString(id) {
			p.shallow = append(p.shallow, id)
			return nil
		}
		fields := strings.SplitN(line, " ", 3)
		if len(fields) != 3 || !objectID.MatchString(fields[0]) || !objectID.MatchString(fields[1]) || len(fields[0]) != len(fields[1]) ||
			hasCapabilities && len(p.updates) > 0 || !capability.MatchString(capabilities) || len(capabilities) > maxRefName {
			return errMalformed
		}
		if ref := fields[2]; len(ref) > maxRefName || !strings.HasPrefix(ref, "refs/") || badRefName.MatchString(ref) {
			return fmt.Errorf("%.100q is not the name of a ref, or is longer than %d bytes", ref, maxRefName)
		}
		if hasCapabilities {
			p.capabilities = strings.Fields(capabilities)
		}
		p.updates = append(p.updates, update{old: fields[0], new: fields[1], ref: fields[2]})
		return nil
	})
}

func (p *push) has(capability string) bool { return slices.Contains(p.capabilities, capability) }

func (p *push) wantsReport() bool { return p.has("report-status") || p.has("report-status-v2") }

// hasPack reports whether a pack follows the updates.
func (p *push) hasPack() bool {
	return slices.ContainsFunc(p.updates, func(u update) bool { return !u.deletes() })
}

func (p *push) refusesAny() bool {
	return slices.ContainsFunc(p.updates, func(u update) bool { return u.refusal != "" })
}

func (p *push) passesAny() bool {
	return slices.ContainsFunc(p.updates, func(u update) bool { return u.refusal == "" })
}

// refuse gives a reason to those of the updates that have none yet.
func (p *push) refuse(reason string, applies func(update) bool) {
	for i, u := range p.updates {
		if u.refusal == "" && applies(u) {
			p.updates[i].refusal = reason
		}
	}
}

// keepToBranches refuses what the level push does not allow. It asks for the server's default
// branch only if that matters.
func (p *push) keepToBranches(defaultBranch func() (string, error)) {
	every := func(update) bool { return true }
	// A server's file system may ignore case.
	named := func(refs ...string) func(update) bool {
		return func(u update) bool {
			return slices.ContainsFunc(refs, func(ref string) bool { return strings.EqualFold(ref, u.ref) })
		}
	}
	if strings.Contains(strings.Join(p.capabilities, " "), "push-options") {
		p.refuse("--remotes push allows no push options", every)
	}
	p.refuse("--remotes push allows only branches", func(u update) bool { return !strings.HasPrefix(u.ref, "refs/heads/") })
	p.refuse("--remotes push allows no deletion", update.deletes)
	p.refuse("--remotes push never changes main or master", named("refs/heads/main", "refs/heads/master"))
	if p.passesAny() {
		if ref, err := defaultBranch(); err != nil {
			p.refuse("--remotes push must know the server's default branch, and "+err.Error(), every)
		} else {
			p.refuse("--remotes push never changes the default branch", named(ref))
		}
	}
	if p.refusesAny() && (p.has("atomic") || !p.wantsReport()) {
		p.refuse("another ref of this push was refused", every)
	}
}

// request returns the updates that pass, written anew, so that the server reads what was judged.
func (p *push) request() string {
	var out strings.Builder
	for _, id := range p.shallow {
		out.WriteString(packet("shallow " + id + "\n"))
	}
	suffix := "\x00 " + strings.Join(p.capabilities, " ")
	for _, u := range p.updates {
		if u.refusal == "" {
			out.WriteString(packet(u.old + " " + u.new + " " + u.ref + suffix))
			suffix = ""
		}
	}
	return out.String() + flush
}
