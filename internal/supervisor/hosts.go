package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
)

// shellOwner owns what a host runs other than through the tools. JSON cannot
// spell it, so no client can claim it.
const shellOwner = "\xff"

var errNoHost = errors.New("this agent is not registered with the supervisor, which may have restarted")

// A host is an agent's process. Its connection is the lifeline of its sessions.
type host struct {
	api.Host
	client *client
	dir    place
	// ro maps the paths of Host.RO to where they led when it registered.
	ro     map[string]string
	ctx    context.Context
	owners map[string]*owner // under the hosts' lock
}

// An owner is one of a host's conversations, and sees only its own sessions.
type owner struct {
	host *host
	name string
	// ctx ends when the owner is deleted, or its host leaves.
	ctx    context.Context
	delete context.CancelCauseFunc
	// spawning counts the slots of spawns in flight, under the hosts' lock.
	spawning int
}

type hosts struct {
	mu      sync.Mutex
	byToken map[string]*host
}

func (s *supervisor) serveHost(c *client, params *api.Host) error {
	dir, err := c.directory()
	if err != nil {
		return err
	}
	p, err := s.resolve(dir, params.Flags, params.Environ)
	if err != nil {
		return err
	}
	connected, stop := c.untilHangUp(s.ctx)
	defer stop()
	ctx, leave := context.WithCancelCause(context.Background())
	h := &host{Host: *params, client: c, dir: dir, ro: map[string]string{}, ctx: ctx, owners: map[string]*owner{}}
	h.Project = p.Project
	for _, path := range h.RO {
		h.ro[path], _ = filepath.EvalSymlinks(path)
	}
	token := s.hosts.add(h)
	defer s.hosts.remove(token)
	if params.StandIns {
		hold, err := s.holdStandIns(p, dir.path)
		if err != nil {
			leave(errNoHost)
			return err
		}
		defer hold.Release()
	}

	err = c.reply(api.Hosted{Host: token, Project: p.Project, Notices: printableAll(p.Warnings), OpenCodeShell: p.OpenCodeShell, MainProcessOnly: s.Pin.PIDFile != ""})
	<-connected.Done()
	leave(errNoHost)
	s.dismiss(func(o *owner) bool { return o.host == h })
	return err
}

// flags leaves out a path that has since gone, or leads elsewhere.
func (h *host) flags() api.Flags {
	flags := h.Flags
	flags.RO = slices.DeleteFunc(slices.Clone(h.RO), func(path string) bool {
		now, err := filepath.EvalSymlinks(path)
		return err != nil || now != h.ro[path]
	})
	return flags
}

// holdStandIns covers every level from dir upwards that sessions can write, for
// the sessions that already run too.
func (s *supervisor) holdStandIns(p *policy.Policy, dir string) (*placeholder.Hold, error) {
	var places []placeholder.Place
	for ; dir != "/"; dir = filepath.Dir(dir) {
		for _, name := range placeholder.Names {
			place := placeholder.Place{Path: dir + "/" + name}
			if p.GitDir != "" && strings.HasPrefix(place.Path, p.Project+"/") {
				place.Exclude, place.WorkTree = p.GitDir+"/info/exclude", p.Project
			}
			if p.Protectable(place.Path) {
				places = append(places, place)
			}
		}
	}
	hold, err := s.standIns.Hold(places)
	if err != nil {
		return nil, err
	}
	s.launching.Lock() // a launch after this finds the stand-ins by itself
	running := s.sessions.all()
	s.launching.Unlock()
	for _, n := range running {
		for _, place := range places {
			n.box.extend(n.policy.GuardsFor(place.Path))
		}
	}
	return hold, nil
}

func (s *supervisor) forget(_ context.Context, forget api.Forget) (api.None, error) {
	o, err := s.hosts.owner(forget.Host, forget.Owner)
	if err == nil {
		o.delete(tools.ErrDeleted)
		s.dismiss(func(other *owner) bool { return other == o })
	}
	return api.None{}, err
}

// dismiss ends and forgets the sessions of the owners that match.
func (s *supervisor) dismiss(match func(*owner) bool) {
	s.launching.Lock() // a launch after this sees that its owner is gone
	s.hosts.mu.Lock()
	owned := s.sessionsOf(s.hosts.owners(match))
	s.hosts.mu.Unlock()
	s.launching.Unlock()
	for _, n := range owned {
		n.stopBecause("its agent is gone")
	}
	for _, n := range owned {
		<-n.ended
		s.sessions.forget(n)
	}
}

func (s *supervisor) sessionsOf(owners []*owner) []*session {
	return slices.DeleteFunc(s.sessions.all(), func(n *session) bool {
		return !slices.ContainsFunc(owners, func(o *owner) bool { return o.ctx == n.lifetime })
	})
}

// owners needs the lock.
func (hs *hosts) owners(match func(*owner) bool) (owners []*owner) {
	for _, h := range hs.byToken {
		for _, o := range h.owners {
			if match(o) {
				owners = append(owners, o)
			}
		}
	}
	return owners
}

// quotas are the limits that an owner's spawn falls under, the narrower first.
func (o *owner) quotas() [2]quota {
	return [2]quota{
		{tools.MaxPerOwner, func(other *owner) bool { return other == o }},
		{tools.MaxPerProject, func(other *owner) bool { return other.host.Project == o.host.Project }},
	}
}

type quota struct {
	limit  int
	covers func(*owner) bool
}

// reserveSlot counts only what runs. An ended session makes room once the spawn
// has succeeded, so a spawn that is denied costs no output.
func (s *supervisor) reserveSlot(o *owner) error {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	for _, q := range o.quotas() {
		// One whose spawn is still in flight is counted there.
		taken := len(slices.DeleteFunc(s.sessionsOf(s.hosts.owners(q.covers)), func(n *session) bool { return n.hasEnded() || !n.counted }))
		for _, h := range s.hosts.byToken {
			for _, other := range h.owners {
				if q.covers(other) {
					taken += other.spawning
				}
			}
		}
		if taken >= q.limit {
			return tools.ErrLimit
		}
	}
	o.spawning++
	return nil
}

// settleSlot ends a reservation, and gives the slot to n unless that is nil.
func (s *supervisor) settleSlot(o *owner, n *session) {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	if o.spawning--; n == nil {
		return
	}
	n.counted = true
	for _, q := range o.quotas() {
		all := slices.DeleteFunc(s.sessionsOf(s.hosts.owners(q.covers)), func(other *session) bool { return !other.counted })
		ended := slices.DeleteFunc(slices.Clone(all), func(other *session) bool { return other == n || !other.hasEnded() })
		for _, oldest := range ended[:min(max(len(all)-q.limit, 0), len(ended))] {
			s.sessions.forget(oldest)
		}
	}
}

func (hs *hosts) add(h *host) (token string) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.byToken == nil {
		hs.byToken = map[string]*host{}
	}
	token = rand.Text()
	hs.byToken[token] = h
	return token
}

func (hs *hosts) remove(token string) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	delete(hs.byToken, token)
}

// owner returns the named owner, who comes into being on first use.
func (hs *hosts) owner(token, name string) (*owner, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h := hs.byToken[token]
	if h == nil {
		return nil, errNoHost
	}
	if h.owners[name] == nil {
		ctx, cancel := context.WithCancelCause(h.ctx)
		h.owners[name] = &owner{host: h, name: name, ctx: ctx, delete: cancel}
	}
	return h.owners[name], nil
}

// dirs returns where the hosts work, in an order that does not vary.
func (hs *hosts) dirs() (dirs []string) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, h := range hs.byToken {
		dirs = append(dirs, h.dir.path)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
