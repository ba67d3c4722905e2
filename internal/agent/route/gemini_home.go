package route

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tailscale/hujson"

	"opencode-pty-supervisor/internal/rewrite"
)

// Gemini CLI takes no settings on its command line, and system settings only from root. So it gets a
// mirror of its home: a symlink to each of the user's files, and a copy of the settings with opty's added.

const geminiSettings = "settings.json"

var geminiEvents = []string{"SessionStart", "BeforeTool", "AfterTool"}

// mirrorGeminiHome returns the directory that holds the mirror's .gemini.
func (r *run) mirrorGeminiHome() (string, error) {
	top := r.link.dir + "/home"
	mirror := top + "/.gemini"
	// Conversations are saved in these, and so must not wait for our exit.
	err := cmp.Or(os.MkdirAll(r.home+"/tmp", 0o700), os.MkdirAll(r.home+"/history", 0o700))
	if err = cmp.Or(err, linkEntries(filepath.Dir(r.home), top, ".gemini"), linkEntries(r.home, mirror, geminiSettings)); err != nil {
		return "", err
	}
	original, err := readFile(r.home + "/" + geminiSettings)
	if err != nil {
		return "", err
	}
	extended, err := withOptySettings(original)
	if err != nil {
		return "", fmt.Errorf("%s: %w", r.home+"/"+geminiSettings, err)
	}
	r.onExit(func() {
		if err := errors.Join(saveSettings(mirror, r.home, original, extended), saveEntries(mirror, r.home)); err != nil {
			say("not all that Gemini CLI changed in its own files was saved: %v", err)
		}
	})
	return top, os.WriteFile(mirror+"/"+geminiSettings, extended, 0o600)
}

func linkEntries(from, to, except string) error {
	entries, err := os.ReadDir(from)
	err = cmp.Or(err, os.Mkdir(to, 0o700))
	for _, entry := range entries {
		if entry.Name() != except {
			err = cmp.Or(err, os.Symlink(filepath.Join(from, entry.Name()), to+"/"+entry.Name()))
		}
	}
	return err
}

// saveEntries copies what Gemini CLI has made in the mirror, such as a first login, to the user's home.
func saveEntries(mirror, home string) error {
	return filepath.WalkDir(mirror, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || path == mirror+"/"+geminiSettings || filepath.Ext(path) == ".tmp" {
			return err
		}
		return rewrite.File(home+path[len(mirror):], func([]byte) ([]byte, error) { return os.ReadFile(path) })
	})
}

// saveSettings keeps what the user has changed in Gemini CLI's own dialogs.
func saveSettings(mirror, home string, original, extended []byte) error {
	now, err := readFile(mirror + "/" + geminiSettings)
	if err != nil || now == nil || bytes.Equal(now, extended) {
		return err
	}
	return rewrite.File(home+"/"+geminiSettings, func(current []byte) ([]byte, error) {
		if !bytes.Equal(bytes.TrimPrefix(current, byteOrderMark), original) {
			return nil, fmt.Errorf("%s has been changed meanwhile, and was left as it is", home+"/"+geminiSettings)
		}
		return withoutOptySettings(now, original)
	})
}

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
