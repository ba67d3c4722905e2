package sandbox

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxGuardAttempts allows for a host that replaces a path while it is being guarded.
const maxGuardAttempts = 64

// A guarder applies guards inside the finished root that the calling thread is in.
type guarder struct {
	// hostProc is the host's /proc, and site the pin site.
	hostProc, site int
	host           *hostView
	vanisher       *vanisher
}

func (gr guarder) apply(guards []Guard) error {
	vs := views{gr.site, map[string]*view{}}
	defer vs.close()
	// The views come first, while no guard of this call is in them.
	var pins []string
	for _, g := range guards {
		if g.Kind != GuardPin {
			continue
		}
		if _, err := vs.of(path.Dir(g.Path)); err != nil {
			return fmt.Errorf("protect %q: %w", g.Path, err)
		}
		pins = append(pins, g.Path)
	}
	if err := gr.coverAll(guards, vs); err != nil {
		return err
	}
	slices.Sort(pins)
	for _, name := range slices.Backward(pins) { // a directory after the paths in it
		if v := vs.byDir[path.Dir(name)]; v != nil {
			if err := v.pin(name); err != nil {
				return fmt.Errorf("protect %q: %w", name, err)
			}
		}
	}
	return nil
}

// coverAll applies the guards that the command can see.
func (gr guarder) coverAll(guards []Guard, vs views) (err error) {
	var occupied map[string]bool
	if len(vs.byDir) > 0 {
		if occupied, err = gr.dirsWithMounts(); err != nil {
			return err
		}
	}
	holder := holder{guarder: gr, inside: -1}
	defer holder.close()
	for _, g := range guards {
		if g.Kind == GuardPin {
			continue
		}
		// Copying a path makes the kernel look at every mount on its tree, and each guard
		// adds one. A view has none yet, but then it also lacks those beneath the path.
		var source *view
		if !occupied[g.Path] {
			source = vs.existing(g.Path)
		}
		if g.Source != "" && (g.Kind == GuardHold || g.Kind == GuardFreeze) {
			err = holder.hold(g)
		} else {
			err = coverOne(g, source)
		}
		if err != nil {
			return fmt.Errorf("protect %q: %w", g.Path, err)
		}
		if occupied != nil {
			markAncestors(occupied, g.Path)
		}
	}
	return nil
}

// dirsWithMounts returns the paths that have a mount on them or anywhere beneath them.
func (gr guarder) dirsWithMounts() (map[string]bool, error) {
	const mountPoint = 4
	table, err := readAt(gr.hostProc, "thread-self/mountinfo")
	dirs := map[string]bool{}
	for line := range strings.Lines(table) {
		markAncestors(dirs, unescapeMount(strings.Fields(line)[mountPoint]))
	}
	return dirs, err
}

func unescapeMount(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(field)
}

func markAncestors(marked map[string]bool, name string) {
	for ; !marked[name]; name = path.Dir(name) {
		marked[name] = true
	}
}

// coverOne freezes a path from its copy in source, if that is set and shows the same file.
func coverOne(g Guard, source *view) error {
	return guardAt(opener(g.Path), func(target int, stat *unix.Stat_t) error {
		switch {
		case g.Kind == GuardReplace && !isDir(stat):
			return cover(target, unix.AT_FDCWD, stagedFile(g.Path))
		case g.Kind == GuardDeny && isDir(stat):
			return cover(target, unix.AT_FDCWD, deniedDir)
		case g.Kind == GuardDeny:
			return cover(target, unix.AT_FDCWD, deniedFile)
		case g.Kind != GuardFreeze && g.Kind != GuardHold:
			return cover(target, unix.AT_FDCWD, emptyFor(stat))
		case source == nil:
			return cover(target, target, "")
		}
		var twinStat unix.Stat_t
		twin, _ := source.open(g.Path)
		defer unix.Close(twin)
		if unix.Fstat(twin, &twinStat) != nil || idOf(&twinStat) != idOf(stat) {
			twin = target
		}
		return cover(target, twin, "")
	})
}

// guardAt opens a path and has it covered. A missing path is left missing. If the host
// removes the file in between, the kernel says ENOENT, or EINVAL if it was a mount point.
// It does so until the removal is complete, which takes a while if that process is preempted.
func guardAt(open func() (int, error), cover func(target int, stat *unix.Stat_t) error) (err error) {
	for attempt := range maxGuardAttempts {
		time.Sleep(time.Duration(attempt*attempt) * 10 * time.Microsecond)
		var target int
		var stat unix.Stat_t
		if target, err = open(); isUnreachable(err) {
			return nil
		} else if err != nil {
			return err
		}
		if err = unix.Fstat(target, &stat); err == nil {
			err = cover(target, &stat)
		}
		if _ = unix.Close(target); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) {
			break
		}
	}
	return err
}

// isUnreachable is about a path that the command cannot reach either.
func isUnreachable(err error) bool { return isMissing(err) || errors.Is(err, unix.EACCES) }

// cover mounts a read-only copy of dirfd/name on target.
func cover(target, dirfd int, name string) error {
	tree, err := cloneTree(dirfd, name, readOnlyAttr)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attach(tree, target)
}

// mend restores what the kernel has dropped since the plan was applied, because the host
// removed or replaced a mount point. Only guards can be restored. A lost pin cannot be
// seen, so all the pins are made again.
func (gr guarder) mend(plan Plan) error {
	if i := slices.IndexFunc(plan.Mounts, Mount.isLost); i >= 0 {
		return fmt.Errorf("%w: %q has been moved or replaced", ErrStale, plan.Mounts[i].Path)
	}
	return gr.apply(slices.DeleteFunc(slices.Clone(plan.Guards), func(g Guard) bool { return g.Kind != GuardPin && !g.isLost() }))
}

func allMounted(plan Plan) bool {
	return !slices.ContainsFunc(plan.Mounts, Mount.isLost) && !slices.ContainsFunc(plan.Guards, Guard.isLost)
}

func (m Mount) isLost() bool {
	return (m.Kind.showsTree() || m.Kind == MountFile) && !isMounted(m.Path)
}

// isLost passes over guards without an ID. They are on the kernel's files, which stay.
func (g Guard) isLost() bool { return g.Kind != GuardPin && g.ID != (FileID{}) && !isMounted(g.Path) }

func isMounted(name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
