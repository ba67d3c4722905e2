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
	.1password .kaggle .config/stripe .config/netlify .config/.wrangler .local/share/com.vercel.cli .config/configstore .databrickscfg .config/hcloud
	.pgpass .my.cnf .cache/huggingface/token .bash_history .zsh_history .local/share/fish
	.claude .claude.json .codex .gemini .local/share/opencode .config/github-copilot
	.mozilla .thunderbird .config/google-chrome .config/chromium .config/BraveSoftware`)

// credentialFiles are patterns for base names anywhere. Whoever can connect to one of the sockets can act as the user.
var credentialFiles = strings.Fields(`
	id_rsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.kdbx .env .env.* .netrc credentials credentials.* secrets secrets.* .secrets
	.envrc .npmrc .pypirc .pgpass token .token *.token *-token *_token token.json token.txt auth.json
	docker.sock podman.sock containerd.sock *agent*.sock agent.[0-9]* S.gpg-agent* ssh-agent* bus system_bus_socket`)

// credentialDirNames mark all that is beneath them, anywhere.
var credentialDirNames = []string{"secrets", ".secrets", "credentials", ".ssh", ".gnupg", ".aws"}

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
	overlapsInHome := func(store string) bool {
		rest, isConfig := strings.CutPrefix(store, ".config/")
		return overlaps(p.host.Home+"/"+store) || isConfig && overlaps(p.configHome()+"/"+rest)
	}
	return overlaps(p.host.StateDir) || slices.ContainsFunc(credentialDirs, overlaps) || slices.ContainsFunc(credentialStores, overlapsInHome) ||
		isCredentialFile(filepath.Base(target)) ||
		slices.ContainsFunc(strings.Split(target, "/"), func(name string) bool { return slices.Contains(credentialDirNames, name) })
}

func isCredentialFile(name string) bool {
	return slices.ContainsFunc(credentialFiles, func(pattern string) bool {
		is, _ := filepath.Match(pattern, name)
		return is
	})
}

// credentialsIn looks only at the top of a directory.
func credentialsIn(dir string) (names []string) {
	for _, entry := range newProbe().peek(dir) {
		if isCredentialFile(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}
