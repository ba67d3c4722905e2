package policy

import (
	"regexp"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// What stands in for a setting with a credential fails when git uses it. Leaving
// the setting out would change git's result in silence.
const (
	withheldCommand = "echo 'opty: this command in your git config seems to hold a credential, so it stays outside' >&2; false"
	withheldURL     = "credentials-stay-outside://"
)

// literal begins a value that is written out, and not read from a variable, a file or a program.
const literal = `["']?[^\s"'$` + "`" + `%/~<-]`

// credential matches the usual ways to write a secret into a command or a URL.
var credential = regexp.MustCompile(`(?i)` + strings.Join([]string{
	`://[^\s/@:]*:[^\s@$]+@`, `https?://[^\s/@$]+@`,
	`(token|secret|password|passwd|passphrase|api_?-?key|access_key)=` + literal,
	`--(token|secret|password|passphrase|api-key)\s+` + literal,
	`\bpass:` + literal, `\bopenssl\b.*\s-k\s+` + literal, `\s(-u|--user)\s+["']?[^\s:$]+:[^\s$\d]`,
	`(authorization:\s*\w+\s+|(token|api-key):\s*)` + literal,
	`\b(gh[pousr]_|github_pat_|glpat-|xox[abp]-)[\w-]{10}`,
}, "|"))

// withoutCredentials returns an entry as sessions may see it, if they may.
func withoutCredentials(e gitconfig.Entry) (gitconfig.Entry, bool) {
	section, subsection, name := e.Split()
	switch {
	case section == "url":
		// A prefix with a credential matches only URLs that have it too. Stripped, it would match others.
		return gitconfig.Entry{Key: "url." + publicBase(subsection) + "." + name, Value: e.Value}, publicBase(e.Value) == e.Value
	case credential.MatchString(subsection):
		return e, false
	case e.In(gitURLKeys):
		return gitconfig.Entry{Key: e.Key, Value: publicBase(e.Value)}, true
	case !credential.MatchString(e.Value):
		return e, true
	case section == "alias":
		return gitconfig.Entry{Key: e.Key, Value: "!" + withheldCommand}, true
	}
	return gitconfig.Entry{Key: e.Key, Value: withheldCommand}, e.In(gitCommandKeys)
}

// publicBase removes the credentials from the start of a URL. That may end anywhere, even
// before the host, and the rest must stay the same byte for byte, so net/url is of no use.
func publicBase(base string) string {
	if scheme, rest, ok := strings.Cut(base, "://"); ok {
		authority, path, _ := strings.Cut(rest, "/")
		if strings.ContainsAny(rest, "?#") || scheme != "file" && strings.Contains(path, "@") {
			return withheldURL // a token in the query, or a password with a slash in it
		}
		if at := strings.LastIndexByte(authority, '@'); at >= 0 {
			user, _, _ := strings.Cut(authority[:at], ":")
			if base = scheme + "://"; strings.Contains(scheme, "ssh") {
				base += user + "@" // only ssh never takes a token for the name
			}
			base += rest[at+1:]
		}
	} else if user, _, ok := strings.Cut(base, "@"); ok && strings.Contains(user, ":") {
		return withheldURL
	}
	if credential.MatchString(base) {
		return withheldURL
	}
	return base
}
