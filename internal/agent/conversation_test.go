package agent

import (
	"context"
	"fmt"
	"testing"

	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
)

// pend begins a spawn that waits for permission, and returns once it does. Answer denies
// the permission, and returns the spawn's error.
func (c client) pend() (answer func() error) {
	asked, answered, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	c.confirm = func(ctx context.Context, _ api.Ask) error {
		close(asked)
		select {
		case <-answered:
			return errDenied
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	go func() {
		_, err := c.try(tools.NameSpawn, script("true"))
		result <- err
	}()
	select {
	case <-asked:
	case err := <-result:
		c.t.Fatalf("the spawn did not ask: %v", err)
	}
	return func() error {
		close(answered)
		return <-result
	}
}

func TestAConversationSeesOnlyItsOwnSessions(t *testing.T) {
	f := newFixture(t)
	owner := f.register("app", api.Register{})
	id := owner.spawn(stay)
	for _, other := range []client{owner.in("second"), f.register("app", api.Register{})} {
		other.refused(tools.NameRead, args{"id": id}, tools.ErrNotFound)
		other.refused(tools.NameWrite, args{"id": id, "data": "\n"}, tools.ErrNotFound)
		other.refused(tools.NameKill, args{"id": id}, tools.ErrNotFound)
		h.Lacks(t, other.call(tools.NameList, nil).Text, id)
	}
	h.Contains(t, owner.call(tools.NameList, nil).Text, id, api.Running)
}

func TestConversationLimitCountsWhatRunsOrIsBeingLaunched(t *testing.T) {
	c := newFixture(t).register("app", api.Register{})
	for range tools.MaxPerConversation - 1 {
		c.spawn(stay)
	}
	answer := c.pend()
	c.refused(tools.NameSpawn, script(stay), tools.ErrLimit)
	h.Equal(t, answer(), errDenied)

	last := c.spawn(stay)
	c.refused(tools.NameSpawn, script(stay), tools.ErrLimit)
	c.in("second").spawn(stay)

	c.call(tools.NameKill, args{"id": last})
	c.spawn(stay)
}

func TestProjectLimitCoversAllItsAgents(t *testing.T) {
	f := newFixture(t)
	agents := []client{f.register("app", api.Register{}), f.register("app", api.Register{})}
	for i := range tools.MaxPerProject {
		agents[i%2].in(fmt.Sprint(i)).spawn(stay)
	}
	agents[0].refused(tools.NameSpawn, script(stay), tools.ErrLimit)
	f.register("lib", api.Register{}).spawn(stay)
	h.Equal(t, agents[0].shell(stay).HasEnded(), false) // the agent's own shell tool has no quota

	f.Leave(agents[1].token)
	agents[0].spawn(stay)
}

func TestTheOldestEndedSessionMakesRoomOnlyForOneThatStarts(t *testing.T) {
	c := newFixture(t).register("app", api.Register{})
	running := c.spawn(stay)
	var ended []string
	for range tools.MaxPerConversation - 1 {
		ended = append(ended, c.finish(c.spawn("true")).ID)
	}
	h.Equal(t, c.pend()(), errDenied)
	h.Contains(t, c.call(tools.NameList, nil).Text, ended...)

	newest := c.spawn(stay)
	list := c.call(tools.NameList, nil).Text
	h.Lacks(t, list, ended[0])
	h.Contains(t, list, append(ended[1:], running, newest)...)
}

func TestForgetEndsOneConversationForGood(t *testing.T) {
	deleted := newFixture(t).register("app", api.Register{})
	other := deleted.in("second")
	deleted.spawn(stay)
	kept := other.spawn(stay)
	answerDeleted, answerOther := deleted.pend(), other.pend()

	h.Must(t, deleted.Forget(api.Forget{Token: deleted.token, Conversation: deleted.conversation}))

	h.Equal(t, answerDeleted(), tools.ErrDeleted)
	h.Equal(t, answerOther(), errDenied)
	deleted.refused(tools.NameSpawn, script("true"), tools.ErrDeleted)
	h.Equal(t, len(deleted.sessions.All()), 1)
	h.Equal(t, other.call(tools.NameRead, args{"id": kept}).Status, api.Running)
}
