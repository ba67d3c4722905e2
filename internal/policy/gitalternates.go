package policy

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
)

// maxAlternates bounds the lines that are looked at, since sessions can write them.
const maxAlternates = 32

// warnOfAlternates names the object stores that the repository borrows from and sessions
// cannot see. It never mounts one: a session could name any repository in that file.
func (b *builder) warnOfAlternates() {
	stores, budget := []string{cmp.Or(b.GitDir, b.Project) + "/objects"}, maxAlternates
	for ; len(stores) > 0; stores = stores[1:] {
		data, _ := b.probe.read(stores[0] + "/info/alternates")
		for line := range strings.SplitSeq(string(data), "\n") {
			if line == "" || line[0] == '#' {
				continue
			}
			if budget--; budget < 0 {
				return
			}
			if unquoted, err := strconv.Unquote(line); err == nil && line[0] == '"' {
				line = unquoted
			}
			if !filepath.IsAbs(line) {
				line = b.probe.follow(stores[0]).real + "/" + line
			}
			store := filepath.Clean(line)
			if !b.probe.follow(store+"/pack").node.isDir() || !b.firstVisit("alternate "+store) {
				continue
			}
			if stores = append(stores, store); !b.visibleInside(store) {
				b.warn("this repository borrows objects from %q, which sessions cannot see, so git inside may say \"bad object\". "+
					"If you set that up, as with git clone --reference, add --ro %[1]q", store)
			}
		}
	}
}
