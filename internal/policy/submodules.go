package policy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// Bounds on the search for submodules, whose directories sessions can make.
const (
	maxModuleDirs  = 250_000
	maxModuleDepth = 8
)

// protectModules protects the git directories that a repository keeps for its submodules.
func (b *builder) protectModules(modules, gitDir string) error {
	if !b.probe.lstat(modules).exists() {
		return nil
	}
	search := moduleSearch{b, map[string]bool{}, gitDir + "/config"}
	config, _ := b.probe.read(gitDir + "/config")
	for _, entry := range gitconfig.Parse(config) {
		if key, ok := strings.CutPrefix(entry.Key, "submodule."); ok && strings.HasSuffix(key, ".url") {
			search.registered[modules+"/"+strings.TrimSuffix(key, ".url")] = true
		}
	}
	return search.descend(modules, 0, false)
}

type moduleSearch struct {
	*builder
	// registered are the git directories that the repository's own config names.
	registered map[string]bool
	config     string
}

// descend goes down because a submodule's name may hold slashes. Git never puts one
// submodule's directory inside another's, but a session can make any directory look like
// one. So the search ends only at those that are registered.
func (s moduleSearch) descend(dir string, depth int, inRepo bool) error {
	list := s.probe.list
	if inRepo { // where something changes with every commit
		list = s.probe.peek
	}
	for _, entry := range list(dir) {
		sub := dir + "/" + entry.Name()
		if !entry.IsDir() || depth > maxModuleDepth || filepath.Base(dir) == "objects" && len(entry.Name()) == 2 || !s.firstVisit(sub+"/") {
			continue
		}
		if s.moduleDirs++; s.moduleDirs > maxModuleDirs {
			return fmt.Errorf("%q holds more than %d directories, too many to protect the submodules among them; remove those that git did not make", dir, maxModuleDirs)
		}
		isRepo := (!inRepo || exists(sub+"/config")) && s.probe.lstat(sub+"/config").isFile()
		if isRepo {
			if err := cmp.Or(s.protectGitDir(sub), s.protectRoot(s.workTreeOf(sub))); err != nil {
				return err
			}
		}
		if isRepo && s.registered[sub] {
			s.noteNamed(sub, s.config)
			s.noteNamed(s.workTreeOf(sub), s.config)
			continue
		}
		if err := s.descend(sub, depth+1, inRepo || isRepo); err != nil {
			return err
		}
	}
	return nil
}
