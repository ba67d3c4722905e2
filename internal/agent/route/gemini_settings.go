package route

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"
)

var geminiEvents = []string{"SessionStart", "BeforeTool", "AfterTool"}

// A patch is a list of the operations of RFC 6902.
type patch []map[string]any

func (p *patch) add(path string, value any) {
	*p = append(*p, map[string]any{"op": "add", "path": path, "value": value})
}

func (p *patch) remove(path string) { *p = append(*p, map[string]any{"op": "remove", "path": path}) }

// apply keeps the text's comments.
func (p patch) apply(text []byte) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	value, err := hujson.Parse(append(slices.Clip(bytes.TrimSpace(text)), '\n'))
	if err != nil || len(p) == 0 {
		return text, err
	}
	operations, err := json.Marshal(p)
	if err == nil {
		err = value.Patch(operations)
	}
	return value.Pack(), err
}

func withOptySettings(text []byte) ([]byte, error) {
	s, err := parseJSON(text, "it")
	if err != nil {
		return nil, err
	}
	var p patch
	for _, section := range []string{"advanced", "hooks"} {
		if s[section] == nil {
			p.add("/"+section, settings{})
		}
	}
	p.add("/advanced/ignoreLocalEnv", true)
	for _, event := range geminiEvents {
		if s.at("hooks", event) == nil {
			p.add("/hooks/"+event, []any{})
		}
		p.add("/hooks/"+event+"/-", hookEntry())
	}
	if text, err = p.apply(text); err != nil {
		return nil, err
	}
	// Of two keys with one name, the patch takes the first and Gemini CLI the last.
	if s, err = parseJSON(text, "it"); err == nil && (s.at("advanced", "ignoreLocalEnv") != true || hookIndex(s, "BeforeTool") < 0) {
		err = errors.New("opty cannot add its hook; look for a key that is there twice")
	}
	return text, err
}

// hookIndex returns where opty's hook is in an event's list, or -1.
func hookIndex(s settings, event string) int {
	entries, _ := s.at("hooks", event).([]any)
	return slices.IndexFunc(entries, func(entry any) bool { return fmt.Sprint(entry) == fmt.Sprint(hookEntry()) })
}

// withoutOptySettings removes what withOptySettings added to the original.
func withoutOptySettings(text, original []byte) ([]byte, error) {
	was, err := parseJSON(original, "the user's settings")
	if err != nil {
		return nil, err
	}
	s, err := parseJSON(text, "the changed settings")
	if err != nil {
		return nil, err
	}
	var p patch
	if s.at("advanced", "ignoreLocalEnv") == true && was.at("advanced", "ignoreLocalEnv") == nil {
		p.remove("/advanced/ignoreLocalEnv")
		delete(s.table("advanced"), "ignoreLocalEnv")
	}
	for _, event := range geminiEvents {
		entries, _ := s.at("hooks", event).([]any)
		switch at := hookIndex(s, event); {
		case at < 0:
		case len(entries) == 1 && was.at("hooks", event) == nil:
			p.remove("/hooks/" + event)
			delete(s.table("hooks"), event)
		default:
			p.remove(fmt.Sprint("/hooks/", event, "/", at))
		}
	}
	for _, section := range []string{"advanced", "hooks"} {
		if table, isTable := s[section].(map[string]any); isTable && len(table) == 0 && was[section] == nil {
			p.remove("/" + section)
		}
	}
	return p.apply(text)
}
