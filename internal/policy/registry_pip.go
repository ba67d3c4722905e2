package policy

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var pip = manager{name: "pip", prefix: "PIP_", keys: map[keyKind]string{
	keyPlain:        "only-binary no-binary only-final all-releases uploaded-prior-to upgrade-strategy use-feature timeout default-timeout trusted-host",
	keySource:       "constraint build-constraint",
	keyRegistry:     "index-url pypi-url extra-index-url find-links index",
	keyCertificates: "cert",
}}

// pipSettings are the settings of each section.
type pipSettings map[string]map[string]any

const systemPipConfig = "/etc/pip.conf"

// pipIndexSource is where pip's package names its default index and that one's file host.
const pipIndexSource = "/lib/python3*/*-packages/pip/_internal/models/index.py"

// sharePipSettings writes the weaker of pip's two user files, and leaves the other
// to the sessions.
func (b *builder) sharePipSettings() {
	files := []string{systemPipConfig, b.host.Home + "/.pip/pip.conf", b.configHome() + "/pip/pip.conf"}
	if named := b.namedFile("PIP_CONFIG_FILE"); named == os.DevNull {
		files = nil
	} else if filepath.IsAbs(named) && b.probe.follow(named).node.exists() {
		files = []string{systemPipConfig, named}
	}
	settings := b.readPipSettings(files...)
	b.putInHome(".pip/pip.conf", settings.format())
	if len(settings) > 0 {
		b.note("settings", "~/.pip/pip.conf", "yours for pip, less credentials")
	}
	b.warnOfHiddenPipSettings(settings)
	if bytes.Contains(b.readSettingsFile(systemPipConfig), []byte("@")) {
		b.hideBesideToolchain(systemPipConfig, "pip")
	}
	if b.request.Survey && settings["global"]["index-url"] == nil && settings["install"]["index-url"] == nil && b.getenv("PIP_INDEX_URL") == "" {
		b.addPipDefault()
	}
}

func (b *builder) readPipSettings(files ...string) pipSettings {
	settings := pipSettings{}
	for _, file := range slices.Backward(files) {
		sections := parsePipConfig(b.readSettingsFile(file))
		for _, name := range slices.Sorted(maps.Keys(sections)) {
			if section := b.fromFile(&pip, file).beneath(settings[name], sections[name]); len(section) > 0 {
				settings[name] = section
			}
		}
	}
	return settings
}

// warnOfHiddenPipSettings is for the file of one installed Python, which must not apply to the others.
func (b *builder) warnOfHiddenPipSettings(shared pipSettings) {
	for _, file := range b.hiddenSettings("pip.conf") {
		for name, section := range b.readPipSettings(file) {
			for key, value := range section {
				if shared[name][key] != value {
					b.warnOnce("the settings in %s do not apply inside, where that file is hidden. Copy them to ~/.config/pip/pip.conf", b.Display(file))
				}
			}
		}
	}
}

func (b *builder) addPipDefault() {
	python := b.findProgram("python3")
	if python == "" {
		return
	}
	prefix := escapeGlob(filepath.Dir(filepath.Dir(python)))
	if filepath.Base(filepath.Dir(python)) == "shims" {
		prefix += "/versions/*"
	}
	for _, source := range b.readUnchecked(prefix + pipIndexSource) {
		if names := quotedAfter(source, "\nPyPI = ", 2); len(names) == 2 {
			b.registries("pip", names[0]+" https://"+names[1])
			return
		}
	}
}

func (s pipSettings) set(section, key string, value any) {
	if s[section] == nil {
		s[section] = map[string]any{}
	}
	s[section][key] = value
}

func (s pipSettings) format() (data []byte) {
	for _, section := range slices.Sorted(maps.Keys(s)) {
		data = fmt.Appendf(data, "[%s]\n", section)
		for _, key := range slices.Sorted(maps.Keys(s[section])) {
			data = fmt.Appendf(data, "%s = %s\n", key, s[section][key])
		}
	}
	return data
}

// parsePipConfig follows Python's configparser, in which a line continues a value if it is
// indented further than that value's key.
func parsePipConfig(data []byte) pipSettings {
	settings := pipSettings{}
	var section, key, value string
	var keyIndent int
	for raw := range strings.Lines(string(data)) {
		line, indent := strings.TrimSpace(raw), len(raw)-len(strings.TrimLeft(raw, " \t"))
		switch at := strings.IndexAny(line, "=:"); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key != "" && indent > keyIndent:
			value = strings.TrimSpace(value + " " + line)
			settings.set(section, key, value)
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			key = ""
		case at > 0 && section != "":
			key = strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(line[:at])), "_", "-"), "--")
			value, keyIndent = strings.TrimSpace(line[at+1:]), indent
			settings.set(section, key, value)
		}
	}
	return settings
}
