package policy

import "slices"

// touchesCredentials reports whether a real path lies in a credential store, or holds one.
// A store may itself be a symlink, as into a repository of dotfiles.
func (b *builder) touchesCredentials(path string) bool {
	if b.realStores == nil {
		view := b.unchecked().probe
		for _, store := range credentialStores {
			b.realStores = append(b.realStores, view.follow(b.host.Home+"/"+store).real)
		}
	}
	return slices.ContainsFunc(b.realStores, func(store string) bool { return within(path, store) || within(store, path) })
}
