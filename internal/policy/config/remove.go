package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/netrule"
)

// RemoveAllow returns the file without the rules in the allow list of a project's section. It
// keeps all other text, and refuses a file that does not parse.
func RemoveAllow(data []byte, project, home string, rules []netrule.Rule) ([]byte, error) {
	settings, err := scan(anonymous, data)
	if err != nil {
		return nil, err
	}
	file, err := build(anonymous, settings, home)
	if err != nil {
		return nil, err
	}
	e, layer := editor{text: string(data), settings: settings}, file.Projects[project]
	key := append(slices.Clip(e.sectionKey(project, homeDir(home))), "allow")
	i := slices.IndexFunc(settings, func(s setting) bool { return slices.Equal(s.key, key) })
	if i < 0 {
		return data, nil
	}
	for j, item := range slices.Backward(settings[i].items) {
		if slices.Contains(rules, layer.Allow[j]) {
			e.text, layer.Allow = e.without(item.start, item.end), slices.Delete(layer.Allow, j, j+1)
		}
	}
	if len(layer.Allow) == 0 {
		layer.Allow = nil
	}
	file.Projects[project] = layer
	if reread, err := Parse(anonymous, []byte(e.text), home); err != nil || !reflect.DeepEqual(reread, file) {
		return nil, fmt.Errorf("%s cannot be edited safely as it is laid out; remove the rule from allow by hand", anonymous)
	}
	return []byte(e.text), nil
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
