package route

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	h "opencode-pty-supervisor/test/harness"
)

// The model's command is found in an agent's script, and cannot choose the files that the wrapper opens on the host.
func FuzzScripts(f *testing.F) {
	for _, seed := range []string{"echo 'a' && eval b", " && eval <(x)", "x && pwd -P >| '/etc/file", "x\nshopt -u a; _bgpids_file=/etc/file\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		evaluated(command)
		script := "source /snapshot 2>/dev/null || true && eval '" + strings.ReplaceAll(command, "'", `'"'"'`) + "' < /dev/null && pwd -P >| /tmp/cwd"
		h.Equal(t, claudeSnapshot.FindStringSubmatch(script)[1]+" "+claudeCwdFile.FindStringSubmatch(script)[1], "/snapshot /tmp/cwd")
		if utf8.ValidString(command) && !strings.ContainsAny(command, "\x00\r") { // the result is only a title
			h.Equal(t, evaluated(script), command)
		}
		script = geminiPreamble + "nullglob; _bgpids_file=/tmp/jobs\n(\ntrap 'jobs' EXIT\n" + command + "\n)\n__code=$?"
		h.Equal(t, geminiJobsFile.FindStringSubmatch(script)[1], "/tmp/jobs")
	})
}

// Cutting an option out loses no other argument, and leaves no use of it that has a value.
func FuzzArguments(f *testing.F) {
	f.Add("-c a exec --config=b -cc --configure d -c -- -c f")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		values, rest := cutOption(args, "-c", "--config")
		if again, _ := cutOption(rest, "-c", "--config"); len(again) > 0 || len(rest)+len(values) > len(args) || len(rest)+2*len(values) < len(args) ||
			!slices.Equal(args[len(options(args)):], rest[len(options(rest)):]) {
			t.Fatalf("%q and %q are left", values, rest)
		}
	})
}

// Text stays one value in an option for Codex.
func FuzzQuoteTOML(f *testing.F) {
	f.Add("a\"\nb = '\\\x7f\u2028")
	f.Fuzz(func(t *testing.T, text string) {
		var table map[string]string
		h.Must(t, toml.Unmarshal([]byte("key = "+quoteTOML(text)), &table))
		h.Equal(t, len(table), 1)
		h.Equal(t, table["key"], string([]rune(text)))
	})
}

// Nothing else in a skill's front matter hides its hooks.
func FuzzSkill(f *testing.F) {
	for _, seed := range []string{"name: a", "description: a: [b", "..."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, others string) {
		if !strings.Contains(others, "---") && !hasHooks([]byte("---\n"+others+"\nhooks:\n  Stop: [a]\n---\nText")) {
			t.Fatal("the hooks are missed")
		}
	})
}

// The server in a session answers only its own requests, and never speaks for a process. Codex
// tells keys apart by their case, as a map does and a struct does not.
func FuzzInnerServer(f *testing.F) {
	for _, seed := range []string{
		`{"id":1,"result":{}}`, `{"id":2,"result":{}}`, `{"method":"fs/changed"}`, `{"method":"process/exited"}`,
		`{"method":"process/exited","Method":"fs/changed"}`, `{"id":2,"ID":1,"result":{}}`, `{"id":1,"method":"process/exited","method":""}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		s := &execServer{pending: map[string]bool{"1": true}}
		admitted := s.admit(line, true)
		if admitted == nil {
			return
		}
		line, err := json.Marshal(admitted)
		h.Must(t, err)
		var m map[string]json.RawMessage
		var method string
		h.Must(t, json.Unmarshal(line, &m))
		_ = json.Unmarshal(m["method"], &method)
		if isReply := string(m["id"]) == "1" && m["method"] == nil && !s.pending["1"]; !isReply && (m["id"] != nil || strings.HasPrefix(method, "process/")) {
			t.Fatal("it is admitted")
		}
	})
}

// A request for a file loses its sandbox, and nothing else. A rule that denies access is never lifted silently.
func FuzzFileRequest(f *testing.F) {
	f.Add([]byte(`{"path":"file:///a","sandbox":{"permissions":{"file_system":{"type":"restricted","entries":[{"access":"read"}]}}}}`))
	f.Add([]byte(`{"path":"file:///a","sandbox":{"permissions":{"file_system":{"entries":[{"access":"write"},{"access":"none"}]}}}}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		passed, err := fileParams("fs/readFile", raw)
		var before, after settings
		if err != nil || json.Unmarshal(raw, &before) != nil {
			return
		}
		h.Must(t, json.Unmarshal(passed, &after))
		h.Equal(t, after["sandbox"], nil)
		entries, _ := before.at("sandbox", "permissions", "file_system", "entries").([]any)
		for _, entry := range entries {
			rule, _ := entry.(map[string]any)
			h.Equal(t, len(rule) == 1 && rule["access"] == "none", false)
		}
		delete(before, "sandbox")
		delete(after, "sandbox")
		h.Equal(t, reflect.DeepEqual(before, after), true)
	})
}
