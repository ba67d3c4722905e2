package supervisor

import (
	"cmp"
	"context"
	"slices"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/workspace/recorder"
)

// This file has the operations on held changes.

func (s *supervisor) review(ctx context.Context, dir session.Workdir, params api.Held) (reviewed api.Reviewed, err error) {
	err = s.onShelf(ctx, dir, params.Scope, "", func(shelf *held.Shelf) (err error) {
		if reviewed.Changes, err = shelf.Review(held.Selection(params.Paths)); err != nil {
			return err
		}
		for _, warning := range shelf.Warnings() {
			reviewed.Notices = append(reviewed.Notices, warning.Text())
		}
		return nil
	})
	return reviewed, err
}

func (s *supervisor) seen(ctx context.Context, dir session.Workdir, params api.Seen) (api.None, error) {
	return api.None{}, s.onShelf(ctx, dir, params.Scope, "", func(shelf *held.Shelf) error {
		shelf.Dismiss(params.Notices)
		return shelf.MarkSeen(params.IDs)
	})
}

func (s *supervisor) accept(ctx context.Context, dir session.Workdir, params api.Accept) (decided api.Decided, err error) {
	err = s.onShelf(ctx, dir, params.Scope, api.ByAccept, func(shelf *held.Shelf) (err error) {
		decided, err = shelf.Accept(held.Selection(params.Paths), params.IDs)
		return err
	})
	return decided, err
}

func (s *supervisor) reject(ctx context.Context, dir session.Workdir, params api.Held) (decided api.Decided, err error) {
	err = s.onShelf(ctx, dir, params.Scope, api.ByReject, func(shelf *held.Shelf) (err error) {
		decided, err = shelf.Reject(held.Selection(params.Paths))
		return err
	})
	if p, resolveErr := s.sessions.Resolve(dir, api.Flags{Scope: params.Scope}, nil); resolveErr == nil {
		decided.Notices = trackedNotice(p, decided.Paths)
	}
	return decided, err
}

// trackedNotice is about rejected paths, by their displayed names.
func trackedNotice(p *policy.Policy, names []string) []string {
	paths := map[string]bool{}
	for _, name := range names {
		paths[p.Project+"/"+name] = true
	}
	tracked := p.Tracked(paths)
	if names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !tracked[p.Project+"/"+name] }); len(names) == 0 {
		return nil
	}
	return []string{"git's index and commits are not held. If a session has checked out or staged " + held.Names(names) + ", `git status` now shows a change"}
}

// onShelf works for a project that is gone too, so that its changes can be seen and dropped.
// With a kind, the work becomes an entry of the history.
func (s *supervisor) onShelf(ctx context.Context, dir session.Workdir, scope api.Scope, kind string, work func(*held.Shelf) error) error {
	flags := api.Flags{Scope: scope}
	project, err := s.resolver.Project(policy.Request{Dir: dir.Path, Flags: flags})
	if err != nil {
		return err
	}
	shelf := s.held.Shelf(project, scope.Profile)
	p, err := s.sessions.Resolve(dir, flags, nil)
	settle := func() error { return s.workspaces.Settle(ctx, p) }
	switch {
	case err != nil && !shelf.Exists():
		return err
	case err != nil:
		p, settle = nil, func() error { return nil }
	case !shelf.Exists():
		return work(shelf)
	}
	if err := settle(); err != nil {
		return err
	}
	decide := func() error { return cmp.Or(work(shelf), settle()) }
	if kind == "" {
		return decide()
	}
	return s.recorders.Decide(ctx, recorder.Project{Path: project, Policy: p}, kind, decide)
}
