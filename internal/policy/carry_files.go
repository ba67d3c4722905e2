package policy

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

// A format reads and writes one kind of settings file.
type format struct {
	parse func([]byte) (map[string]any, error)
	write func(map[string]any) []byte
}

var (
	tomlFormat = libraryFormat(toml.Unmarshal, toml.Marshal)
	yamlFormat = libraryFormat(yaml.Unmarshal, yaml.Marshal)
)

func libraryFormat(unmarshal func([]byte, any) error, marshal func(any) ([]byte, error)) format {
	return format{
		parse: func(data []byte) (table map[string]any, err error) {
			err = unmarshal(data, &table)
			return table, err
		},
		write: func(table map[string]any) (data []byte) {
			if len(table) > 0 {
				data, _ = marshal(table)
			}
			return data
		},
	}
}

// usersOwn reports whether sessions have no say in where a route leads, or in what is there.
func (b *builder) usersOwn(r route) bool {
	return b.plantedLink(r) == "" && !b.writable(r.real) && !within(r.real, b.Project) && !within(r.real, b.host.StateDir)
}

// readSettingsFile returns nothing for a file that is hidden, that sessions could have
// written, or that cannot be read. It warns of the last two.
func (b *builder) readSettingsFile(path string) []byte {
	if !filepath.IsAbs(path) {
		return nil
	}
	r := b.probe.follow(path)
	if r.real == os.DevNull || r.node.exists() && b.hidesAnyOf(r.real) {
		return nil
	}
	if !b.usersOwn(r) {
		if r.node.exists() && !b.showsAt(b.inRealHome(path)) {
			b.warnOnce("the settings in %s do not apply inside, because sessions can change that file. Keep it outside the project, or hide it to go without", b.Display(path))
		}
		return nil
	}
	data, err := b.probe.readOptional(path)
	// A link that leads nowhere sets nothing outside either.
	if err != nil && r.node.exists() && !errors.Is(err, errTooLarge) {
		b.warnOnce("the settings in %s do not apply inside, because opty cannot read it: %v", b.Display(path), err)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

func (b *builder) readTable(path string, f format) map[string]any {
	data := b.readSettingsFile(path)
	if len(data) == 0 {
		return nil
	}
	table, err := f.parse(data)
	if err != nil { // which may quote a credential
		b.warnOnce("the settings in %s do not apply inside, because it has a syntax error; run its tool outside to see where", b.Display(path))
		return nil
	}
	return table
}

func (b *builder) readTOML(path string) map[string]any { return b.readTable(path, tomlFormat) }

func formatTOML(table map[string]any) []byte { return tomlFormat.write(table) }

// carried returns the settings of a file that sessions get.
func (b *builder) carried(tool *manager, path string, f format) map[string]any {
	return b.fromFile(tool, path).table(b.readTable(path, f))
}

// putSettings makes a read-only settings file in the private home.
func (b *builder) putSettings(tool *manager, inHome string, f format, settings map[string]any) {
	if len(settings) > 0 && !b.showsAt(b.host.Home+"/"+inHome) {
		b.putInHome(inHome, f.write(settings))
		b.note("settings", "~/"+inHome, "yours for "+tool.name+", less credentials")
	}
}

func (b *builder) copySettings(tool *manager, path, inHome string, f format) {
	b.putSettings(tool, inHome, f, b.carried(tool, path, f))
}

// copyFromAncestors is for a tool that also reads the directories above the project. An
// enclosing project's sessions may write those, so their registries are never offered.
func (b *builder) copyFromAncestors(tool *manager, name string, f format) {
	for dir := parentOf(b.Project); dir != b.host.Home && within(dir, b.host.Home); dir = parentOf(dir) {
		path := dir + "/" + name
		if r := b.probe.follow(path); !r.node.exists() || b.showsAt(path) {
			continue
		}
		registries, entries := len(b.Registries), len(b.entries)
		settings := b.carried(tool, path, f)
		b.Registries, b.entries = b.Registries[:registries], b.entries[:entries]
		b.putSettings(tool, path[len(b.host.Home)+1:], f, settings)
	}
}

// namedFile returns the file that the first of the variables names. One in a tree that
// sessions see needs no copy, so the variable is passed too.
func (b *builder) namedFile(variables ...string) string {
	for _, name := range variables {
		if file := b.expandHome(b.getenv(name)); file != "" {
			if _, shown := b.hostMountAt(b.inRealHome(file)); shown || !filepath.IsAbs(file) {
				b.setenv(name, file)
			}
			return file
		}
	}
	return ""
}

// hiddenSettings returns the files with those names that toolchains hold and sessions do not see.
func (b *builder) hiddenSettings(names ...string) (files []string) {
	for _, secret := range b.secrets {
		if slices.Contains(names, filepath.Base(secret.value)) {
			files = append(files, secret.value)
		}
	}
	return files
}
