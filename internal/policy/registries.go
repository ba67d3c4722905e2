package policy

import (
	"cmp"
	"iter"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/netrule"
)

// The package managers' own files may hold credentials, so sessions get copies
// with known settings only. The registries in them must stay the same, since
// caches are keyed by registry.

// shareManagerSettings has a step for each registry_*.go.
func (b *builder) shareManagerSettings() {
	b.shareGoSettings()
	b.shareManagerVariables()
	b.shareNpmSettings()
	b.sharePnpmSettings()
	b.shareYarnSettings()
	b.shareBunSettings()
	b.sharePipSettings()
	b.shareUvSettings()
	b.shareCondaSettings()
	b.shareCargoSettings()
}

// registries records the URLs in a list separated by spaces, and returns it
// without credentials.
func (b *builder) registries(tool, list string) string {
	var urls []string
	for _, text := range strings.Fields(list) {
		if u := publicURL(text); u != nil {
			b.addRegistry(tool, u)
			urls = append(urls, u.String())
		}
	}
	return strings.Join(urls, " ")
}

func (b *builder) addRegistry(tool string, u *url.URL) {
	host, port := u.Hostname(), u.Port()
	if port == "" && u.Scheme == "ssh" {
		port = "22"
	}
	if port != "" && port != "80" && port != "443" {
		host += ":" + port
	}
	if u.Host == "" {
		return
	}
	rule, err := netrule.ParseRule(host)
	if err != nil || strings.Contains(host, "*") {
		b.note("registry", u.Host, "used by "+tool+"; no rule can name it, so it needs --host-port or --add-host")
	} else if !slices.Contains(b.Registries, rule.String()) {
		b.Registries = append(b.Registries, rule.String())
		b.note("registry", rule.String(), "used by "+tool)
	}
}

// publicURL returns a URL without its credentials, or nil if they cannot be told
// from the rest.
func publicURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Opaque != "" || strings.Contains(u.Path, "${") {
		return nil
	}
	// A password with punctuation that was not escaped ends the host early.
	if strings.Contains(strings.ReplaceAll(u.Path, "/@", "")+u.RawQuery+u.Fragment, "@") {
		return nil
	}
	if _, hasPassword := u.User.Password(); hasPassword || u.Scheme != "ssh" {
		u.User = nil
	}
	u.RawQuery, u.Fragment, u.ForceQuery = "", "", false
	return u
}

// readUnchecked reads the files that match a pattern, to learn a tool's built-in
// registry. That is only ever offered to the user, so only a survey needs it.
func (b *builder) readUnchecked(pattern string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if !b.request.Survey {
			return
		}
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if data := b.unchecked().readSettingsFile(path); data != nil && !yield(path, data) {
				return
			}
		}
	}
}

// quotedAfter returns the first n quoted strings that follow the marker.
func quotedAfter(source []byte, marker string, n int) []string {
	_, rest, _ := strings.Cut(string(source), marker)
	parts := strings.Split(strings.ReplaceAll(rest[:min(len(rest), 300)], `"`, `'`), `'`)
	var quoted []string
	for i := 1; i < len(parts)-1 && len(quoted) < n; i += 2 {
		quoted = append(quoted, parts[i])
	}
	return quoted
}

// pick copies the dotted keys of a table. A * stands for any one name.
func pick(table map[string]any, keys ...string) map[string]any {
	picked := map[string]any{}
	for name, value := range table {
		var beneath []string
		for _, key := range keys {
			if first, rest, _ := strings.Cut(key, "."); first == name || first == "*" {
				beneath = append(beneath, cmp.Or(rest, "."))
			}
		}
		if inner, _ := value.(map[string]any); slices.Contains(beneath, ".") {
			picked[name] = value
		} else if inner = pick(inner, beneath...); len(inner) > 0 {
			picked[name] = inner
		}
	}
	return picked
}
