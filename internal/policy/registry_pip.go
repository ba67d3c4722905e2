package policy

import (
	"bytes"
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

var (
	pipSections = []string{"global", "install"}
	// sharedPipKeys decide what an install does, and hold no credentials.
	sharedPipKeys = []string{"break-system-packages", "disable-pip-version-check", "no-index", "only-binary", "prefer-binary", "require-virtualenv", "timeout", "trusted-host"}
)

const systemPipConfig = "/etc/pip.conf"

// pipIndexSource is where pip's package names its default index and that one's file host.
const pipIndexSource = "/lib/python3*/*-packages/pip/_internal/models/index.py"

// sharePipSettings writes the weaker of pip's two user files, and leaves the other
// to the sessions.
func (b *builder) sharePipSettings() {
	b.shareRegistryVariables("pip", pipRegistryVariables)
	if b.findProgram("uv") != "" {
		b.setenv("UV_LINK_MODE", "copy") // or it warns that no hard link crosses from its cache
	}
	settings := map[string]string{}
	for _, file := range []string{systemPipConfig, b.host.Home + "/.pip/pip.conf", b.configHome() + "/pip/pip.conf", b.getenv("PIP_CONFIG_FILE")} {
		maps.Copy(settings, parsePipConfig(b.readSettingsFile(file)))
	}

	if bytes.Contains(b.readSettingsFile(systemPipConfig), []byte("@")) {
		b.hideBesideToolchain(systemPipConfig, "pip")
	}

	var config strings.Builder
	for _, section := range pipSections {
		header := "[" + section + "]\n"
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			var value string
			switch key, _ := strings.CutPrefix(name, section+"."); {
			case key == "index-url", key == "extra-index-url", key == "find-links":
				value = b.registries("pip", settings[name])
			case key == "cert":
				value = b.shareCertificates(settings[name])
			case slices.Contains(sharedPipKeys, key):
				value = settings[name]
			}
			if value != "" {
				config.WriteString(header + name[len(section)+1:] + " = " + value + "\n")
				header = ""
			}
		}
	}
	b.putInHome(".pip/pip.conf", []byte(config.String()))
	if b.request.Survey && cmp.Or(settings["global.index-url"], settings["install.index-url"], b.getenv("PIP_INDEX_URL")) == "" {
		b.addPipDefault()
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

// parsePipConfig returns values by SECTION.KEY. An indented line continues one.
func parsePipConfig(data []byte) map[string]string {
	settings := map[string]string{}
	var section, name string
	for raw := range strings.Lines(string(data)) {
		line := strings.TrimSpace(raw)
		switch at := strings.IndexAny(line, "=:"); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case name != "" && (raw[0] == ' ' || raw[0] == '\t'):
			settings[name] = strings.TrimSpace(settings[name] + " " + line)
		case line[0] == '[':
			section, name = strings.Trim(line, "[]"), ""
		case at > 0:
			name = section + "." + strings.ReplaceAll(strings.ToLower(strings.TrimSpace(line[:at])), "_", "-")
			settings[name] = strings.TrimSpace(line[at+1:])
		}
	}
	return settings
}
