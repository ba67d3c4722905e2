package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/netrule"
)

const anonymous = "config.toml"

// AddAllow returns the file with the rules added to the allow list of a
// project's section, or of the top level if project is empty. It only ever
// inserts text, and it refuses a file that does not parse.
func AddAllow(data []byte, project string, home string, rules []string) ([]byte, error) {
	e, file, err := newEditor(data, home)
	if err != nil {
		return nil, err
	}
	if project != "" {
		if project, err = e.home.absolute(project); err != nil {
			return nil, err
		}
	}
	added, err := file.allow(project, rules)
	if err != nil {
		return nil, err
	}
	if len(added) == 0 {
		return data, nil
	}
	e.text = e.allow(e.sectionKey(project), added)
	return e.finish(file, "add "+strings.Join(added, ", ")+" to allow")
}

// allow makes f what the edited file must read as. It returns the new rules, quoted.
func (f *File) allow(project string, rules []string) (added []string, _ error) {
	layer := f.Top
	if project != "" {
		layer = f.Projects[project]
		layer.Source = source(anonymous, "project", project)
	}
	for _, s := range rules {
		rule, err := netrule.ParseRule(s)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(layer.Allow, rule) {
			layer.Allow = append(layer.Allow, rule)
			added = append(added, quote(rule.String()))
		}
	}
	if project == "" {
		f.Top = layer
	} else {
		f.Projects[project] = layer
	}
	return added, nil
}

// An editor changes the text of a file. The offsets in settings are those of the original.
type editor struct {
	text, newline string
	settings      []setting
	home          homeDir
}

// newEditor also returns what the file means, for the caller to change alike.
func newEditor(data []byte, home string) (e editor, file *File, err error) {
	e = editor{text: string(data), newline: "\n", home: homeDir(home)}
	if strings.Contains(e.text, "\r\n") {
		e.newline = "\r\n"
	}
	if e.settings, err = scan(anonymous, data); err == nil {
		file, err = build(anonymous, e.settings, home)
	}
	return e, file, err
}

// finish returns the text if it means what is wanted. Otherwise the user is asked to do byHand.
func (e editor) finish(wanted *File, byHand string) ([]byte, error) {
	if reread, err := Parse(anonymous, []byte(e.text), string(e.home)); err != nil || !reflect.DeepEqual(reread, wanted) {
		return nil, fmt.Errorf("%s cannot be edited safely as it is laid out; %s by hand", anonymous, byHand)
	}
	return []byte(e.text), nil
}

// find returns a section's setting of that name.
func (e editor) find(section []string, name string) (setting, bool) {
	key := append(slices.Clip(section), name)
	if i := slices.IndexFunc(e.settings, func(s setting) bool { return slices.Equal(s.key, key) }); i >= 0 {
		return e.settings[i], true
	}
	return setting{}, false
}

// sectionKey spells a project's section as the file does, or with ~ if it is new.
func (e editor) sectionKey(project string) []string {
	if project == "" {
		return nil
	}
	for _, s := range e.settings {
		if len(s.key) >= 2 && s.key[0] == "project" {
			if path, _ := e.home.absolute(s.key[1]); path == project {
				return s.key[:2]
			}
		}
	}
	if rest, ok := strings.CutPrefix(project, string(e.home)+"/"); ok && e.home != "" {
		project = "~/" + rest
	}
	return []string{"project", project}
}

func (e editor) allow(section, items []string) string {
	if list, found := e.find(section, "allow"); found {
		return e.extend(list, items)
	}
	return e.assign(section, "allow = ["+strings.Join(items, ", ")+"]")
}

// assign adds a key that the section lacks.
func (e editor) assign(section []string, assignment string) string {
	var opening, last *setting
	for i, s := range e.settings {
		switch parent := s.key[:len(s.key)-1]; {
		case slices.Equal(s.key, section):
			opening = &e.settings[i]
		case s.header || !slices.Equal(parent, section):
		default:
			last = &e.settings[i]
		}
	}

	switch {
	case last != nil && last.inline:
		return e.insert(last.end, ", "+e.text[last.start:last.name]+assignment)
	case last != nil:
		// This copies the neighbour's indentation, and its prefix if it is dotted.
		return e.lineAfter(last.end, e.text[e.lineStart(last.start):last.name]+assignment)
	case opening != nil && opening.header:
		return e.lineAfter(opening.end, assignment)
	case opening != nil:
		return e.insert(opening.end-len("}"), assignment)
	case section != nil:
		return e.paragraph("[" + keyString(section) + "]" + e.newline + assignment)
	case len(e.settings) > 0:
		return e.insert(e.commentStart(e.settings[0].start), assignment+e.newline+e.newline)
	}
	return e.paragraph(assignment)
}

// extend adds items to a list, one to a line if its bracket closes on a later line.
func (e editor) extend(list setting, items []string) string {
	closing := list.end - len("]")
	if len(list.items) == 0 {
		return e.insert(closing, strings.Join(items, ", "))
	}
	last := list.items[len(list.items)-1]
	if e.lineStart(closing) <= last.end {
		return e.insert(last.end, ", "+strings.Join(items, ", "))
	}
	line := e.text[e.lineStart(last.start):]
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	lines := indent + strings.Join(items, ","+e.newline+indent)
	if strings.HasPrefix(strings.TrimLeft(e.text[last.end:], " \t"), ",") {
		return e.lineAfter(last.end, lines+",")
	}
	e.text = e.lineAfter(last.end, lines)
	return e.insert(last.end, ",")
}

func (e editor) insert(offset int, s string) string {
	return e.text[:offset] + s + e.text[offset:]
}

func (e editor) lineAfter(offset int, line string) string {
	if i := strings.IndexByte(e.text[offset:], '\n'); i >= 0 {
		return e.insert(offset+i+1, line+e.newline)
	}
	return e.text + e.newline + line + e.newline
}

// paragraph adds lines at the end, after an empty one.
func (e editor) paragraph(lines string) string {
	for strings.TrimPrefix(e.text, byteOrderMark) != "" && !strings.HasSuffix(e.text, e.newline+e.newline) {
		e.text += e.newline
	}
	return e.text + lines + e.newline
}

func (e editor) lineStart(offset int) int {
	return max(strings.LastIndexByte(e.text[:offset], '\n')+1, len(e.text)-len(strings.TrimPrefix(e.text, byteOrderMark)))
}

// commentStart returns where the line at offset begins, with the comments right above it.
func (e editor) commentStart(offset int) int {
	start := e.lineStart(offset)
	for start > 0 {
		above := e.lineStart(start - 1)
		if !strings.HasPrefix(strings.TrimSpace(e.text[above:start]), "#") {
			break
		}
		start = above
	}
	return start
}
