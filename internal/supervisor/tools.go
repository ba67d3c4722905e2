package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/agent/shell"
	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/terminal/console"
	"opencode-pty-supervisor/internal/terminal/keys"
	"opencode-pty-supervisor/wire"
)

// defaultTail is how many lines a read returns after a wait, unless it says.
const defaultTail = 500

// A toolCall is one call of one of the five tools.
type toolCall struct {
	*supervisor
	client *client
	owner  *owner
	asks   bool
}

func (s *supervisor) serveTool(c *client, call *api.Tool) error {
	o, err := s.hosts.owner(call.Host, call.Owner)
	if err != nil {
		return err
	}
	t := toolCall{s, c, o, call.Ask}
	var result api.ToolResult
	switch call.Name {
	case tools.NameSpawn:
		result, err = withArgs(call.Args, t.spawn)
	case tools.NameWrite:
		result, err = withArgs(call.Args, t.write)
	case tools.NameRead:
		result, err = withArgs(call.Args, t.read)
	case tools.NameList:
		result, err = withArgs(call.Args, t.list)
	case tools.NameKill:
		result, err = withArgs(call.Args, t.kill)
	default:
		err = olderBuild(fmt.Sprintf("the tool %.40q", call.Name))
	}
	if err != nil {
		return err
	}
	return c.reply(api.ToolReply{Result: &result})
}

func withArgs[P any](args []byte, tool func(P) (api.ToolResult, error)) (api.ToolResult, error) {
	params, err := tools.Parse[P](args)
	if err != nil {
		return api.ToolResult{}, err
	}
	return tool(params)
}

func (t toolCall) spawn(spawn tools.Spawn) (api.ToolResult, error) {
	launch, err := spawn.Launch()
	if err = cmp.Or(context.Cause(t.owner.ctx), err); err != nil {
		return api.ToolResult{}, err
	}
	launch.Flags, launch.Environ, launch.Owner = t.owner.host.flags(), t.owner.host.Environ, t.owner.name
	if err := t.reserveSlot(t.owner); err != nil {
		return api.ToolResult{}, err
	}
	n, notices, err := t.launchPermitted(launch)
	t.settleSlot(t.owner, n)
	switch {
	case execStatus(err) != 0:
		return api.ToolResult{}, tools.NotExecuted(spawn, err, execStatus(err))
	case errors.Is(err, errSessionLimit):
		return api.ToolResult{}, tools.ErrLimit
	case err != nil:
		return api.ToolResult{}, err
	case t.owner.ctx.Err() != nil: // it is being dismissed with the others
		return api.ToolResult{}, context.Cause(t.owner.ctx)
	}
	if spawn.NotifyOnExit {
		go t.notifyOnExit(n, spawn)
	}
	described := n.describe()
	described.Notices = append(printableAll(notices), described.Notices...)
	return tools.Spawned(described, spawn.NotifyOnExit), nil
}

func (t toolCall) launchPermitted(launch *api.Launch) (*session, []string, error) {
	before, err := t.client.directory()
	if err != nil {
		return nil, nil, err
	}
	p, err := t.resolve(before, launch.Flags, launch.Environ)
	if err == nil {
		err = p.CheckVisible(before.path)
	}
	if err != nil {
		return nil, nil, err
	}
	ask := api.Ask{Shell: shell.Resources(launch.Argv)}
	if !strings.HasPrefix(before.path+"/", p.Project+"/") {
		ask.ExternalDirectory = before.path
	}
	if err := t.permitted(ask); err != nil {
		return nil, nil, err
	}
	if after, err := t.client.directory(); err != nil || after != before {
		return nil, nil, fmt.Errorf("the working directory %q was moved or replaced while permission was asked", before.path)
	}
	t.client.received = time.Now() // a person's time to decide is not the command's
	return t.launch(order{Launch: launch, caller: t.client.caller, dir: t.client.request.Files[0], lifetime: t.owner.ctx, readOnlyDir: t.owner.host.dir.readOnlyDir})
}

// permitted waits for the host's confirm, if it wanted to be asked.
func (t toolCall) permitted(ask api.Ask) error {
	if !t.asks {
		return nil
	}
	if err := t.client.reply(api.ToolReply{Ask: &ask}); err != nil {
		return err
	}
	defer context.AfterFunc(t.owner.ctx, func() { _ = t.client.socket.SetReadDeadline(time.Now()) })()
	frame, err := t.client.Read()
	frame.CloseFiles()
	if errors.Is(err, io.EOF) {
		err = errors.New("the host did not permit it")
	}
	if err = cmp.Or(context.Cause(t.owner.ctx), err); err != nil {
		return err
	}
	var request wire.Request
	if frame.Type != wire.TypeRequest || request.UnmarshalBinary(frame.Payload) != nil || request.Op != api.OpConfirm {
		return fmt.Errorf("%w: only confirm can follow an ask", wire.ErrMalformed)
	}
	return nil
}

// notifyOnExit says nothing of a session that its owner has asked to forget.
func (t toolCall) notifyOnExit(n *session, spawn tools.Spawn) {
	if <-n.ended; t.owner.ctx.Err() == nil && !n.unwanted.Load() {
		_, lastLine := n.console.Summary()
		_ = t.owner.host.client.reply(tools.Exited(n.describe(), spawn, lastLine))
	}
}

// find does not tell another owner's session from none.
func (t toolCall) find(id string) (*session, error) {
	n, err := t.sessions.find(id)
	if err != nil || n.lifetime != t.owner.ctx {
		return nil, tools.ErrNotFound
	}
	return n, nil
}

func (t toolCall) write(write tools.Write) (api.ToolResult, error) {
	n, err := t.find(write.ID)
	if err != nil {
		return api.ToolResult{}, err
	}
	if write.Data == nil {
		return api.ToolResult{}, errors.New(`the parameter "data" is missing`)
	}
	data := keys.Decode(*write.Data)
	if err = console.CheckSize(data); err == nil {
		err = t.permitted(api.Ask{Shell: []string{"<stdin> " + string(data)}})
	}
	if err == nil {
		err = n.console.Send(data)
	}
	return tools.Wrote(n.id, len(data)), err
}

func (t toolCall) read(read tools.Read) (api.ToolResult, error) {
	n, err := t.find(read.ID)
	if err != nil {
		return api.ToolResult{}, err
	}
	wait, err := read.Wait()
	if err != nil {
		return api.ToolResult{}, err
	}
	ctx, stop := t.client.untilHangUp(context.Background())
	defer stop()
	var waited *api.Waited
	if wait != nil {
		outcome, err := t.wait(ctx, *wait)
		if err != nil {
			return api.ToolResult{}, err
		}
		waited = &outcome
	}
	// Described first: if that says that it has ended, the output is complete.
	described := n.describe()
	if read.Screen {
		screen, err := t.screen(ctx, read.Target)
		return tools.Screen(described, waited, screen, read), err
	}
	if waited != nil && read.Offset == nil && read.Tail == 0 {
		read.Tail = cmp.Or(read.Limit, defaultTail) // what was waited for is at the end
	}
	page, err := t.supervisor.read(ctx, read.Read)
	return tools.Output(described, waited, page, read), err
}

func (t toolCall) list(api.None) (api.ToolResult, error) {
	var list []api.Session
	for _, n := range t.sessionsOf([]*owner{t.owner}) {
		list = append(list, n.describe())
	}
	return tools.List(list), nil
}

func (t toolCall) kill(kill api.Kill) (api.ToolResult, error) {
	n, err := t.find(kill.ID)
	if err != nil {
		return api.ToolResult{}, err
	}
	if kill.Cleanup {
		n.unwanted.Store(true)
	}
	killed, err := t.supervisor.kill(context.Background(), kill)
	return tools.Killed(killed, kill.Cleanup), err
}
