package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// credentialStores are in the home. No hint or answer ever suggests showing one, or a directory that holds one.
var credentialStores = strings.Fields(`
	.ssh .gnupg .password-store .local/share/keyrings .local/share/kwalletd .pki .config/op .config/sops .config/age .vault-token
	.aws .azure .config/gcloud .oci .kube .docker .config/containers .terraform.d .terraformrc .pulumi .config/rclone .s3cfg .boto .fly .config/doctl
	.netrc .authinfo .git-credentials .config/git/credentials .config/gh .config/hub .config/glab-cli
	.npmrc .yarnrc .yarnrc.yml .bunfig.toml .pypirc .config/pip .config/pypoetry .cargo/credentials .cargo/credentials.toml .gem/credentials
	.bundle/config .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties .nuget/NuGet .config/composer/auth.json .composer/auth.json
	.rattler .mamba/auth .dotnet/corefx .local/share/gem/credentials .local/share/uv/credentials .local/share/python_keyring
	.pgpass .my.cnf .cache/huggingface/token .bash_history .zsh_history .local/share/fish
	.claude .claude.json .codex .gemini .local/share/opencode .config/github-copilot
	.mozilla .thunderbird .config/google-chrome .config/chromium .config/BraveSoftware`)

// credentialFiles are patterns for base names anywhere. Whoever can connect to one of the sockets can act as the user.
var credentialFiles = strings.Fields(`
	id_rsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.kdbx .env .env.* .netrc credentials credentials.* secrets secrets.* .secrets
	docker.sock podman.sock containerd.sock agent.[0-9]* S.gpg-agent* ssh-agent* bus system_bus_socket`)

// credentialDirs are those of the system.
var credentialDirs = []string{"/run/user", "/run/secrets", "/run/credentials", "/root/.ssh"}

// keptOut reports whether path is, is in, or holds a store of credentials.
func (p *Policy) keptOut(path string) bool {
	probe := newProbe()
	target := probe.follow(path).real
	overlaps := func(store string) bool {
		return slices.ContainsFunc([]string{store, probe.follow(store).real}, func(store string) bool {
			return within(path, store) || within(target, store) || within(store, target) && exists(store)
		})
	}
	isNamed := func(pattern string) bool {
		is, _ := filepath.Match(pattern, filepath.Base(target))
		return is
	}
	return overlaps(p.host.StateDir) || slices.ContainsFunc(credentialDirs, overlaps) || slices.ContainsFunc(credentialFiles, isNamed) ||
		slices.ContainsFunc(credentialStores, func(store string) bool { return overlaps(p.host.Home + "/" + store) })
}
