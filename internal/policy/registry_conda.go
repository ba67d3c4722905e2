package policy

import (
	"fmt"
	"regexp"
	"slices"
)

var condaKeys = map[keyKind]string{
	keyLeftOut: "shlvl *token",
	keyPlain: `channel-priority pinned-packages disallow* safety-checks path-conflict exclude-newer*
		aggressive-update-packages create-default-packages solver subdir`,
	keySource: "allowlist-channels whitelist-channels denylist-channels signing-metadata-url-base migrated-channel-aliases migrated-custom-channels.*",
	keyRegistry: `channels channel channel-alias default-channels custom-channels.* custom-multichannels.*
		mirrored-channels.*`,
	keyCertificates: "ssl-verify verify-ssl",
}

var (
	conda = manager{name: "conda", prefix: "CONDA_", keys: condaKeys}
	mamba = manager{name: "mamba", prefix: "MAMBA_", keys: condaKeys}
	// condaToken is how a channel's URL holds a login.
	condaToken = regexp.MustCompile(`/t/[^/]+(/|$)`)
)

// shareCondaSettings keeps the files apart and in conda's order, since it merges their
// lists. That also leaves ~/.condarc to the sessions.
func (b *builder) shareCondaSettings() {
	inDir := func(dir string) []string { return b.probe.glob(escapeGlob(dir) + "/*.y*ml") }
	files := b.hiddenSettings(".condarc", "condarc")
	for _, dir := range b.hiddenSettings("condarc.d") {
		files = append(files, inDir(dir)...)
	}
	for _, dir := range []string{b.configHome() + "/conda", b.host.Home + "/.conda"} {
		files = slices.Concat(files, []string{dir + "/.condarc", dir + "/condarc"}, inDir(dir+"/condarc.d"))
	}
	copies := ".conda/condarc.d"
	if b.showsAt(b.host.Home + "/" + copies) {
		copies = ".config/conda/condarc.d"
	}
	for i, file := range append(files, b.host.Home+"/.condarc", b.namedFile("CONDARC")) {
		b.copySettings(&conda, file, fmt.Sprintf("%s/host-%03d.yaml", copies, i), yamlFormat)
	}
	b.copySettings(&mamba, b.host.Home+"/.mambarc", ".mambarc", yamlFormat)
}
