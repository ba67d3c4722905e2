package supervisor

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/history"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/workspace/recorder"
)

// This file has the operations on a project's history.

func (s *supervisor) history(ctx context.Context, dir session.Workdir, params api.History) (page api.Entries, err error) {
	project, found, err := s.findHistory(dir, params.Place)
	if err != nil {
		return page, err
	}
	notices, err := s.recorders.Read(ctx, project, func(store *history.Store) (err error) {
		page, err = store.List(params.Before)
		return err
	})
	if params.Before == 0 {
		page.Notices = append(append(found, notices...), page.Notices...)
	}
	return page, err
}

func (s *supervisor) diff(ctx context.Context, dir session.Workdir, params api.Diff) (page api.DiffPage, err error) {
	project, found, err := s.findHistory(dir, params.Place)
	if err != nil {
		return page, err
	}
	notices, err := s.recorders.Read(ctx, project, func(store *history.Store) (err error) {
		page, err = store.Diff(params)
		return err
	})
	if params.From == nil {
		page.Notices = append(found, notices...)
	}
	return page, err
}

func (s *supervisor) undo(ctx context.Context, dir session.Workdir, params api.Undo) (api.Undone, error) {
	project, found, err := s.findHistory(dir, params.Place)
	if err != nil {
		return api.Undone{}, err
	}
	outcome, err := s.recorders.Undo(ctx, project, params)
	outcome.Notices = append(found, outcome.Notices...)
	// Sessions that run get the result before the reply.
	return outcome, cmp.Or(err, s.workspaces.SettleInUse(ctx, project.Path))
}

func (s *supervisor) progress(_ context.Context, dir session.Workdir, scope api.Scope) (api.Progress, error) {
	project, err := s.resolver.Project(policy.Request{Dir: dir.Path, Flags: api.Flags{Scope: scope}})
	return s.recorders.Progress(project), err
}

// findHistory works for a project that is gone too. If a deleted .git has left the directory in
// no work tree, it takes the nearest project above that has a history, and says so.
func (s *supervisor) findHistory(dir session.Workdir, place api.Place) (project recorder.Project, notices []string, err error) {
	request := policy.Request{Dir: dir.Path, Flags: api.Flags{Scope: api.Scope{Project: place.Project}}}
	if filepath.IsAbs(place.Dir) {
		request.Dir = filepath.Clean(place.Dir)
	}
	project.Path, err = s.resolver.Project(request)
	start := cmp.Or(project.Path, request.Dir)
	if _, gitErr := os.Lstat(start + "/.git"); place.Project == "" && gitErr != nil {
		for outer := start; outer != "/"; outer = filepath.Dir(outer) {
			if s.recorders.History.Has(outer) {
				project.Path, err = outer, nil
				break
			}
		}
	}
	if err != nil {
		return project, nil, err
	}
	if project.Path != start {
		notices = append(notices, "this is the history of "+printable.Text(project.Path))
	}
	project.Policy, err = s.sessions.Resolve(session.Workdir{Path: project.Path}, api.Flags{Scope: api.Scope{Project: project.Path}}, nil)
	if err != nil && s.recorders.History.Has(project.Path) {
		project.Policy, err = nil, nil
	}
	return project, notices, err
}
