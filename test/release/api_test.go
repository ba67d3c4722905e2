package release

import (
	"go/types"
	"os"
	"slices"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	h "opencode-pty-supervisor/test/harness"
)

var publicPackages = []string{"wire", "seccomp", "cgroup", "sandbox"}

func TestTheExportedAPIIsCompatible(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, change := range incompatibilities(loadAPI(t, r.source, nil), loadAPI(t, h.Checkout(t), nil)) {
			t.Error(change)
		}
	})
}

// This is the control: each side gets one more file in every package.
func TestAnIncompatibleChangeIsDetected(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		with := func(dir, declarations string) map[string]*types.Package {
			overlay := map[string][]byte{}
			for _, name := range publicPackages {
				overlay[dir+"/"+name+"/control.go"] = []byte("package " + name + "\n" + declarations)
			}
			return loadAPI(t, dir, overlay)
		}
		found := incompatibilities(
			with(r.source, "func ControlRemoved() {}; type ControlChanged struct{ Field int }"),
			with(h.Checkout(t), "func ControlAdded() {}; type ControlChanged struct{ Field string }"))
		for _, name := range publicPackages {
			h.Equal(t, slices.Contains(found, name+".ControlRemoved: removed"), true)
			h.Equal(t, slices.Contains(found, name+".ControlChanged.Field: changed from int to string"), true)
			h.Equal(t, slices.Contains(found, name+".ControlAdded: added"), false)
		}
	})
}

func incompatibilities(released, today map[string]*types.Package) (found []string) {
	for _, name := range publicPackages {
		for _, change := range apidiff.Changes(released[name], today[name]).Changes {
			if !change.Compatible {
				found = append(found, name+"."+change.Message)
			}
		}
	}
	return found
}

// loadAPI compiles as `make build` does, to share Go's cache with it.
func loadAPI(t *testing.T, dir string, overlay map[string][]byte) map[string]*types.Package {
	var paths []string
	for _, name := range publicPackages {
		paths = append(paths, "opencode-pty-supervisor/"+name)
	}
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.NeedName | packages.NeedTypes, Dir: dir, Overlay: overlay,
		Env: append(os.Environ(), "CGO_ENABLED=0"), BuildFlags: []string{"-trimpath"},
	}, paths...)
	h.Must(t, err)
	api := map[string]*types.Package{}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			t.Fatalf("%s in %s: %v", p.PkgPath, dir, p.Errors)
		}
		api[p.Name] = p.Types
	}
	return api
}
