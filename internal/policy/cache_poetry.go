package policy

import (
	"crypto/sha256"
	"encoding/base64"
	"path/filepath"
	"strings"
)

// sharedPoetryKeys decide which environment poetry uses, and what it installs there.
var sharedPoetryKeys = []string{
	"virtualenvs.create", "virtualenvs.in-project", "virtualenvs.options", "virtualenvs.prefer-active-python", "virtualenvs.use-poetry-python",
	"installer.no-binary", "installer.only-binary", "installer.re-resolve", "solver",
}

// sharePoetryCache leaves the virtual environments at the host's path, which their scripts have recorded.
func (b *builder) sharePoetryCache() {
	settings := b.readTOML(b.configHome() + "/pypoetry/config.toml")
	b.putInHome(".config/pypoetry/config.toml", formatTOML(pick(settings, sharedPoetryKeys...)))

	dir := b.toolCache("POETRY_CACHE_DIR", "pypoetry")
	if set := b.settingPath(settings["cache-dir"]); set != "" && b.getenv("POETRY_CACHE_DIR") == "" {
		dir = set
	}
	venvs := dir + "/virtualenvs"
	virtualenvs, _ := settings["virtualenvs"].(map[string]any)
	if set := b.settingPath(virtualenvs["path"]); set != "" && !b.touchesCredentials(b.probe.follow(set).real) {
		venvs = set
	}
	b.shareCache("poetry-artifacts", dir+"/artifacts", ".cache/pypoetry/artifacts")
	b.shareCache("poetry-metadata", dir+"/cache/repositories", ".cache/pypoetry/cache/repositories")
	if b.shareCacheAt("poetry-environments", venvs, venvs); !b.reaches(venvs) {
		return
	}
	if venvs != b.host.Home+"/.cache/pypoetry/virtualenvs" {
		b.setenv("POETRY_VIRTUALENVS_PATH", venvs)
	}
	for _, entry := range b.probe.list(b.probe.follow(venvs).real) {
		for dir := b.request.Dir; within(dir, b.Project); dir = parentOf(dir) {
			if strings.Contains(entry.Name(), "-"+poetryHash(dir)+"-py") {
				b.selectInterpreter(b.probe, venvs+"/"+entry.Name())
			}
		}
	}
}

// poetryHash is the part of an environment's name that stands for its project's directory.
func poetryHash(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return base64.URLEncoding.EncodeToString(sum[:])[:8]
}

// settingPath returns the absolute path that a setting names, or "".
func (b *builder) settingPath(value any) string {
	path, _ := value.(string)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = b.host.Home + "/" + rest
	}
	if !filepath.IsAbs(path) {
		return ""
	}
	return b.inRealHome(path)
}
