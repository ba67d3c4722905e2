package policy

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"
)

// goVariables are passed from the caller, or else from what `go env -w` wrote.
var goVariables = []string{
	"GOFLAGS", "GOTOOLCHAIN", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOEXPERIMENT", "GOOS", "GOARCH", "CGO_ENABLED",
	"GOFIPS140", "CGO_CFLAGS", "CGO_CPPFLAGS", "CGO_CXXFLAGS", "CGO_LDFLAGS",
}

var goTool = manager{name: "go"}

// hostGoModules is where sessions find the host's module cache as a proxy.
const hostGoModules = ownPrefix + "/go-modules"

func (b *builder) shareGoSettings() {
	written := strings.Split(string(b.readSettingsFile(cmp.Or(b.namedFile("GOENV"), b.configHome()+"/go/env"))), "\n")
	b.env.added = append(b.env.added, filterEnv(written, goVariables)...)
	users := func(name string) string { return cmp.Or(b.getenv(name), LookupEnv(written, name)) }

	// With the checksum database's state too, all that builds offline outside does inside.
	gopath, _, _ := strings.Cut(cmp.Or(users("GOPATH"), b.host.Home+"/go"), ":")
	modules := cmp.Or(users("GOMODCACHE"), gopath+"/pkg/mod")
	downloads := modules + "/cache/download"
	cached := b.isSharable(downloads)
	if cached {
		b.shareCache("go-modules", modules, "go/pkg/mod")
		b.shareCache("go-checksums", gopath+"/pkg/sumdb", "go/pkg/sumdb")
	}

	defaults := b.goDefaults()
	proxies, first := b.goProxies(cmp.Or(users("GOPROXY"), LookupEnv(defaults, "GOPROXY")))
	if path := b.host.Home + "/" + hostGoModules; cached && first != "" && !b.showsAt(path) {
		// An overlay may be unavailable, or miss what the host has just downloaded.
		// The live cache answers when the first proxy cannot be reached. After it
		// comes the user's whole list, which so fails or goes on as it would outside.
		b.mounts = append(b.mounts, readOnlyAt(path, b.probe.follow(downloads)))
		local := strings.ReplaceAll((&url.URL{Scheme: "file", Path: path}).String(), ",", "%2C")
		b.setenv("GOPROXY", first+"|"+local+","+proxies)
	} else if users("GOPROXY") != "" {
		b.setenv("GOPROXY", cmp.Or(proxies, "off"))
	}

	if database := b.goChecksumDatabase(cmp.Or(users("GOSUMDB"), LookupEnv(defaults, "GOSUMDB"))); users("GOSUMDB") != "" {
		b.setenv("GOSUMDB", database)
	}
}

// goDefaults returns the lines of the toolchain's go.env.
func (b *builder) goDefaults() []string {
	root := b.getenv("GOROOT")
	if root == "" {
		root = filepath.Dir(filepath.Dir(b.findProgram("go")))
	}
	return strings.Split(string(b.unchecked().readSettingsFile(root+"/go.env")), "\n")
}

// goProxies returns a GOPROXY list without credentials, and its first entry if
// that is a server.
func (b *builder) goProxies(list string) (public, first string) {
	for list != "" {
		entry, separator := list, ""
		if at := strings.IndexAny(list, ",|"); at >= 0 {
			entry, separator = list[:at], list[at:at+1]
		}
		list = list[len(entry)+len(separator):]
		if entry = strings.TrimSpace(entry); entry != "direct" && entry != "off" && entry != "" {
			if !strings.Contains(entry, "://") {
				entry = "https://" + entry
			}
			c := b.fromVariable(&goTool, "GOPROXY")
			if c.origin = "your Go settings"; strings.HasPrefix(entry, "file://") {
				c.needPlace("GOPROXY", strings.TrimPrefix(entry, "file://"))
			}
			if entry = b.registries("go", entry); entry == "" {
				c.lose("GOPROXY", "holds a login that cannot be told from the URL, so go inside cannot use that proxy")
				return public + "off", first // the entries after it must not take its place
			}
		}
		if public == "" && strings.HasPrefix(entry, "http") {
			first = entry
		}
		public += entry + separator
	}
	return public, first
}

// goChecksumDatabase takes and returns NAME[+KEY] [URL].
func (b *builder) goChecksumDatabase(setting string) string {
	key, address, hasAddress := strings.Cut(setting, " ")
	if hasAddress {
		return strings.TrimSpace(key + " " + b.registries("go", address))
	}
	if name, _, _ := strings.Cut(key, "+"); name != "off" && name != "" {
		b.registries("go", "https://"+name)
	}
	return key
}
