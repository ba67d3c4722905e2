package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"opencode-pty-supervisor/internal/agent/shell"
	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/terminal/console"
	"opencode-pty-supervisor/internal/terminal/keys"
)

// defaultTail is how many lines a read returns after a wait, unless it says.
const defaultTail = 500

// ErrUnknownTool is the error for a name that is none of the five.
var ErrUnknownTool = errors.New("unknown tool")

// A Caller is the client behind a tool call.
type Caller interface {
	session.Caller
	// Directory returns the descriptor that came with the call.
	Directory() (*os.File, error)
	// Confirm returns nil once the agent has permitted what is asked.
	Confirm(ctx context.Context, ask api.Ask) error
	// UntilHangUp returns a context that ends when the client stops waiting for the result.
	UntilHangUp(parent context.Context) (ctx context.Context, stop func())
}

// A toolCall is one call of one of the five tools.
type toolCall struct {
	registry     *Registry
	agent        *agent
	conversation *conversation
	caller       Caller
	// asks says that the agent wants to be asked before anything runs or is typed.
	asks bool
}

// Call runs one of the five tools. Ending ctx gives up a launch that is waiting.
func (r *Registry) Call(ctx context.Context, call api.Tool, caller Caller) (api.ToolResult, error) {
	a, c, err := r.find(call.Token, call.Conversation)
	if err != nil {
		return api.ToolResult{}, err
	}
	t := toolCall{r, a, c, caller, call.Ask}
	switch call.Name {
	case tools.NameSpawn:
		return withArgs(call.Args, func(spawn tools.Spawn) (api.ToolResult, error) { return t.spawn(ctx, spawn) })
	case tools.NameWrite:
		return withArgs(call.Args, t.write)
	case tools.NameRead:
		return withArgs(call.Args, t.read)
	case tools.NameList:
		return withArgs(call.Args, t.list)
	case tools.NameKill:
		return withArgs(call.Args, t.kill)
	}
	return api.ToolResult{}, ErrUnknownTool
}

func withArgs[P any](args []byte, tool func(P) (api.ToolResult, error)) (api.ToolResult, error) {
	params, err := tools.Parse[P](args)
	if err != nil {
		return api.ToolResult{}, err
	}
	return tool(params)
}

func (t toolCall) spawn(ctx context.Context, spawn tools.Spawn) (api.ToolResult, error) {
	launch, err := spawn.Launch()
	if err = cmp.Or(context.Cause(t.conversation.ctx), err); err != nil {
		return api.ToolResult{}, err
	}
	launch.Flags, launch.Environ, launch.Owner = t.agent.currentFlags(), t.agent.environ, t.conversation.name
	s, notices, err := t.registry.launchIn(ctx, t.agent, t.conversation, func(ctx context.Context) (*session.Session, []string, error) {
		return t.launchIfPermitted(ctx, launch)
	})
	switch status := session.ExitStatus(err); {
	case status != 0:
		return api.ToolResult{}, tools.NotExecuted(spawn, err, status)
	case errors.Is(err, session.ErrLimit):
		return api.ToolResult{}, tools.ErrLimit
	case err != nil:
		return api.ToolResult{}, err
	case t.conversation.ctx.Err() != nil: // the session is being dismissed with the others
		return api.ToolResult{}, context.Cause(t.conversation.ctx)
	}
	if spawn.NotifyOnExit {
		t.setNoticeDue(s, true)
		go t.notifyOnExit(s, spawn)
	}
	described := s.Describe()
	described.Notices = append(notices, s.Hear(session.Model, described.Notices)...)
	return tools.Spawned(described, spawn.NotifyOnExit), nil
}

func (t toolCall) launchIfPermitted(ctx context.Context, launch *api.Launch) (*session.Session, []string, error) {
	dir, err := t.caller.Directory()
	if err != nil {
		return nil, nil, err
	}
	before, err := session.Locate(dir)
	if err != nil {
		return nil, nil, err
	}
	p, err := t.registry.sessions.Resolve(before, launch.Flags, launch.Environ)
	if err == nil {
		err = p.CheckVisible(before.Path)
	}
	if err != nil {
		return nil, nil, err
	}
	ask := api.Ask{Shell: shell.Resources(launch.Argv)}
	if !pathname.Within(before.Path, p.Project) {
		ask.ExternalDirectory = before.Path
	}
	if err := t.confirm(ask); err != nil {
		return nil, nil, err
	}
	if after, err := session.Locate(dir); err != nil || after != before {
		return nil, nil, fmt.Errorf("the working directory %q was moved or replaced while permission was asked", before.Path)
	}
	// The time limit counts from now, since the time that a person took to decide is not the command's.
	return t.registry.sessions.Launch(ctx, t.agent.restrict(session.Request{Launch: launch, Caller: t.caller, Dir: dir, Received: time.Now()}))
}

func (t toolCall) confirm(ask api.Ask) error {
	if !t.asks {
		return nil
	}
	ask.Shown = printable.Text(ask.Shell[0])
	return t.caller.Confirm(t.conversation.ctx, ask)
}

func (t toolCall) notifyOnExit(s *session.Session, spawn tools.Spawn) {
	if <-s.Ended(); t.setNoticeDue(s, false) && t.conversation.ctx.Err() == nil {
		_, lastLine := s.Console.Summary()
		t.agent.notify(tools.Exited(s.Describe(), spawn, lastLine))
	}
}

// setNoticeDue returns whether an exit notice was due before.
func (t toolCall) setNoticeDue(s *session.Session, due bool) (was bool) {
	t.registry.mu.Lock()
	defer t.registry.mu.Unlock()
	was = t.conversation.noticesDue[s]
	if delete(t.conversation.noticesDue, s); due {
		t.conversation.noticesDue[s] = true
	}
	return was
}

// find gives the same answer for another conversation's session as for none.
func (t toolCall) find(id string) (*session.Session, error) {
	for _, s := range t.registry.list(t.conversation) {
		if s.ID == id {
			return s, nil
		}
	}
	return nil, tools.ErrNotFound
}

func (t toolCall) write(write tools.Write) (api.ToolResult, error) {
	s, err := t.find(write.ID)
	if err != nil {
		return api.ToolResult{}, err
	}
	if write.Data == nil {
		return api.ToolResult{}, errors.New(`the parameter "data" is missing`)
	}
	data := keys.Decode(*write.Data)
	if err = console.CheckSize(data); err == nil {
		err = t.confirm(api.Ask{Shell: []string{"<stdin> " + string(data)}})
	}
	if err == nil {
		err = s.Send(data)
	}
	return tools.Wrote(s.ID, len(data)), err
}

func (t toolCall) read(read tools.Read) (api.ToolResult, error) {
	s, err := t.find(read.ID)
	if err != nil {
		return api.ToolResult{}, err
	}
	wait, err := read.Wait()
	if err != nil {
		return api.ToolResult{}, err
	}
	var waited *api.Waited
	if wait != nil {
		ctx, stop := t.caller.UntilHangUp(context.Background())
		defer stop()
		outcome, err := s.Wait(ctx, *wait)
		if err != nil {
			return api.ToolResult{}, err
		}
		waited = &outcome
	}
	// Describe comes before the output is read. If it says that the session has ended, the output is complete.
	described := s.Describe()
	described.Notices = s.Hear(session.Model, described.Notices)
	if read.Screen {
		screen, err := s.Screen()
		return tools.Screen(described, waited, screen, read), err
	}
	if waited != nil && read.Offset == nil && read.Tail == 0 {
		read.Tail = cmp.Or(read.Limit, defaultTail) // what was waited for is at the end
	}
	page, err := s.Read(read.Read)
	return tools.Output(described, waited, page, read), err
}

func (t toolCall) list(api.None) (api.ToolResult, error) {
	var list []api.Session
	for _, s := range t.registry.list(t.conversation) {
		list = append(list, s.Describe())
	}
	return tools.List(list), nil
}

func (t toolCall) kill(kill api.Kill) (api.ToolResult, error) {
	s, err := t.find(kill.ID)
	if err != nil {
		return api.ToolResult{}, err
	}
	if kill.Cleanup { // the agent wants to hear no more of it
		t.setNoticeDue(s, false)
	}
	killed, err := t.registry.sessions.Kill(s, kill.Cleanup)
	return tools.Killed(killed, kill.Cleanup), err
}
