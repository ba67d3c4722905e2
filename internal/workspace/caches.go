package workspace

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/sandbox"
)

// overlays are a workspace's caches, by their directories of changes.
type overlays map[string]mountedCache

type mountedCache struct {
	// merged is where it is mounted, or "" if that failed.
	merged string
	// layers are the directories that the kernel writes to, as they were at that time.
	layers [2]fs.FileInfo
}

func layersOf(dir string) (layers [2]fs.FileInfo) {
	layers[0], _ = os.Lstat(dir + "/upper")
	layers[1], _ = os.Lstat(dir + "/work")
	return layers
}

// dropDamaged forgets the overlays whose directories the user has removed, and reports
// whether there were any.
func (o overlays) dropDamaged() (dropped bool) {
	for dir, cache := range o {
		if now := layersOf(dir); cache.merged != "" && !slices.EqualFunc(now[:], cache.layers[:], os.SameFile) {
			_ = os.Remove(cache.merged) // which unmounts it
			delete(o, dir)
			dropped = true
		}
	}
	return dropped
}

// mount lays the changes that are kept under dir over the host's caches. It returns the
// overlays by the caches' names, and says once which it could not mount.
func (o overlays) mount(in *sandbox.Workspace, caches []policy.Cache, dir string) (mounted map[string]string, notices []string) {
	missing := map[string]sandbox.Overlay{}
	for _, cache := range caches {
		if _, tried := o[dir+"/"+cache.Name]; !tried {
			missing[cache.Name] = sandbox.Overlay{Lower: cache.Source, Dir: dir + "/" + cache.Name}
		}
	}
	failed := len(missing) > 0 && in.MountOverlays(slices.Collect(maps.Values(missing))...) != nil
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		overlay, err := missing[name], error(nil)
		if failed { // one at a time, to learn which
			err = in.MountOverlays(overlay)
		}
		if o[overlay.Dir] = (mountedCache{overlay.Merged(), layersOf(overlay.Dir)}); err != nil {
			o[overlay.Dir] = mountedCache{}
			notices = append(notices, fmt.Sprintf("the host's %s cache is not shared here, so the project has its own: %v", name, err))
		}
	}
	mounted = map[string]string{}
	for _, cache := range caches {
		mounted[cache.Name] = o[dir+"/"+cache.Name].merged
	}
	return mounted, notices
}
