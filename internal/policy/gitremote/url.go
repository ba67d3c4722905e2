package gitremote

import (
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxURL = 2048

// A URL is that of a repository on an ssh or HTTP server. Either Web or Host is set.
type URL struct {
	// Text is for people, and has no password or token.
	Text string
	// Web has no final slash. It may have credentials.
	Web *url.URL
	// Host, which may begin with "user@", Port and Path are as git hands them to ssh.
	Host, Port, Path string
}

var (
	sshURL = regexp.MustCompile(`^(?:ssh|git\+ssh|ssh\+git)://([^/:]*@)?(?:\[([^\]/]+)\]|([^/:@]+))(?::(\d{0,5}))?(/.*)$`)
	// scpURL also takes the form [host:port]:path.
	scpURL = regexp.MustCompile(`^([^/:\[]*@)?(?:\[([^\]/:]+):(\d{1,5})\]|\[([^\]/]+)\]|([^/:@\[]+)):(.+)$`)
	// plainHost keeps out what ssh takes for an option, or a shell that expands %h for its own syntax.
	plainHost = regexp.MustCompile(`^(\w[\w.+@-]*@)?[\w:][\w.:-]*$`)
)

// Parse reports whether text is a URL that opty can connect to.
func Parse(text string) (URL, bool) {
	if len(text) > maxURL || !isPlainText(text) {
		return URL{}, false
	}
	if strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://") {
		return parseWeb(text)
	}
	u := URL{Text: text}
	if strings.Contains(text, "://") {
		decoded, err := url.PathUnescape(text)
		m := sshURL.FindStringSubmatch(decoded)
		if err != nil || m == nil {
			return URL{}, false
		}
		u.Host, u.Port, u.Path = m[1]+m[2]+m[3], m[4], m[5]
	} else if m := scpURL.FindStringSubmatch(text); m != nil && m[6][0] != ':' { // "name::" selects a remote helper
		u.Host, u.Port, u.Path = m[1]+m[2]+m[4]+m[5], m[3], m[6]
	}
	if len(u.Path) > 1 && u.Path[1] == '~' {
		u.Path = u.Path[1:]
	}
	before, _, hasAt := strings.Cut(u.Path, "@")
	isPassword := hasAt && !strings.Contains(before, "/") // as in user:password@host:path
	isHost := strings.Contains(u.Path, "@[")              // to git, a host in brackets begins there
	return u, plainHost.MatchString(u.Host) && isPlainText(u.Path) && u.Path[0] != '-' && !isPassword && !isHost
}

func parseWeb(text string) (URL, bool) {
	web, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || web.Hostname() == "" || strings.ContainsAny(text, "?#") {
		return URL{}, false
	}
	password, _ := web.User.Password()
	public := *web
	public.User = nil
	return URL{Text: public.String(), Web: web}, isPlainText(web.Path + web.User.Username() + password)
}

func isPlainText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// Same reports whether two URLs name the same repository in the same way, credentials aside.
func (u URL) Same(other URL) bool {
	if u.Web == nil || other.Web == nil {
		return u.Web == other.Web && u.Host == other.Host && u.Port == other.Port && u.Path == other.Path
	}
	return Origin(u.Web) == Origin(other.Web) && u.Web.Path == other.Web.Path
}

// Origin returns the scheme, host and port in one spelling.
func Origin(web *url.URL) string {
	return web.Scheme + "://" + strings.ToLower(web.Hostname()) + ":" + Port(web)
}

// Port returns a URL's port, or else its scheme's.
func Port(web *url.URL) string {
	switch {
	case web.Port() != "":
		return web.Port()
	case web.Scheme == "https":
		return "443"
	}
	return "80"
}

// IsRelative reports whether a submodule's URL starts from that of its superproject.
func IsRelative(text string) bool {
	return strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../")
}

// Join resolves a submodule's relative URL as git does, or returns "".
func Join(base, relative string) string {
	base, separator := strings.TrimSuffix(base, "/"), "/"
	for IsRelative(relative) {
		var step string
		if step, relative, _ = strings.Cut(relative, "/"); step == "." {
			continue
		}
		end := strings.LastIndexByte(base, '/')
		if end < 0 {
			end, separator = strings.LastIndexByte(base, ':'), ":"
		}
		if end < 0 {
			return ""
		}
		base = base[:end]
	}
	return base + separator + strings.TrimSuffix(relative, "/")
}
