package policy

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/terminal/complaint"
)

// This file turns a command's complaints into hints. A hint is given only for what is so on the
// host, since the command may have had other reasons.

const (
	// maxHints are given for one batch of lines, and maxMentions of a line are looked up.
	maxHints    = 4
	maxMentions = 48
)

var (
	escapeSequence = regexp.MustCompile("\x1b(\\[[0-9;:?]*[ -/]*[@-~]|\\][^\a\x1b]*(\a|\x1b\\\\))")
	quoted         = regexp.MustCompile("'([^']+)'|\"([^\"]+)\"|‘([^’]+)’|`([^`']+)[`']")
	literalAddress = regexp.MustCompile(`\b(\d{1,3}(?:\.\d{1,3}){3})(?::| port |', )(\d{1,5})\b`)
	noRoute        = regexp.MustCompile(`is unreachable|ENETUNREACH|after \d\d? ms`) // curl names no reason, but the sandbox refuses at once
	searchPath     = regexp.MustCompile(`(/[^\s:]*:){2,}/[^\s:]*`)
	assignment     = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)
)

// Hints explains those of the lines for which the sandbox is the reason.
func (p *Policy) Hints(lines []string) (hints []string) {
	var obstacles []string
	for _, line := range lines[max(len(lines)-complaint.MaxLines, 0):] {
		switch line = escapeSequence.ReplaceAllString(line, ""); complaint.KindOf(line) {
		case complaint.ReadOnly:
			if hint := p.firstFor(withoutProgram(line), p.whyReadOnly); hint != "" {
				hints = append(hints, hint)
			} else {
				obstacles = append(obstacles, line)
			}
		case complaint.Busy:
			obstacles = append(obstacles, line)
		case complaint.Missing:
			hints = append(hints, p.firstFor(searchPath.ReplaceAllString(line, ""), p.whyMissing))
		case complaint.Denied:
			hints = append(hints, p.firstFor(line, p.whyDenied))
		case complaint.Unreachable:
			hints = append(hints, whyNoRoute(line), p.firstFor(line, p.whyNoSocket))
		}
	}
	var distinct []string
	for _, hint := range append(p.obstacles(obstacles), hints...) {
		if hint != "" && !slices.Contains(distinct, hint) && len(distinct) < maxHints {
			distinct = append(distinct, hint)
		}
	}
	return printable.Texts(distinct)
}

// firstFor tries each thing in a line that could be the name of a file.
func (p *Policy) firstFor(line string, explain func(name string) string) string {
	var names []string
	for _, match := range quoted.FindAllStringSubmatch(line, maxMentions) {
		names = append(names, strings.Join(match[1:], ""))
	}
	names = append(names, strings.Split(line, ": ")...)
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\r:;,='\"`‘’()[]<>", r) }) {
		names = append(names, strings.TrimSuffix(word, "."))
	}
	for _, name := range names[:min(len(names), maxMentions)] {
		if name == "" || strings.Contains(name, "\x00") {
			continue
		}
		if hint := explain(name); hint != "" {
			return hint
		}
	}
	return ""
}

func (p *Policy) whyMissing(name string) string {
	path := p.fromWorkdir(name)
	if isKernelDir(filepath.Clean(path)) || strings.HasSuffix(path, "_bus_socket") { // programs probe for these, and do without
		return ""
	}
	if hint := p.whyNotRun(path); hint != "" || strings.Contains(name, "/") {
		return hint
	}
	if program := p.onCallersPath(name); program != "" {
		return p.whyNotRun(program)
	}
	return ""
}

func (p *Policy) whyNoSocket(name string) string {
	if !filepath.IsAbs(name) {
		return ""
	}
	return p.whyMissing(name)
}

func (p *Policy) whyDenied(name string) string {
	path := routeOf(p.fromWorkdir(name)).real
	if g, isGuarded := p.coverOf(path); isGuarded && hides(g) {
		return p.whyGuarded(path, g).Text()
	}
	return ""
}

// whyReadOnly leaves the project's own paths, and the directories on the way to it, to obstacles.
func (p *Policy) whyReadOnly(name string) string {
	path := routeOf(p.fromWorkdir(name)).real
	if _, isGuarded := p.coverOf(path); !strings.Contains(name, "/") || isGuarded || p.writable(path) || !p.sees(path) {
		return ""
	}
	if answer := p.whySeen(path); answer.Access == api.ReadOnly {
		return answer.Text()
	}
	return ""
}

// withoutProgram takes the path of the program that complains from the start of a line.
func withoutProgram(line string) string {
	if name, rest, _ := strings.Cut(line, ":"); filepath.IsAbs(name) && newProbe().isProgram(name) {
		return rest
	}
	return line
}

func whyNoRoute(line string) string {
	match := literalAddress.FindStringSubmatch(line)
	if match == nil || !noRoute.MatchString(line) {
		return ""
	}
	if addr, err := netip.ParseAddr(match[1]); err != nil || !addr.IsGlobalUnicast() { // which link-local addresses, with their metadata services, are not
		return ""
	}
	return fmt.Sprintf("blocked %s:%s: sessions reach hosts only by name. Give it one, with --add-host NAME:%[1]s --allow NAME:%[2]s", match[1], match[2])
}

// ExecHint says what to do about a command that was not found, or is "".
func (p *Policy) ExecHint(argv []string) string {
	switch hint := p.whyMissing(argv[0]); {
	case hint != "":
		return hint
	case assignment.MatchString(argv[0]) && !strings.ContainsAny(argv[0], " \t"):
		name, _, _ := strings.Cut(argv[0], "=")
		return "to set a variable, put -e " + name + "=VALUE before the command"
	case strings.ContainsAny(argv[0], " \t\n;|&<>$*"):
		return "opty runs a program, not a shell's line. For that, run: opty run -- sh -c " + printable.Clip(printable.Command([]string{strings.Join(argv, " ")}), 200)
	}
	return ""
}
