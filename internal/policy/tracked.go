package policy

import "opencode-pty-supervisor/internal/policy/gitindex"

const maxIndexSize = 256 << 20

// Tracked returns those of the paths that git tracks now, or in which it tracks something.
func (p *Policy) Tracked(paths map[string]bool) map[string]bool { return p.tracked(paths, lstat) }

// tracked looks at each index before it reads that.
func (p *Policy) tracked(paths map[string]bool, look func(index string) node) map[string]bool {
	tracked, done := map[string]bool{}, map[string]bool{"": true}
	for path := range paths {
		tree := p.WorkTreeOf(path)
		if done[tree] {
			continue
		}
		done[tree] = true
		gitDir := p.workTrees[tree]
		if !look(gitDir + "/index").isFile() {
			continue
		}
		index, _ := readFile(gitDir+"/index", maxIndexSize)
		if len(index) >= maxIndexSize { // it may be cut short, so anything may be in it
			for other := range paths {
				if within(other, tree) {
					tracked[other] = true
				}
			}
		}
		for name := range gitindex.Names(index) {
			for path := tree + "/" + name; len(path) > len(tree); path = parentOf(path) {
				if paths[path] {
					tracked[path] = true
				}
			}
		}
	}
	return tracked
}
