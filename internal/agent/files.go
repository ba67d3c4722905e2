package agent

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
)

// maxNotes keeps the note on a search's results short.
const maxNotes = 3

// CheckFile says whether an agent's file tools may use some paths. A caller must take an error for a refusal.
func (r *Registry) CheckFile(ctx context.Context, check api.CheckFile) (verdict api.FileVerdict, err error) {
	a, p, err := r.policyOf(check.Token)
	if err != nil || p.FileToolsUnchecked {
		return verdict, err
	}
	files := p.Files(a.places)
	// This waits for a launch in the project, so only a refusal asks for it. A failure leaves the refusal.
	storage := sync.OnceValue(func() policy.Storage {
		found, _ := r.sessions.Storage(ctx, p)
		return found
	})
	var notes []string
	for i, path := range check.Paths {
		if !filepath.IsAbs(path) || len(path) >= unix.PathMax || strings.Contains(path, "\x00") {
			return api.FileVerdict{}, fmt.Errorf("%.200q is not an absolute path of fewer than %d bytes", path, unix.PathMax)
		}
		refusal, note := files.Check(path, check.Write)
		if refusal != "" && check.Redirect && !check.Write {
			if source := files.InTmp(storage(), path); source == path {
				refusal, verdict.Tmp = "", storage().Tmp
			} else if source != "" && i == 0 {
				refusal, verdict.Tmp, verdict.Source = "", storage().Tmp, source
			}
		}
		if refusal != "" {
			verdict.Refusal, verdict.Refused = cmp.Or(verdict.Refusal, printable.Text(refusal)), append(verdict.Refused, i)
			continue
		}
		if note != "" && len(notes) < maxNotes && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
		if check.Search {
			verdict.Excluded = append(verdict.Excluded, files.RefusedBeneath(path)...)
		}
	}
	verdict.Note = printable.Text(strings.Join(notes, ". "))
	return verdict, nil
}

// pinPlaces records where an agent's own places lead when it registers. It leaves out
// one that is reached through a symlink which a session could have made.
func pinPlaces(p *policy.Policy, given api.FilePlaces) (policy.OwnPlaces, error) {
	places := policy.OwnPlaces{Scratch: given.Scratch}
	for i, path := range slices.Concat(given.Readable, given.Writable) {
		if !filepath.IsAbs(path) {
			return places, fmt.Errorf("the agent's own place %.200q is not an absolute path", path)
		}
		if target, err := p.Destination(path); err == nil {
			places.Trees = append(places.Trees, policy.OwnTree{Name: filepath.Clean(path), Real: target, Writable: i >= len(given.Readable)})
		}
	}
	return places, nil
}
