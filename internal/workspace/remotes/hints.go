package remotes

import (
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/terminal/complaint"
)

var quotedURL = regexp.MustCompile(`'(https?://[^']+)'`)

// Hints explains git's complaints about a remote that never reached the broker. Those that did
// have had their answer from there. WasBlocked says whether the command was refused a hostname.
func Hints(state project.Dir, p *policy.Policy, allowed gitremote.Level, lines []string, wasBlocked func(hostname string) bool) (hints []string) {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !complaint.IsOfRemote(line) })
	if len(lines) == 0 || slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, complaint.NoRepository) }) {
		return nil
	}
	level, all := LevelOf(p, allowed), p.Repositories()
	if p.CheckRemotes() != nil {
		level = gitremote.None
	}
	pins, _ := state.Pins(p.Project)
	pinned := among(all, pins)
	wentAround := func(r policy.Repository) bool {
		return r.Web == nil && wasBlocked(r.Host[strings.LastIndexByte(r.Host, '@')+1:])
	}
	for _, line := range lines {
		var asked gitremote.URL
		if match := quotedURL.FindStringSubmatch(line); match != nil {
			asked, _ = gitremote.Parse(match[1])
		}
		// Git names no URL when ssh fails, and only the server when it wants a password.
		isMeant := func(r policy.Repository) bool {
			if r.Web == nil || asked.Web == nil {
				return r.Web == asked.Web
			}
			return r.Same(asked) || asked.Web.Path == "" && gitremote.Origin(r.Web) == gitremote.Origin(asked.Web)
		}
		hint := ""
		switch {
		case level == gitremote.None && slices.ContainsFunc(all, isMeant):
			hint = notGranted(p)
		case level != gitremote.None && asked.Web == nil && slices.ContainsFunc(pinned, wentAround):
			hint = "ssh ran in the session, where it has none of your keys. --remotes works only if git is given no GIT_SSH_COMMAND or -c core.sshCommand there"
		case level == gitremote.None || asked.Web == nil || asked.Web.Path == "":
		case !slices.ContainsFunc(pinned, isMeant):
			hint = notPinned(p, level, asked, all)
		default:
			hint = "--remotes covers " + asked.Text + ", but git did not go through opty. Either the session is older than that setting, or no_proxy or a proxy of git's is set in it"
		}
		if hint = printable.Text(hint); hint != "" && !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
	}
	return hints
}
