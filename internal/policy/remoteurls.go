package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/policy/gitremote"
)

// maxRemoteURLs bounds those that are looked at, since sessions can write .gitmodules.
const maxRemoteURLs = 10_000

// A Repository is an ssh or HTTP URL that the host's files give the project or a submodule.
type Repository struct {
	gitremote.URL
	// File has the URL under Key.
	File, Key string
	// Pin stands for this URL in this file, before and after the rewriting.
	Pin string
	// Unwritten says that no session could have had a hand in it.
	Unwritten bool
	// ForPush says that git uses it only to push.
	ForPush bool
}

// Repositories reads them as they are now. Held changes do not count.
func (p *Policy) Repositories() []Repository {
	s := urlSearch{builder: p.viewNow(), included: map[string]bool{}}
	s.user = s.readGitView()
	s.user.Settings = slices.DeleteFunc(s.user.Settings, func(setting gitconfig.Setting) bool { return !setting.Active || s.user.isLocal(setting) })
	for _, tree := range s.ownWorkTrees() {
		s.searchWorkTree(tree)
	}
	return s.found
}

type urlSearch struct {
	*builder
	// user has the settings that are no repository's.
	user gitView
	// included are the files that a session could have made git read.
	included map[string]bool
	found    []Repository
}

func (s *urlSearch) searchWorkTree(tree string) {
	gitDir := s.workTrees[tree]
	loader := gitconfig.Loader{Home: s.host.Home, GitDir: gitDir, WorkTree: tree, ReadFile: s.probe.read}
	loader.MayInclude = func(include gitconfig.Setting) bool {
		s.included[include.Include] = s.included[include.Include] || !s.unwritten(include)
		return s.visibleInside(include.Include)
	}
	local := slices.DeleteFunc(loader.Load(localGitConfigs(gitDir)...).Settings, func(setting gitconfig.Setting) bool { return !setting.Active })
	if modules := tree + "/.gitmodules"; s.probe.lstat(modules).isFile() {
		text, _ := s.probe.read(modules)
		for _, e := range gitconfig.Parse(text) {
			if e.In([]string{"submodule.*.url"}) {
				local = append(local, gitconfig.Setting{Entry: e, File: modules})
			}
		}
	}
	settings := slices.Concat(s.user.Settings, local)
	rules := slices.DeleteFunc(slices.Clone(settings), func(setting gitconfig.Setting) bool { return !strings.HasPrefix(setting.Key, "url.") })
	base := s.defaultRemote(settings, gitDir)
	for _, setting := range settings {
		if !setting.In([]string{"remote.*.url", "remote.*.pushurl", "submodule.*.url"}) || len(s.found) >= maxRemoteURLs {
			continue
		}
		unwritten := s.unwritten(setting)
		if strings.HasPrefix(setting.Key, "submodule.") && gitremote.IsRelative(setting.Value) {
			setting.Value, unwritten = gitremote.Join(base.Value, setting.Value), unwritten && s.unwritten(base)
		}
		s.add(setting, longestRule(rules, "insteadof", setting.Value), unwritten)
		if rule := longestRule(rules, "pushinsteadof", setting.Value); rule != nil && !strings.HasSuffix(setting.Key, ".pushurl") {
			s.add(setting, rule, unwritten)
		}
	}
}

// defaultRemote returns the setting with the URL that relative ones start from.
func (s *urlSearch) defaultRemote(settings []gitconfig.Setting, gitDir string) gitconfig.Setting {
	head, _ := s.probe.read(gitDir + "/HEAD")
	view := gitView{Config: gitconfig.Config{Settings: settings}}
	name, _ := view.inForce("branch." + strings.TrimPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/") + ".remote")
	setting, _ := view.inForce("remote." + cmp.Or(name.Value, "origin") + ".url")
	return setting
}

// longestRule returns the rewrite that git applies to a URL, or nil.
func longestRule(rules []gitconfig.Setting, kind, text string) (longest *gitconfig.Setting) {
	for i, rule := range rules {
		if strings.HasSuffix(rule.Key, "."+kind) && strings.HasPrefix(text, rule.Value) && (longest == nil || len(rule.Value) > len(longest.Value)) {
			longest = &rules[i]
		}
	}
	return longest
}

func (s *urlSearch) add(setting gitconfig.Setting, rule *gitconfig.Setting, unwritten bool) {
	text := setting.Value
	if rule != nil {
		_, base, _ := rule.Split()
		if !s.userWrote(s.user, *rule) {
			base = publicBase(base) // the pin does not cover a rule's credentials, so only the user's count
		}
		text, unwritten = base+text[len(rule.Value):], unwritten && s.unwritten(*rule)
	}
	if u, ok := gitremote.Parse(text); ok {
		sum := sha256.Sum256([]byte(setting.File + "\x00" + setting.Value + "\x00" + u.Text))
		forPush := strings.HasSuffix(setting.Key, ".pushurl") || rule != nil && strings.HasSuffix(rule.Key, ".pushinsteadof")
		s.found = append(s.found, Repository{URL: u, File: setting.File, Key: setting.Key, Pin: fmt.Sprintf("%x", sum[:16]), Unwritten: unwritten, ForPush: forPush})
	}
}

// unwritten reports whether a setting's file is older than the first session that could write
// there, or is a repository's config that every such session has had held.
func (s *urlSearch) unwritten(setting gitconfig.Setting) bool {
	if setting.File == "" {
		return true
	}
	r := s.probe.follow(setting.File)
	if s.included[setting.File] || slices.ContainsFunc(r.links, func(link string) bool { return s.wasExposed(parentOf(link)) }) {
		return false
	}
	var holding []string
	if gitDir := parentOf(r.real); filepath.Base(r.real) == "config" && gitDir == s.GitDir {
		if holding = []string{gitDir}; filepath.Base(gitDir) == ".git" {
			holding = append(holding, parentOf(gitDir))
		}
	}
	for path := r.real; s.tooWide(path) == ""; path = parentOf(path) {
		if mark, err := os.Lstat(s.host.ExposureMark(path)); err == nil && mark.ModTime().UnixNano() <= r.node.changed && !slices.Contains(holding, path) {
			return false
		}
	}
	return true
}
