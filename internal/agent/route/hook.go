package route

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/printable"
)

// hookCommand is opty's hook in the agent's settings. The wrapper knows these words, and answers
// in their place. So they are run only if the agent has lost the wrapper, and then block every tool.
const hookCommand = `echo "opty: commands would no longer go through the sandbox, so no tool may run. Start the agent again" >&2; exit 2`

const hookName = "opty"

// statusBlock makes both agents refuse the tool.
const statusBlock = 2

// hookInput is what both agents send.
type hookInput struct {
	Event  string         `json:"hook_event_name"`
	Dir    string         `json:"cwd"`
	Prompt string         `json:"prompt"`
	Tool   string         `json:"tool_name"`
	Input  map[string]any `json:"tool_input"`
}

// hookEntry is an element of an event's list in the settings of both.
func hookEntry() map[string]any {
	return map[string]any{"hooks": []any{map[string]any{"type": "command", "name": hookName, "command": hookCommand}}}
}

// serveHook returns an exit status. Without a pass it refuses every tool.
func (w wrapper) serveHook(p pass, err error) int {
	var in hookInput
	var answer any
	if err = cmp.Or(json.NewDecoder(os.Stdin).Decode(&in), err); err == nil {
		answer, err = w.hook(p, in)
	}
	if err != nil {
		answer = w.denial("opty: " + printable.Text(err.Error()))
	}
	if answer != nil && json.NewEncoder(os.Stdout).Encode(answer) != nil {
		return statusBlock
	}
	return 0
}

// tell is the answer that gives the model some text, or nil for none.
func (in hookInput) tell(text string) any {
	if text == "" {
		return nil
	}
	return map[string]any{"hookSpecificOutput": map[string]string{"hookEventName": in.Event, "additionalContext": text}}
}

// A fileTool has the parameter that names its path, which is the working directory if absent.
type fileTool struct {
	parameter string
	use       fileUse
}

type fileUse int

const (
	reads fileUse = iota
	writes
	// searches reads all the files beneath the path.
	searches
)

// paths returns each way in which an agent might read the parameter, since both repair what models write.
func (t fileTool) paths(in hookInput) []string {
	given, _ := in.Input[t.parameter].(string)
	return in.readings(given)
}

func (in hookInput) readings(given string) (paths []string) {
	spellings := []string{given}
	for _, repair := range []func(string) string{
		func(s string) string { return strings.ReplaceAll(s, "\x00", "") },
		strings.TrimSpace,
		func(s string) string { return strings.TrimPrefix(s, "file://") },
		func(s string) string {
			if rest, found := strings.CutPrefix(s, "@"); found {
				return strings.TrimLeft(rest, `/\`)
			}
			return s
		},
		func(s string) string {
			if s == "~" || strings.HasPrefix(s, "~/") {
				return os.Getenv("HOME") + s[1:]
			}
			return s
		},
	} {
		for _, spelling := range spellings {
			spellings = append(spellings, repair(spelling))
		}
	}
	for _, path := range spellings {
		if !filepath.IsAbs(path) {
			path = in.Dir + "/" + path
		}
		// A path may be decoded at each of several steps.
		for ; !slices.Contains(paths, path) && !strings.Contains(path, "\x00"); path = unescaped(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func unescaped(path string) string {
	if decoded, err := url.PathUnescape(path); err == nil {
		return decoded
	}
	return path
}

// check returns an error unless the policy lets the tool go on, and otherwise any note for the model.
func (t fileTool) check(p pass, paths []string) (note string, err error) {
	var verdict api.FileVerdict
	check := api.CheckFile{Token: p.Token, Paths: paths, Write: t.use == writes, Search: t.use == searches}
	switch err := (client.Request{Op: api.OpCheckFile, Params: check}).Call(&verdict); {
	case err != nil:
		return "", err
	case verdict.Refusal != "":
		return "", errors.New(verdict.Refusal)
	case len(verdict.Excluded) > 0:
		return "", fmt.Errorf("this tool could also read %s, which is kept from commands. Name a narrower directory, or use a command such as grep", verdict.Excluded[0])
	case verdict.Note != "":
		return "opty: " + verdict.Note, nil
	}
	return "", nil
}
