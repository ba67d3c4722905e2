package policy

import (
	"fmt"
	"hash/fnv"
	"path/filepath"
	"slices"
)

// caches are those that each project lays its own changes over.
var caches = []struct {
	name string
	// The cache is dir/leaf in the home. On the host, variable can move dir: never
	// the leaf, or a variable could have any directory shown.
	variable, dir, leaf string
}{
	{"npm", "npm_config_cache", ".npm", "_cacache"},
	{"pnpm", "XDG_DATA_HOME", ".local/share", "pnpm/store"},
	{"pnpm-metadata", "XDG_CACHE_HOME", ".cache", "pnpm"},
	{"yarn", "XDG_CACHE_HOME", ".cache", "yarn"},
	{"yarn-berry", "", ".yarn", "berry/cache"},
	{"corepack", "XDG_CACHE_HOME", ".cache", "node/corepack"},
	{"node-gyp", "XDG_CACHE_HOME", ".cache", "node-gyp"},
	{"playwright", "XDG_CACHE_HOME", ".cache", "ms-playwright"},
	{"bun", "", ".bun", "install/cache"},
	{"cargo-registry", "CARGO_HOME", ".cargo", "registry"},
	{"cargo-git", "CARGO_HOME", ".cargo", "git/db"},
	{"pip", "XDG_CACHE_HOME", ".cache", "pip"},
	{"uv", "XDG_CACHE_HOME", ".cache", "uv"},
	{"maven", "", ".m2", "repository"},
	{"gradle", "", ".gradle", "caches/modules-2"},
	{"gradle-wrapper", "", ".gradle", "wrapper/dists"},
}

// rootsYarnCache is where yarn 1 keeps its cache for root, who is not root inside.
const rootsYarnCache = "/usr/local/share/.cache/yarn"

func (b *builder) mountCaches() {
	if b.host.root && b.findProgram("yarn") != "" {
		b.shareCache("yarn", rootsYarnCache, ".cache/yarn")
	}
	for _, cache := range caches {
		b.shareCache(cache.name, b.hostDir(cache.variable, cache.dir)+"/"+cache.leaf, cache.dir+"/"+cache.leaf)
	}
}

// hostDir returns the directory that a variable names, or else the one in the home.
func (b *builder) hostDir(variable, inHome string) string {
	if dir := b.getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	return b.host.Home + "/" + inHome
}

// shareCache shows the host's source at a path relative to the private home.
func (b *builder) shareCache(name, source, inHome string) {
	r, path := b.probe.follow(source), b.host.Home+"/"+inHome
	taken := slices.ContainsFunc(b.Caches, func(c Cache) bool { return c.Path == path })
	if b.isSharable(source) && !b.showsAt(path) && !taken {
		b.overlay(name, r.real, path)
	}
}

// isSharable also says no to a cache of which the user hides any part.
func (b *builder) isSharable(cache string) bool {
	r := b.probe.follow(cache)
	return r.node.isDir() && b.usersOwn(r) && b.tooWide(r.real) == "" && !b.hidesAnyOf(r.real)
}

func (b *builder) overlay(name, source, path string) {
	if source != path { // a workspace has one overlay of each name
		name += "-" + digest(source)
	}
	b.Caches = append(b.Caches, Cache{Name: name, Source: source, Path: path})
	b.note("cache", b.Display(source), "the host's, with this project's changes kept apart")
}

func digest(text string) string {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(text))
	return fmt.Sprintf("%08x", hash.Sum32())
}
