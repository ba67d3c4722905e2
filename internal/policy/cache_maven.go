package policy

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"io"
	"strings"
)

// mavenSettings is what sessions get of settings.xml. Maven records which repository's id
// each artifact came from, and offline refuses one whose repository it no longer knows.
type mavenSettings struct {
	XMLName         xml.Name `xml:"settings"`
	LocalRepository string   `xml:"localRepository,omitempty"`
	Offline         string   `xml:"offline,omitempty"`
	Mirrors         []struct {
		ID       string `xml:"id,omitempty"`
		MirrorOf string `xml:"mirrorOf"`
		URL      string `xml:"url"`
		Blocked  string `xml:"blocked,omitempty"`
	} `xml:"mirrors>mirror"`
	Profiles []struct {
		ID         string `xml:"id,omitempty"`
		Activation *struct {
			ByDefault string `xml:"activeByDefault,omitempty"`
			JDK       string `xml:"jdk,omitempty"`
		} `xml:"activation"`
		Repositories       []mavenRepository `xml:"repositories>repository"`
		PluginRepositories []mavenRepository `xml:"pluginRepositories>pluginRepository"`
	} `xml:"profiles>profile"`
	ActiveProfiles []string `xml:"activeProfiles>activeProfile"`
	PluginGroups   []string `xml:"pluginGroups>pluginGroup"`
}

type mavenRepository struct {
	ID        string       `xml:"id"`
	URL       string       `xml:"url"`
	Releases  *mavenPolicy `xml:"releases"`
	Snapshots *mavenPolicy `xml:"snapshots"`
}

type mavenPolicy struct {
	Enabled  string `xml:"enabled,omitempty"`
	Update   string `xml:"updatePolicy,omitempty"`
	Checksum string `xml:"checksumPolicy,omitempty"`
}

// unknownRepository stands in for a URL that cannot be told from its credentials. Without
// the entry, Maven would ask the repository that the user has replaced.
const unknownRepository = "https://repository.invalid/"

func (b *builder) shareMavenCache() {
	repository := b.host.Home + "/.m2/repository"
	if data := b.readSettingsFile(b.host.Home + "/.m2/settings.xml"); len(data) > 0 {
		moved := b.settingPath(strings.Replace(b.shareMavenSettings(data), "${user.home}", "~", 1))
		if moved != "" && !b.touchesCredentials(b.probe.follow(moved).real) {
			repository = moved
		}
	}
	b.shareCache("maven", repository, ".m2/repository")
}

// shareMavenSettings returns the place that they give to the local repository, or "".
func (b *builder) shareMavenSettings(data []byte) (localRepository string) {
	var settings mavenSettings
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(data, []byte("?"))))
	// Ids and URLs are ASCII, so the declared encoding does not matter.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	if err := decoder.Decode(&settings); err != nil {
		b.sayOnce("~/.m2/settings.xml cannot be read as XML, so Maven inside has none of your mirrors. Run `mvn validate` outside to see the mistake")
		return ""
	}
	clean := func(url *string) { *url = cmp.Or(b.registries("maven", *url), unknownRepository) }
	for i, mirror := range settings.Mirrors {
		if strings.TrimSpace(mirror.Blocked) == "true" {
			settings.Mirrors[i].URL = unknownRepository
		} else {
			clean(&settings.Mirrors[i].URL)
		}
	}
	for _, profile := range settings.Profiles {
		for _, repositories := range [][]mavenRepository{profile.Repositories, profile.PluginRepositories} {
			for i := range repositories {
				clean(&repositories[i].URL)
			}
		}
	}
	localRepository, settings.LocalRepository = strings.TrimSpace(settings.LocalRepository), ""
	copied, _ := xml.MarshalIndent(settings, "", "  ")
	b.putInHome(".m2/settings.xml", append(copied, '\n'))
	return localRepository
}
