package tools

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
)

// maxLabel bounds a title, a description, a command or a last line, in characters.
const maxLabel = 200

// With these limits a result stays under 50 KiB, beyond which OpenCode cuts it.
const (
	// maxBody and maxNotices are in bytes, after escaping.
	maxBody, maxNotices = 44_000, 4_000
	maxPorts            = 10
)

var (
	// escapeOutput leaves output as readable as it can: without "<", nothing opens
	// or closes a tag.
	escapeOutput = strings.NewReplacer("<", "&lt;").Replace
	escapeMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;").Replace
)

func clip(text string) string  { return printable.Clip(text, maxLabel) }
func label(text string) string { return escapeMarkup(printable.Text(clip(text))) }

// fitting returns how many of some lines fit in that many bytes.
func fitting(lines iter.Seq2[int, string], room int) (count int) {
	for _, line := range lines {
		if room -= len(line) + 1; room < 0 {
			break
		}
		count++
	}
	return count
}

// A result is a tag that holds the session's facts and a body, and then advice.
type result struct {
	api.ToolResult
	tag    string
	attrs  []string
	body   []string
	advice []string
}

func about(tag string, s api.Session) *result {
	r := &result{tag: tag, ToolResult: api.ToolResult{ID: s.ID, Status: s.Status, TotalLines: &s.TotalLines, ExitCode: s.ExitCode}}
	if s.ExitCode != nil {
		r.TimedOut = &s.TimedOut
	}
	for _, notice := range s.Notices {
		r.advise("opty: %s.", notice)
	}
	if n := fitting(slices.All(r.advice), maxNotices); n < len(r.advice) {
		r.advice = r.advice[:n]
		r.advise("opty: there is no room for the other notices; the user can find them in the supervisor's log.")
	}
	if s.Error != "" {
		r.advise("opty: %s.", s.Error)
	}
	if slices.ContainsFunc(s.Notices, func(notice string) bool { return strings.HasPrefix(notice, "blocked ") }) {
		r.advise("Only the user can allow a host, from a terminal outside the sandbox.")
	}
	if slices.ContainsFunc(s.Notices, func(notice string) bool { return strings.Contains(notice, " to the config") }) {
		r.advise("Only the user can change the sandbox, so tell them.")
	}
	if slices.ContainsFunc(s.Notices, func(notice string) bool { return strings.HasPrefix(notice, "held for review") }) {
		r.advise("Your commands see the held version. Only the user can accept it, so tell them.")
	}
	for _, port := range s.Ports[:min(len(s.Ports), maxPorts)] {
		if slices.Contains(s.Published, port) {
			r.advise("It listens on localhost:%d, for this project's commands and for the user.", port)
		} else {
			r.advise("It listens on localhost:%d, for this project's commands. To open it in a browser, the user can run: opty publish %[1]d", port)
		}
	}
	if len(s.Ports) > maxPorts {
		r.advise("It listens on %d ports in all.", len(s.Ports))
	}
	return r
}

func (r *result) advise(format string, args ...any) {
	r.advice = append(r.advice, escapeOutput(fmt.Sprintf(format, args...)))
}

func (r *result) attr(name string, value any) {
	r.attrs = append(r.attrs, fmt.Sprintf(` %s="%s"`, name, label(fmt.Sprint(value))))
}

func (r *result) element() string {
	extra := r.attrs
	r.attrs = nil
	r.attr("id", r.ID)
	r.attr("status", r.Status)
	if r.ExitCode != nil {
		r.attr("exitCode", *r.ExitCode)
		r.attr("timedOut", *r.TimedOut)
	}
	r.attr("totalLines", *r.TotalLines)
	open := "<" + r.tag + strings.Join(append(r.attrs, extra...), "")
	if len(r.body) == 0 {
		return open + "/>"
	}
	return open + ">\n" + strings.Join(r.body, "\n") + "\n</" + r.tag + ">"
}

func (r *result) finish() api.ToolResult {
	r.Text = strings.Join(append([]string{r.element()}, r.advice...), "\n")
	return r.ToolResult
}

// Spawned words the result of pty_spawn.
func Spawned(s api.Session, notify bool) api.ToolResult {
	r := about("pty_spawned", s)
	r.attr("command", printable.Command(s.Command))
	if notify {
		r.advise("A message will tell you when it ends, so do not poll. pty_read shows its output at any time.")
	} else {
		r.advise("pty_read shows its output, and can wait first with waitFor, waitExit or waitIdleMs.")
	}
	return r.finish()
}

// NotExecuted words the error of a spawn whose command could not be executed.
func NotExecuted(spawn Spawn, cause error, status int) error {
	hint := ""
	if strings.Contains(spawn.Command, " ") {
		hint = `. command is the program alone: put its arguments in args, or use "sh" with ["-c", "..."]`
	}
	return fmt.Errorf("%w (exit code %d)%s", cause, status, hint)
}

// Wrote words the result of pty_write.
func Wrote(id string, size int) api.ToolResult {
	return api.ToolResult{ID: id, Status: api.Running, Text: fmt.Sprintf("Sent %d bytes to %s. pty_read with waitFor or waitIdleMs shows the response.", size, id)}
}

// Output words the result of pty_read for lines. Waited may be nil.
func Output(s api.Session, waited *api.Waited, page api.Page, read Read) api.ToolResult {
	s.TotalLines = page.TotalLines
	r := about("pty_output", s)
	for _, line := range page.Lines {
		text := strconv.Itoa(line.Number) + "| " + escapeOutput(line.Text)
		if line.Cut {
			text += " [cut]"
		}
		r.body = append(r.body, text)
	}
	r.reportWait(waited, read)
	if read.Tail == 0 {
		if n := fitting(slices.All(r.body), maxBody); n < len(r.body) {
			r.body, page.More, page.NextOffset = r.body[:n], true, page.Lines[n].Number
		}
	} else if left := len(r.body) - fitting(slices.Backward(r.body), maxBody); left > 0 {
		r.body = r.body[left:]
		r.advise("There is no room for the earlier lines: read them from offset %d, without tail.", page.Lines[0].Number)
	}
	r.NextOffset = &page.NextOffset
	r.attr("nextOffset", page.NextOffset)
	if page.Dropped > *cmp.Or(read.Offset, new(0)) {
		r.advise("The first %d lines were dropped: only the last 1,000,000 bytes are kept.", page.Dropped)
	}
	switch {
	case page.More:
		r.advise("There is more: read on with offset %d.", page.NextOffset)
	case len(page.Lines) == 0 && read.Pattern != "":
		r.advise("No line matches the pattern.")
	case len(page.Lines) == 0:
		r.advise("There is no output here.")
	}
	return r.finish()
}

// Screen words the result of pty_read for the screen.
func Screen(s api.Session, waited *api.Waited, screen api.Screen, read Read) api.ToolResult {
	r := about("pty_screen", s)
	r.attr("size", fmt.Sprintf("%dx%d", screen.Cols, screen.Rows))
	r.attr("cursorRow", screen.CursorRow)
	r.attr("cursorCol", screen.CursorCol)
	for _, line := range screen.Trimmed() {
		r.body = append(r.body, escapeOutput(line))
	}
	if n := fitting(slices.All(r.body), maxBody); n < len(r.body) {
		r.body = r.body[:n]
		r.advise("There is room for only the first %s of the screen.", printable.Count(n, "row"))
	}
	r.reportWait(waited, read)
	return r.finish()
}

func (r *result) reportWait(waited *api.Waited, read Read) {
	switch {
	case waited == nil:
	case waited.Reason == api.Matched:
		r.advise("waitFor matched line %d.", waited.Line.Number)
	case waited.Reason == api.TimedOut:
		r.advise("The wait timed out, and the command is still running.")
	case waited.Reason == api.Quiet:
		r.advise("The output has been quiet for %d ms.", read.WaitIdleMs)
	case read.WaitFor != "":
		r.advise("The command ended before waitFor matched.")
	}
}

// List words the result of pty_list.
func List(sessions []api.Session) api.ToolResult {
	if len(sessions) == 0 {
		return api.ToolResult{Text: "<pty_list/>\nYou have no PTY sessions."}
	}
	lines := []string{"<pty_list>"}
	for _, s := range sessions {
		r := about("pty", s)
		r.attr("command", printable.Command(s.Command))
		if s.Title != "" {
			r.attr("title", s.Title)
		}
		if len(s.Ports) > 0 {
			r.attr("ports", strings.Trim(fmt.Sprint(s.Ports), "[]"))
		}
		lines = append(lines, r.element())
	}
	return api.ToolResult{Text: strings.Join(append(lines, "</pty_list>"), "\n")}
}

// Killed words the result of pty_kill.
func Killed(s api.Session, cleanup bool) api.ToolResult {
	r := about("pty_killed", s)
	if cleanup {
		r.advise("It has ended, and its output is gone.")
	} else {
		r.advise("It has ended. pty_read still shows its output.")
	}
	return r.finish()
}

// Exited words the notice for notifyOnExit.
func Exited(s api.Session, spawn Spawn, lastLine string) api.Event {
	description := cmp.Or(spawn.Description, spawn.Title, printable.Command(s.Command))
	lines := append([]string{
		"<pty_exited>",
		"ID: " + s.ID,
		"Description: " + label(description),
		"Exit Code: " + strconv.Itoa(*s.ExitCode),
		"Timed Out: " + map[bool]string{true: "yes", false: "no"}[s.TimedOut],
		"Output Lines: " + strconv.Itoa(s.TotalLines),
		"Last Line: " + label(lastLine),
		"</pty_exited>",
	}, about("", s).advice...)
	return api.Event{
		Conversation: s.Owner, ID: s.ID, Description: printable.Text(clip(description)),
		Text: strings.Join(append(lines, "pty_read shows its output."), "\n"),
	}
}
