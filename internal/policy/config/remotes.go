package config

import (
	"opencode-pty-supervisor/internal/policy/gitremote"
)

// SetRemotes returns the file with that level in a project's section, or for None without the
// key there. It keeps all other text, and refuses a file that does not parse.
func SetRemotes(data []byte, project, home string, level gitremote.Level) ([]byte, error) {
	e, file, err := newEditor(data, home)
	if err != nil {
		return nil, err
	}
	section, value := e.sectionKey(project), quote(level.String())
	old, found := e.find(section, "remotes")
	layer := file.Projects[project]
	layer.Source, layer.Remotes = source(anonymous, "project", project), &level
	switch {
	case !found && level == gitremote.None:
		return data, nil
	case !found:
		e.text = e.assign(section, "remotes = "+value)
	case level == gitremote.None:
		e.text, layer.Remotes = e.without(old.start, old.end), nil
	default:
		e.text = e.text[:old.name] + "remotes = " + value + e.text[old.end:]
	}
	file.Projects[project] = layer
	return e.finish(file, "change remotes in ["+keyString(section)+"]")
}
