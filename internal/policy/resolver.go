package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/sandbox"
)

const (
	maxRemembered = 128
	// maxRememberedPaths keeps the policies of large projects to about 100 MB together.
	maxRememberedPaths = 150_000
	recheckSystem      = time.Second
	rescanSystem       = time.Minute // a change of mode alone shows in no directory
)

// A Request is all that a policy depends on, besides files.
type Request struct {
	// Dir is the real path of the working directory.
	Dir string
	// ReadOnlyDir, if set, is a directory that the client sees on a read-only mount.
	ReadOnlyDir string
	Flags       api.Flags
	// Environ is the caller's environment.
	Environ []string
	// AgentDirs are where agents are at work, which read settings from there upwards.
	AgentDirs []string
	// Survey asks for the tools' built-in registries too, which take long to find.
	Survey bool
}

func (r Request) key() (string, error) {
	flags, err := json.Marshal(r.Flags)
	// The project's path is added as it is, since JSON would alter bytes that are not UTF-8.
	parts := []string{r.Dir, r.Flags.Project, r.ReadOnlyDir, string(flags)}
	return strings.Join(slices.Concat(parts, r.Environ, r.AgentDirs), "\x00"), err
}

// A Resolver makes policies, and remembers them for as long as the files that
// they were made from stay as they were.
type Resolver struct {
	host  Host
	globs globCache

	mu     sync.Mutex
	system *system
	// When the system was last scanned, and checked by Refresh and by a request.
	scanned, checked, rechecked time.Time
	remembered                  map[string]*Policy
}

// NewResolver returns a resolver for the host's user.
func NewResolver(host Host) *Resolver {
	return &Resolver{host: host, remembered: map[string]*Policy{}}
}

// Resolve returns the policy for a request as things stand now.
func (r *Resolver) Resolve(request Request) (*Policy, error) {
	request.Environ = slices.DeleteFunc(slices.Clone(request.Environ), func(variable string) bool { return !decidesPolicy(variable) })
	key, err := request.key()
	if err != nil {
		return nil, err
	}

	system := r.currentSystem()
	r.mu.Lock()
	p := r.remembered[key]
	r.mu.Unlock()
	if request.Survey {
		return r.resolve(system, request)
	}
	if p != nil && p.system == system && p.probe.holds() {
		return p, nil
	}

	if p, err = r.resolve(system, request); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	paths := 0
	for _, other := range r.remembered {
		paths += len(other.probe.seen)
	}
	if len(r.remembered) >= maxRemembered || paths > maxRememberedPaths {
		clear(r.remembered)
	}
	r.remembered[key] = p
	return p, nil
}

// currentSystem does the checks that are quick enough for a request's path. Root can
// read every secret that is added to /etc, so for root it looks deeper once a second.
// It cannot leave that to Refresh, which may still be under way.
func (r *Resolver) currentSystem() *system {
	r.mu.Lock()
	system, deep := r.system, r.host.root && time.Since(r.rechecked) > recheckSystem
	r.mu.Unlock()
	began := time.Now()
	if system == nil || lstat("/etc") != system.probe.seen["/etc"] || deep && !system.probe.holds() {
		system = r.rescan()
	}
	if deep {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.rechecked = began
	}
	return system
}

// rescan holds no lock while it reads, so several may run. The one that began last counts.
func (r *Resolver) rescan() *system {
	began := time.Now()
	system := scanSystem(r.host)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.system == nil || began.After(r.scanned) {
		r.system, r.scanned = system, began
	}
	return system
}

// Project returns the request's project, even if it could have no session, or is gone.
func (r *Resolver) Project(request Request) (string, error) {
	b := newBuilder(&Policy{host: r.host}, request)
	if given := request.Flags.Project; filepath.IsAbs(given) {
		return b.probe.follow(given).real, nil
	}
	err := b.findProject()
	return b.Project, err
}

// Refresh looks deep into the system directories, which takes too long for a
// request's path. Unless forced, it does so at most once a second.
func (r *Resolver) Refresh(force bool) {
	r.mu.Lock()
	system, old := r.system, time.Since(r.scanned) > rescanSystem
	due := force || old || time.Since(r.checked) > recheckSystem
	if due {
		r.checked = time.Now()
	}
	if old {
		r.scanned = r.checked // so that no other caller scans too
	}
	r.mu.Unlock()
	if due && (system == nil || old || !system.probe.holds()) {
		r.rescan()
	}
}

// A builder is a policy in the making.
type builder struct {
	*Policy
	settings
	// onlyGit lists the files of git, and guards nothing.
	onlyGit bool
	// gitConfigFile is where sessions find the copy of the user's config for git.
	gitConfigFile string

	listed map[string]*Protected
	// root is the work tree or git directory that is being protected. Roots has the one for
	// whose sake each path is listed, or "" if there are several.
	root    string
	roots   map[string]string
	visited map[string]bool
	guarded map[string]sandbox.GuardKind
	pinned  map[*step]bool
	// matched has the paths that each hide pattern matches.
	matched map[string][]string
	// sideProbe is the one that the unchecked views share.
	sideProbe *probe
	// repositories and moduleDirs count what has been looked at, for the limits.
	repositories, moduleDirs int
}

func newBuilder(p *Policy, request Request) *builder {
	p.request, p.probe, p.settingsDirs = request, newProbe(), map[string]bool{}
	p.workTrees, p.linked, p.named = map[string]string{}, map[string]string{}, map[string]string{}
	return &builder{
		Policy:  p,
		listed:  map[string]*Protected{},
		roots:   map[string]string{},
		visited: map[string]bool{},
		guarded: map[string]sandbox.GuardKind{},
		pinned:  map[*step]bool{},
		matched: map[string][]string{},
	}
}

// view returns a builder that looks at files afresh, with a probe of its own. A finished policy
// is shared, so its probe must not be used again.
func (p *Policy) view() *builder {
	view := *p
	view.probe = newProbe()
	return &builder{Policy: &view}
}

// unchecked returns a view for looking at files that do not decide what sessions
// can reach. They stay off the list that every request checks, so a change in them
// is noticed only with the next scan of the system.
func (b *builder) unchecked() *builder {
	view := b.view()
	b.sideProbe = cmp.Or(b.sideProbe, view.probe)
	view.probe, view.matched = b.sideProbe, b.matched
	return view
}

// resolve is the order in which a policy is made. The host trees come before
// the rest, which depends on where sessions can write.
func (r *Resolver) resolve(system *system, request Request) (*Policy, error) {
	b := newBuilder(&Policy{host: r.host, system: system, resolver: r}, request)
	b.probe.globs = &r.globs
	for _, step := range []func() error{
		b.findProject,
		b.readSettings,
		b.mountProject,
		b.mountTrees,
		b.matchHidden,
		b.mountHome,
		b.protect,
		b.hide,
		b.placeHolds,
		b.checkGuardCount,
		b.sealAncestors,
		b.pinAncestors,
		b.warnOfCutFiles,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	b.probe.routes, b.probe.search = nil, search{} // a finished policy follows no more paths
	return b.Policy, nil
}

func (b *builder) readConfig() (*config.File, error) {
	b.warnOfOtherConfig()
	data, err := b.probe.readOptional(b.host.ConfigFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w. No command starts without its settings, so repair or remove it", b.host.ConfigFile, err)
	}
	return config.Parse(b.host.ConfigFile, data, b.host.Home)
}

func (b *builder) warnOfCutFiles() error {
	for _, path := range b.probe.cut {
		b.warn("%s is larger than 4 MiB, and opty read only that much. What the rest sets or names is neither applied nor protected inside; make it smaller", b.Display(path))
	}
	return nil
}
