package policy

import (
	"cmp"
	"path/filepath"
	"strings"
)

// overlaidCaches are relative to the home. Their tools cannot read from a second,
// read-only cache, so each project lays its own changes over the host's.
var overlaidCaches = []struct{ name, path string }{
	{"npm", ".npm/_cacache"},
	{"pnpm", ".local/share/pnpm/store"},
	{"yarn", ".cache/yarn"},
	{"yarn-berry", ".yarn/berry/cache"},
	{"bun", ".bun/install/cache"},
	{"cargo-registry", ".cargo/registry"},
	{"cargo-git", ".cargo/git/db"},
	{"pip", ".cache/pip"},
	{"uv", ".cache/uv"},
	{"maven", ".m2/repository"},
	{"gradle", ".gradle/caches/modules-2"},
}

// hostGoModules is where sessions find the host's module cache, as a proxy.
const hostGoModules = ".cache/opty/go-modules"

func (b *builder) mountCaches() {
	for _, cache := range overlaidCaches {
		path := b.host.Home + "/" + cache.path
		if r, ok := b.homeSource(path); ok && r.node.isDir() {
			b.Caches = append(b.Caches, Cache{Name: cache.name, Source: r.real, Path: path})
			b.note("cache", b.Display(path), "the host's, with this project's changes kept apart")
		}
	}
	b.shareGoModules()
}

func (b *builder) shareGoModules() {
	gopath, _, _ := strings.Cut(cmp.Or(lookupEnv(b.request.Environ, "GOPATH"), b.host.Home+"/go"), ":")
	r := b.probe.follow(filepath.Join(cmp.Or(lookupEnv(b.request.Environ, "GOMODCACHE"), gopath+"/pkg/mod"), "cache/download"))
	path := b.host.Home + "/" + hostGoModules
	if !r.node.isDir() || b.plantedLink(r) != "" || b.showsAt(path) {
		return
	}
	b.mounts = append(b.mounts, readOnlyAt(path, r))
	b.env.added = append(b.env.added, "GOPROXY=file://"+path+","+cmp.Or(lookupEnv(b.request.Environ, "GOPROXY"), "direct"))
	b.note("cache", b.Display(r.real), "the host's Go modules, read-only, through GOPROXY")
}
