package sandbox

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// A view is a second mount of a tree that the command sees, in a place that it cannot
// reach. A pin is a mount inside a view. The kernel refuses to rename or remove a mount
// point whichever mount of its file system holds it. In the command's own tree no
// boundary appears, which would make a rename across it fail.
//
// One view serves all the guards in a tree, so their number of mounts grows linearly.
type view struct {
	fd int
	// top is the path of the tree, as the command sees it.
	top string
}

// views makes them as they are needed, for one call of guarder.apply.
type views struct {
	site int
	// byDir has nil for a directory that is missing.
	byDir map[string]*view
}

// of returns the view of the mount that holds dir, or nil if dir is missing.
func (vs views) of(dir string) (v *view, err error) {
	if v, known := vs.byDir[dir]; known {
		return v, nil
	}
	if isMounted(dir) {
		v, err = vs.open(dir)
	} else {
		v, err = vs.of(path.Dir(dir))
	}
	vs.byDir[dir] = v
	return v, err
}

func (vs views) open(top string) (*view, error) {
	dir, err := openBeneath(unix.AT_FDCWD, top)
	if isUnreachable(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	// The kernel refuses to leave out the mounts that the host has beneath the tree.
	tree, err := cloneMounts(dir, "", 0, readOnlyAttr)
	if errors.Is(err, unix.EINVAL) {
		tree, err = cloneTree(dir, "", readOnlyAttr)
	}
	if err != nil {
		return nil, err
	}
	if err := attach(tree, vs.site); err != nil {
		_ = unix.Close(tree)
		return nil, err
	}
	return &view{tree, top}, nil
}

// existing returns a view that has been made and holds name, or nil.
func (vs views) existing(name string) *view {
	for dir := name; dir != "/"; {
		dir = path.Dir(dir)
		if v, known := vs.byDir[dir]; known {
			return v
		}
	}
	return nil
}

func (vs views) close() {
	for dir, v := range vs.byDir {
		if v != nil && v.top == dir {
			_ = unix.Close(v.fd)
		}
	}
}

// open returns name as it is found in the view.
func (v *view) open(name string) (int, error) {
	return openBeneath(v.fd, strings.TrimPrefix(name, v.top))
}

// pin covers name in the view, which hides what is beneath it there.
func (v *view) pin(name string) error {
	return guardAt(func() (int, error) { return v.open(name) }, func(target int, stat *unix.Stat_t) error {
		return cover(target, unix.AT_FDCWD, emptyFor(stat))
	})
}
