package policy

import (
	"encoding/pem"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/sandbox"
)

// These variables name places. A tool that is pointed at nothing fails where its
// default would have worked, so each is passed only if sessions can use its place.
var (
	readPlaces = []string{
		"GOROOT", "RUSTUP_HOME", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR", "NVM_BIN", "FNM_DIR",
		"VOLTA_HOME", "BUN_INSTALL", "SDKMAN_DIR", "ASDF_DIR", "ASDF_DATA_DIR", "SSL_CERT_DIR",
		"CONDA_EXE", "CONDA_PYTHON_EXE", "MAMBA_EXE", "MAMBA_ROOT_PREFIX", "PIXI_EXE", "PIXI_PROJECT_ROOT", "PIXI_PROJECT_MANIFEST",
		"RBENV_ROOT", "NODENV_ROOT", "GOENV_ROOT", "GEM_HOME", "GEM_ROOT", "RUBY_ROOT", "MY_RUBY_HOME", "rvm_path",
		"DOTNET_ROOT", "ANDROID_HOME", "ANDROID_SDK_ROOT", "OPAM_SWITCH_PREFIX", "OCAML_TOPLEVEL_PATH",
	}
	// searchPaths are lists of places to read.
	searchPaths      = []string{"GEM_PATH", "CAML_LD_LIBRARY_PATH", "PERL5LIB", "PYTHONPATH", "NODE_PATH"}
	writtenPlaces    = []string{"GOPATH", "GOMODCACHE", "GOCACHE", "GOBIN", "CARGO_HOME", "CARGO_TARGET_DIR", "npm_config_cache"}
	certificateFiles = []string{
		"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO",
	}
)

// movingVariables say where the host has a toolchain or a cache.
var movingVariables = []string{"PNPM_HOME", "PRE_COMMIT_HOME", "PREK_HOME", "POETRY_CACHE_DIR", "GRADLE_USER_HOME"}

func (b *builder) sharePlaces() {
	for _, name := range searchPaths {
		// An empty entry stands for the tool's default.
		dirs := slices.DeleteFunc(filepath.SplitList(b.getenv(name)), func(dir string) bool { return filepath.IsAbs(dir) && !b.showsAnyOf(b.inRealHome(dir)) })
		if list := strings.Join(dirs, ":"); list != "" {
			b.setenv(name, list)
		}
	}
	for _, name := range readPlaces {
		if dir := b.getenv(name); filepath.IsAbs(dir) && b.showsAnyOf(b.inRealHome(dir)) {
			b.setenv(name, dir)
		}
	}
	for _, name := range writtenPlaces {
		if dir := b.getenv(name); filepath.IsAbs(dir) && b.writable(b.inRealHome(dir)) {
			b.setenv(name, dir)
		}
	}
	for _, name := range certificateFiles {
		if file := b.shareCertificates(b.getenv(name)); file != "" {
			b.setenv(name, file)
		}
	}
}

func (b *builder) showsAnyOf(dir string) bool {
	return b.reaches(dir) || slices.ContainsFunc(b.mounts, func(m sandbox.Mount) bool { return within(m.Path, dir) })
}

// shareCertificates returns where sessions find the certificates of a PEM file,
// or "". A file that they cannot see is copied, less any keys.
func (b *builder) shareCertificates(file string) string {
	if !filepath.IsAbs(file) {
		return ""
	}
	if b.showsAt(b.inRealHome(file)) {
		return file
	}
	var certificates []byte
	for block, rest := pem.Decode(b.readSettingsFile(file)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if len(certificates) == 0 {
		return ""
	}
	name := "etc/certificates-" + digest(file) + ".pem"
	b.putInHome(ownPrefix+"/"+name, certificates)
	return b.own(name)
}
