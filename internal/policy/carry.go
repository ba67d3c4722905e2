package policy

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A keyKind says what a package manager's setting holds, and so how it is carried into
// sessions without credentials. A key that is listed under several has the first.
type keyKind int

const (
	// keyLeftOut is for a login, and for a switch that must not apply inside.
	keyLeftOut keyKind = iota + 1
	// keyPlain is copied with all beneath it.
	keyPlain
	// keySource holds URLs, paths or names. The hosts of a keyRegistry are offered as allow rules too.
	keySource
	keyRegistry
	// keyCertificates names a PEM file.
	keyCertificates
	// keyUnsupported may restrict, and cannot be carried.
	keyUnsupported
	// keySwitch is copied if it is on or off, which no credential can be.
	keySwitch
)

// unusableSource replaces a URL that cannot be carried. Without one, a tool would ask its
// public default for private names.
const unusableSource = "https://left-out-by-opty.invalid/"

// A manager is a package manager, with the settings of it that sessions get.
type manager struct {
	name string
	// prefix begins its variables, in upper or in lower case.
	prefix string
	// keys has, for each kind, dotted keys with spaces between them. A * stands for any part of a
	// name. Case, - and _ do not count, so one entry serves a tool's files and its variables.
	// A setting at the top that is not listed is a keySwitch, so that a new restriction is kept.
	keys map[keyKind]string
}

var (
	foldKey   = strings.NewReplacer("-", "", "_", "", "/", "|").Replace
	isSwitch  = regexp.MustCompile(`(?i)^(true|false|yes|no|on|off|0|1)$`).MatchString
	webLogin  = regexp.MustCompile(`(?i)(https?://)[^/\s]*@|(://)[^/\s:]*:[^/\s]*@`)
	listItem  = regexp.MustCompile(`[^\s,]+`)
	namedURL  = regexp.MustCompile(`^([\w.-]+=)?(.*://.*)$`)
	reference = regexp.MustCompile(`\$\{(\w+)`)
)

// kindOf returns 0 for a key that is not listed.
func (m *manager) kindOf(key []string) keyKind {
	return m.findKind(func(rule string) bool {
		return slices.EqualFunc(strings.Split(rule, "."), key, matchesKey)
	})
}

// kindOfVariable takes a name without its prefix.
func (m *manager) kindOfVariable(name string) keyKind {
	kind := m.findKind(func(rule string) bool { return matchesKey(strings.ReplaceAll(rule, ".", ""), name) })
	if kind == 0 {
		return keySwitch
	}
	return kind
}

func (m *manager) findKind(matches func(rule string) bool) keyKind {
	for kind := keyLeftOut; kind <= keySwitch; kind++ {
		if slices.ContainsFunc(strings.Fields(m.keys[kind]), matches) {
			return kind
		}
	}
	return 0
}

func matchesKey(rule, name string) bool {
	ok, _ := path.Match(foldKey(strings.ToLower(rule)), foldKey(strings.ToLower(name)))
	return ok
}

// A carrier takes the settings from one file or variable.
type carrier struct {
	*builder
	tool *manager
	// origin names that file or variable, and remedy says what to do about a setting that is lost.
	// A remedy of "" means that they have it already.
	origin, remedy string
}

func (b *builder) fromFile(tool *manager, file string) carrier {
	c := carrier{builder: b, tool: tool, origin: b.Display(file)}
	if _, shown := b.hostMountAt(b.inRealHome(file)); !shown {
		c.remedy = "Write its plain value there or in the project's own settings"
	}
	return c
}

func (b *builder) fromVariable(tool *manager, name string) carrier {
	c := carrier{builder: b, tool: tool, origin: "your environment"}
	if len(filterEnv(b.env.extra, []string{name})) == 0 && !slices.Contains(b.env.extra, name) {
		c.remedy = fmt.Sprintf("To give sessions the original, with any credentials, add env = [%q] to the config", name)
	}
	return c
}

// table returns the settings that sessions get, of those beneath a key.
func (c carrier) table(settings map[string]any, key ...string) map[string]any {
	kept := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		public := name
		if strings.Contains(name, "://") {
			public = c.sources(strings.Join(key, "."), name, len(key) == 1 && key[0] == "registries")
		}
		if value := c.value(settings[name], append(slices.Clip(key), public)); value != nil {
			kept[public] = value
		}
	}
	return kept
}

// beneath returns the stronger settings, and those of a weaker file that they leave in force.
func (c carrier) beneath(stronger, weaker map[string]any) map[string]any {
	maps.DeleteFunc(weaker, func(key string, _ any) bool { return stronger[key] != nil })
	merged := c.table(weaker)
	maps.Copy(merged, stronger)
	return merged
}

// value returns nil for what stays outside.
func (c carrier) value(value any, key []string) any {
	kind := c.tool.kindOf(key[:1])
	for n := 2; n <= len(key) && kind != keyPlain; n++ {
		kind = c.tool.kindOf(key[:n])
	}
	if kind == 0 && len(key) == 1 {
		kind = keySwitch
	}
	if len(key) == 2 && key[0] == "alias" && strings.Contains(fmt.Sprint(value), "--token") { // as in cargo's `publish --token`
		return nil
	}
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		if kept := c.table(value, key...); len(kept) > 0 || kind == keyPlain {
			return kept
		}
		return nil
	case []any:
		kept := []any{}
		for _, item := range value {
			if item = c.value(item, key); item != nil {
				kept = append(kept, item)
			}
		}
		// An empty list of what is allowed is a restriction.
		if len(kept) > 0 || len(value) == 0 && kind != 0 && kind != keyLeftOut {
			return kept
		}
		return nil
	case string:
		if text, ok := c.text(strings.Join(key, "."), value, kind); ok {
			return text
		}
		return nil
	}
	if kind == keyPlain || kind > keyLeftOut && isSwitch(fmt.Sprint(value)) {
		return value
	}
	return nil
}

func (c carrier) text(key, text string, kind keyKind) (string, bool) {
	switch kind {
	case keyPlain:
		if name := reference.FindStringSubmatch(text); name != nil && c.fromVariable(c.tool, name[1]).remedy != "" {
			c.warnOnce("%s in %s needs the variable %s, which sessions do not get; add env = [%[3]q] to the config", key, c.origin, name[1])
		}
		return webLogin.ReplaceAllString(text, "$1$2"), true
	case keySwitch:
		return text, isSwitch(text)
	case keySource, keyRegistry:
		return c.sources(key, text, kind == keyRegistry), true
	case keyCertificates:
		if isSwitch(text) || text == "truststore" { // conda's ssl_verify takes these too
			return text, true
		}
		file := c.shareCertificates(c.expandHome(text))
		return file, file != ""
	case keyUnsupported:
		c.lose(key, "cannot be copied, so it does not apply inside")
	case keyLeftOut:
	}
	return "", false
}

// sources returns a list of URLs, paths and names without its credentials.
func (c carrier) sources(key, text string, offer bool) string {
	if file := c.expandHome(text); strings.HasPrefix(file, "/") && !strings.HasPrefix(file, "//") && !strings.Contains(file, "://") {
		for file := range strings.SplitSeq(file, " /") {
			c.needPlace(key, path.Join("/", file))
		}
		return text
	}
	usable := true
	var urls []string
	public := listItem.ReplaceAllStringFunc(text, func(item string) string {
		if c.tool == &conda || c.tool == &mamba {
			item = condaToken.ReplaceAllString(item, "$1")
		}
		parts := namedURL.FindStringSubmatch(item)
		if parts == nil {
			usable = usable && !strings.ContainsAny(item, "@$")
			return item
		}
		u := publicURL(parts[2])
		if usable = usable && u != nil; !usable {
			return ""
		}
		if u.Scheme == "file" {
			c.needPlace(key, u.Path)
		}
		urls = append(urls, u.String())
		return parts[1] + u.String()
	})
	if !usable {
		c.lose(key, "holds a variable, or a login that cannot be told from the URL, so "+c.tool.name+" inside cannot use that source")
		return unusableSource
	}
	if offer {
		c.registries(c.tool.name, strings.Join(urls, " "))
	}
	return public
}

func (b *builder) expandHome(text string) string {
	for _, home := range []string{"~/", "${HOME}/"} {
		if rest, ok := strings.CutPrefix(text, home); ok {
			return b.host.Home + "/" + rest
		}
	}
	return text
}

func (c carrier) needPlace(key, file string) {
	if !c.showsAt(c.inRealHome(file)) && c.probe.follow(file).node.exists() {
		c.warnOnce("%s in %s names %q, which %s inside cannot see. If it holds no secret, add --ro %[3]q", key, c.origin, file, c.tool.name)
	}
}

// lose never quotes the value, which may hold a credential.
func (c carrier) lose(key, problem string) {
	if c.remedy != "" {
		c.warnOnce("%s in %s %s. %s", key, c.origin, problem, c.remedy)
	}
}

func (b *builder) warnOnce(format string, args ...any) {
	if !slices.Contains(b.Warnings, fmt.Sprintf(format, args...)) {
		b.warn(format, args...)
	}
}
