package supervisor

import (
	"context"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/session"
)

// This file has the operations on sessions that exist already.

func (s *supervisor) list(context.Context, api.None) ([]api.Session, error) {
	list := []api.Session{}
	for _, each := range s.sessions.All() {
		list = append(list, each.Describe())
	}
	return list, nil
}

// onSession makes an operation with one reply, about the session that it names.
func onSession[P interface{ SessionID() string }, R any](answer func(context.Context, *supervisor, *session.Session, P) (R, error)) operation {
	return answering(func(s *supervisor, ctx context.Context, params P) (none R, _ error) {
		target, err := s.sessions.Find(params.SessionID())
		if err != nil {
			return none, err
		}
		return answer(ctx, s, target, params)
	})
}

func send(_ context.Context, _ *supervisor, target *session.Session, send api.Send) (api.None, error) {
	return api.None{}, target.Send(send.Data)
}

func read(_ context.Context, _ *supervisor, target *session.Session, read api.Read) (api.Page, error) {
	return target.Read(read)
}

func screen(_ context.Context, _ *supervisor, target *session.Session, _ api.Target) (api.Screen, error) {
	return target.Screen()
}

func wait(ctx context.Context, _ *supervisor, target *session.Session, wait api.Wait) (api.Waited, error) {
	return target.Wait(ctx, wait)
}

func signal(_ context.Context, _ *supervisor, target *session.Session, signal api.Signal) (api.None, error) {
	return api.None{}, target.Signal(signal.Signal)
}

func resume(_ context.Context, _ *supervisor, target *session.Session, _ api.Target) (api.None, error) {
	target.Resume()
	return api.None{}, nil
}

// kill finishes its job even if the client leaves.
func kill(_ context.Context, s *supervisor, target *session.Session, kill api.Kill) (api.Session, error) {
	killed, err := s.sessions.Kill(target, kill.Cleanup)
	if kill.Cleanup { // the client cannot name the session any more
		target.Dismiss(killed.Notices)
	}
	return killed, err
}

func dismiss(_ context.Context, _ *supervisor, target *session.Session, dismiss api.Dismiss) (api.None, error) {
	target.Dismiss(dismiss.Notices)
	return api.None{}, nil
}
