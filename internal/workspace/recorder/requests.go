package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/history"
)

// A Project is one that a request is about.
type Project struct {
	Path string
	// Policy is nil if it can have no sessions, as when it has been deleted.
	Policy *policy.Policy
}

// serve calls work with the project's recorder, and its turn.
func (g *Registry) serve(ctx context.Context, project Project, work func(*recorder) error) error {
	r := g.join(project.Path)
	defer g.leave(r)
	if err := r.lock(ctx); err != nil {
		return err
	}
	defer r.unlock()
	r.mu.Lock()
	if r.adopt(project.Policy); project.Policy == nil {
		r.full = true
	}
	r.mu.Unlock()
	return work(r)
}

// Read calls work with a store that has all the changes so far, except those of a command that is still at work.
func (g *Registry) Read(ctx context.Context, project Project, work func(*history.Store) error) (notices []string, err error) {
	err = g.serve(ctx, project, func(r *recorder) error {
		r.mu.Lock()
		isIdle := len(r.active) == 0
		r.mu.Unlock()
		if isOff := project.Policy != nil && project.Policy.History == 0; isOff {
			notices = append(notices, `this project has history = "off", so no new entries are made`)
		} else if isIdle && g.History.Has(project.Path) {
			if err := r.checkpoint(nil); err != nil {
				notices = append(notices, printable.Text("the latest changes are not in the history: "+err.Error()))
			}
		}
		return work(r.store)
	})
	return notices, err
}

// Undo first saves what it may overwrite.
func (g *Registry) Undo(ctx context.Context, project Project, params api.Undo) (outcome api.Undone, err error) {
	err = g.serve(ctx, project, func(r *recorder) (err error) {
		if g.History.Has(project.Path) {
			if err := r.checkpointAll(); err != nil {
				return fmt.Errorf("nothing was undone, because the project could not be saved first: %w", err)
			}
		}
		r.mu.Lock()
		request := r.request(r.active)
		request.Policy = project.Policy
		r.mu.Unlock()
		outcome, err = r.store.Undo(ctx, params, request)

		r.mu.Lock()
		defer r.mu.Unlock()
		for _, run := range r.active {
			if outcome.ID != 0 && run.destroyedBy == outcome.Entry.ID {
				run.destroyed = ""
			}
		}
		r.unsettled = true
		return err
	})
	if g.Spent != nil {
		g.Spent()
	}
	return outcome, err
}

// checkpointAll trusts no event to have come, and no failure to last.
func (r *recorder) checkpointAll() error {
	r.mu.Lock()
	r.full, r.resume = true, time.Time{}
	r.mu.Unlock()
	return r.checkpoint(nil)
}

// Decide makes an entry of a kind for what decide does to held changes. A history that fails does not stop that.
func (g *Registry) Decide(ctx context.Context, project Project, kind string, decide func() error) error {
	if !g.History.Has(project.Path) || project.Policy != nil && project.Policy.History == 0 {
		return decide()
	}
	return g.serve(ctx, project, func(r *recorder) error {
		r.note(func(c *changes) { c.held = true })
		_ = r.checkpoint(nil)
		err := decide()
		r.note(func(c *changes) { c.held = true })
		_ = r.checkpoint(func(request *history.Request) {
			request.Kind, request.CanWrite = kind, func(string) bool { return false } // the user has reviewed it
		})
		return err
	})
}

// Remove removes a project's history, or with "" all, and returns the projects that had one.
func (g *Registry) Remove(ctx context.Context, project string) (removed []string, err error) {
	projects := []string{project}
	if project == "" {
		projects = g.History.Projects()
	}
	for _, project := range slices.Sorted(slices.Values(projects)) {
		err = errors.Join(err, g.serve(ctx, Project{Path: project}, func(r *recorder) error {
			had, err := r.store.Remove()
			if had {
				removed = append(removed, project)
			}
			r.mu.Lock()
			isInUse := len(r.active) > 0
			r.mu.Unlock()
			if r.resume = (time.Time{}); isInUse { // what its sessions do next must be undoable
				_ = r.checkpoint(nil)
			}
			return err
		}))
	}
	return removed, err
}

// Progress describes the checkpoint that a project is getting.
func (g *Registry) Progress(project string) api.Progress {
	r := g.find(project)
	if r == nil {
		return api.Progress{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.progress == nil {
		return api.Progress{}
	}
	return api.Progress{Busy: true, Found: r.progress.Found.Load(), Unsaved: r.progress.Unsaved.Load(), Saved: r.progress.Saved.Load()}
}
