package config

import (
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/netrule"
)

// RemoveAllow returns the file without the rules in the allow list of a project's section. It
// keeps all other text, and refuses a file that does not parse.
func RemoveAllow(data []byte, project, home string, rules []netrule.Rule) ([]byte, error) {
	e, file, err := newEditor(data, home)
	if err != nil {
		return nil, err
	}
	layer := file.Projects[project]
	list, found := e.find(e.sectionKey(project), "allow")
	if !found {
		return data, nil
	}
	for j, item := range slices.Backward(list.items) {
		if slices.Contains(rules, layer.Allow[j]) {
			e.text, layer.Allow = e.without(item.start, item.end), slices.Delete(layer.Allow, j, j+1)
		}
	}
	if len(layer.Allow) == 0 {
		layer.Allow = nil
	}
	file.Projects[project] = layer
	return e.finish(file, "remove the rule from allow")
}

// without cuts an item out of a list, with its comma, and with its line if that has nothing else.
func (e editor) without(start, end int) string {
	before, after := e.text[:start], strings.TrimLeft(e.text[end:], " \t")
	after, hadComma := strings.CutPrefix(after, ",")
	after = strings.TrimLeft(after, " \t")
	indented := strings.TrimRight(before, " \t")
	if line, rest, _ := strings.Cut(after, "\n"); strings.HasSuffix(indented, "\n") && strings.TrimSpace(line) == "" {
		return indented + rest
	}
	if !hadComma && strings.HasSuffix(indented, ",") {
		before = strings.TrimSuffix(indented, ",")
	}
	return before + after
}
