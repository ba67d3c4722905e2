package network

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/policy/netrule"
)

// A lookup names no port, so the hint takes that from the program that has asked.
var (
	usualPorts = map[string]uint16{
		"ssh": 22, "scp": 22, "sftp": 22, "ssh-keyscan": 22, "psql": 5432, "pg_dump": 5432, "pg_restore": 5432, "pg_isready": 5432,
		"mysql": 3306, "mariadb": 3306, "mysqldump": 3306, "redis-cli": 6379, "mongosh": 27017,
	}
	portOption = regexp.MustCompile(`(?:^| )(?:-p ?|-P ?|--port[ =]|-o ?Port[ =])(\d{1,5})(?: |$)`)
)

// likelyPort returns 0 if argv gives no sign of one.
func likelyPort(name string, argv []string) uint16 {
	line, quoted := strings.Join(argv, " "), regexp.QuoteMeta(name)
	program := filepath.Base(append(slices.Clip(argv), "")[0])
	if program == "ssh" { // what follows the host is the remote command
		line = regexp.MustCompile(`(?is)([ @]`+quoted+`(?: -p ?\d+)?) .*`).ReplaceAllString(line, "$1")
	}
	patterns := []*regexp.Regexp{regexp.MustCompile(`(?i)(?:^|[^\w.-])` + quoted + `:(\d{1,5})\b`)}
	if usualPorts[program] != 0 {
		patterns = append(patterns, portOption)
	} else if slices.Contains([]string{"nc", "ncat", "netcat", "telnet"}, program) {
		patterns = append(patterns, regexp.MustCompile(`(?i)`+quoted+` (\d{1,5})\b`))
	}
	for _, pattern := range append(patterns, regexp.MustCompile(`/dev/tcp/`+quoted+`/(\d{1,5})\b`)) {
		if match := pattern.FindStringSubmatch(line); match != nil {
			port, _ := netrule.ParsePort(match[1])
			return port
		}
	}
	if match := regexp.MustCompile(`\b([a-z]+)://(?:[^ /]*@)?` + quoted).FindStringSubmatch(line); match != nil {
		return netrule.SchemePorts[match[1]]
	}
	return usualPorts[program]
}

// Hint words a denial for the user. Argv is that of the program which met it, if known, and
// allow returns the command that adds a rule.
func (d Denial) Hint(argv []string, allow func(rule string) string) string {
	switch {
	case d.Port == 0:
		return fmt.Sprintf("blocked a lookup of %s; to allow it, run: %s", d.Host, allow(withPort(d.Host, likelyPort(d.Host, argv))))
	case d.Reason == string(errPortNotAllowed):
		return fmt.Sprintf("blocked %s:%d: %s; to allow it, run: %s", d.Host, d.Port, d.Reason, allow(withPort(d.Host, d.Port)))
	}
	return fmt.Sprintf("blocked %s:%d: %s", d.Host, d.Port, d.Reason)
}

// IsMentioned reports whether a text names the denial's port, or if it has none, its host.
func (d Denial) IsMentioned(text string) bool {
	if d.Port == 0 {
		return strings.Contains(strings.ToLower(text), d.Host)
	}
	return slices.Contains(strings.FieldsFunc(text, func(r rune) bool { return r < '0' || r > '9' }), strconv.Itoa(int(d.Port)))
}
