package config

import (
	"fmt"
	"reflect"
	"slices"

	"opencode-pty-supervisor/internal/policy/gitremote"
)

// SetRemotes returns the file with that level in a project's section, or for None without the
// key there. It keeps all other text, and refuses a file that does not parse.
func SetRemotes(data []byte, project, home string, level gitremote.Level) ([]byte, error) {
	settings, err := scan(anonymous, data)
	if err != nil {
		return nil, err
	}
	file, err := build(anonymous, settings, home)
	if err != nil {
		return nil, err
	}
	e := newEditor(data, settings)
	section, value := e.sectionKey(project, homeDir(home)), quote(level.String())
	i := slices.IndexFunc(settings, func(s setting) bool { return slices.Equal(s.key, append(slices.Clip(section), "remotes")) })
	layer := file.Projects[project]
	layer.Source, layer.Remotes = source(anonymous, "project", project), &level
	switch {
	case i < 0 && level == gitremote.None:
		return data, nil
	case i < 0:
		e.text = e.assign(section, "remotes = "+value)
	case level == gitremote.None:
		e.text, layer.Remotes = e.without(settings[i].start, settings[i].end), nil
	default:
		e.text = e.text[:settings[i].name] + "remotes = " + value + e.text[settings[i].end:]
	}
	file.Projects[project] = layer
	if reread, err := Parse(anonymous, []byte(e.text), home); err != nil || !reflect.DeepEqual(reread, file) {
		return nil, fmt.Errorf("%s cannot be edited safely as it is laid out; change remotes in [%s] by hand", anonymous, keyString(section))
	}
	return []byte(e.text), nil
}
