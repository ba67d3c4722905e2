package policy

import "slices"

// credentialStores are places in the home that no symlink or variable can have shown,
// and that no advice offers to show.
var credentialStores = []string{
	".ssh", ".gnupg", ".password-store", ".pki", ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".vault-token",
	".aws", ".azure", ".oci", ".kube", ".docker", ".terraform.d", ".mozilla", ".thunderbird",
	".config/gh", ".config/glab-cli", ".config/hub", ".config/git", ".config/gcloud", ".config/op", ".config/sops", ".config/rclone",
	".config/containers", ".config/google-chrome", ".config/chromium", ".config/github-copilot", ".config/pypoetry",
	".local/share/keyrings", ".local/share/kwalletd", ".local/share/python_keyring", ".local/share/uv/credentials",
	".local/share/opencode/auth.json", ".claude/.credentials.json", ".codex/auth.json",
	".cargo/credentials.toml", ".gem/credentials", ".local/share/gem/credentials", ".bundle/config", ".rattler", ".mamba/auth",
	".m2/settings.xml", ".gradle/gradle.properties", ".nuget/NuGet", ".dotnet/corefx", ".config/composer/auth.json", ".composer/auth.json",
}

// touchesCredentials reports whether a real path lies in a credential store, or holds one.
// A store may itself be a symlink, as into a repository of dotfiles.
func (b *builder) touchesCredentials(path string) bool {
	if b.realStores == nil {
		view := newProbe()
		for _, store := range credentialStores {
			b.realStores = append(b.realStores, view.follow(b.host.Home+"/"+store).real)
		}
	}
	return slices.ContainsFunc(b.realStores, func(store string) bool { return within(path, store) || within(store, path) })
}
