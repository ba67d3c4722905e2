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
	{"corepack", "XDG_CACHE_HOME", ".cache", "node/corepack"},
	{"node-gyp", "XDG_CACHE_HOME", ".cache", "node-gyp"},
	{"playwright", "XDG_CACHE_HOME", ".cache", "ms-playwright"},
	{"bun", "", ".bun", "install/cache"},
	{"cargo-registry", "CARGO_HOME", ".cargo", "registry"},
	{"cargo-git", "CARGO_HOME", ".cargo", "git/db"},
	{"pip", "XDG_CACHE_HOME", ".cache", "pip"},
	{"uv", "XDG_CACHE_HOME", ".cache", "uv"},
	{"pdm", "XDG_CACHE_HOME", ".cache", "pdm"},
	{"pipenv", "XDG_CACHE_HOME", ".cache", "pipenv"},
	{"pixi", "XDG_CACHE_HOME", ".cache", "pixi"},
	{"rattler", "XDG_CACHE_HOME", ".cache", "rattler/cache"},
	{"maven-wrapper", "", ".m2", "wrapper/dists"},
	{"gradle", "GRADLE_USER_HOME", ".gradle", "caches/modules-2"},
	{"gradle-wrapper", "GRADLE_USER_HOME", ".gradle", "wrapper/dists"},
	{"gradle-jdks", "GRADLE_USER_HOME", ".gradle", "jdks"},
	{"coursier", "XDG_CACHE_HOME", ".cache", "coursier/v1"},
	{"nuget", "", ".nuget", "packages"},
	{"composer", "XDG_CACHE_HOME", ".cache", "composer/files"},
	{"composer-metadata", "XDG_CACHE_HOME", ".cache", "composer/repo"},
	{"cabal", "", ".cabal", "packages"},
	{"cabal-store", "", ".cabal", "store"},
	{"cabal-xdg", "XDG_CACHE_HOME", ".cache", "cabal/packages"},
	{"cabal-xdg-store", "", ".local/state", "cabal/store"},
	{"julia", "", ".julia", "packages"},
	{"julia-artifacts", "", ".julia", "artifacts"},
	{"julia-registries", "", ".julia", "registries"},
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
	b.shareYarnCache()
	b.shareMavenCache()
	b.sharePoetryCache()
	b.sharePreCommitCache()
	b.sharePrekCache()
}

// shareYarnCache leaves the cache of Yarn 2 and later where it is, since a project's
// .pnp.cjs has the paths of the archives.
func (b *builder) shareYarnCache() {
	dir, moved := b.host.Home+"/.yarn/berry", filepath.IsAbs(b.getenv("XDG_DATA_HOME"))
	if moved {
		dir = b.inRealHome(b.getenv("XDG_DATA_HOME") + "/yarn/berry")
	}
	b.shareCacheAt("yarn-berry", dir+"/cache", dir+"/cache")
	b.shareCacheAt("yarn-berry-metadata", dir+"/metadata", dir+"/metadata")
	if moved && b.reaches(dir+"/cache") {
		b.setenv("YARN_GLOBAL_FOLDER", dir)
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
	b.shareCacheAt(name, source, b.host.Home+"/"+inHome)
}

func (b *builder) shareCacheAt(name, source, path string) {
	r := b.probe.follow(source)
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
