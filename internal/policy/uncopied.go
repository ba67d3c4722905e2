package policy

import "slices"

// uncopiedSettings are files in the home that sessions get no copy of, for the projects that have one of the marks.
var uncopiedSettings = []struct {
	marks, files []string
	// own is where a project can have the same settings.
	own string
}{
	{[]string{"Gemfile"}, []string{".bundle/config"}, ".bundle/config"},
	{[]string{"poetry.lock"}, []string{".config/pypoetry/config.toml"}, "poetry.toml"},
	{[]string{"pixi.toml", "pixi.lock"}, []string{".pixi/config.toml", ".config/pixi/config.toml"}, ".pixi/config.toml"},
	{[]string{"gradlew", "settings.gradle", "settings.gradle.kts"}, []string{".gradle/gradle.properties", ".gradle/init.gradle", ".gradle/init.gradle.kts", ".gradle/init.d"}, "Gradle files"},
}

// noticeUncopiedSettings decides nothing that sessions get, so none of it is checked again at a launch.
func (b *builder) noticeUncopiedSettings() {
	for _, tool := range uncopiedSettings {
		if !slices.ContainsFunc(tool.marks, func(mark string) bool { return exists(b.Project + "/" + mark) }) {
			continue
		}
		for _, file := range tool.files {
			if path := b.host.Home + "/" + file; exists(path) && !b.showsAt(path) && b.hiddenBy(path) == "" {
				b.sayOnce("the settings in ~/%s do not apply inside, since it may hold credentials. Put those that matter into the project's %s", file, tool.own)
			}
		}
	}
}
