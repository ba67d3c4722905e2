package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

var pnpm = manager{name: "pnpm", prefix: "pnpm_config_", keys: npmKeys}

const pnpmStore = ".local/share/pnpm/store"

// sharePnpmSettings copies rc for pnpm 10, and config.yaml and auth.ini for later ones.
func (b *builder) sharePnpmSettings() {
	dir := cmp.Or(b.getenv("PNPM_CONFIG_HOME"), b.configHome()+"/pnpm")
	variable := func(name string) string {
		return cmp.Or(b.getenv("pnpm_config_"+name), b.getenv("PNPM_CONFIG_"+strings.ToUpper(name)))
	}
	oldFile, newFile := b.readTable(dir+"/rc", npmrcFormat), b.readTable(dir+"/config.yaml", yamlFormat)
	old, current := b.fromFile(&pnpm, dir+"/rc").table(oldFile), b.fromFile(&pnpm, dir+"/config.yaml").table(newFile)

	authFile, _ := newFile["npmrcAuthFile"].(string)
	sources := b.carried(&pnpm, b.expandHome(cmp.Or(variable("npmrc_auth_file"), authFile)), npmrcFormat)
	maps.Copy(sources, b.carried(&pnpm, dir+"/auth.ini", npmrcFormat))
	logins, _ := newFile["_auth"].(map[string]any)
	maps.Copy(sources, b.fromFile(&pnpm, dir+"/config.yaml").table(pnpmRoutes(logins)))
	if logins, err := yamlFormat.parse([]byte(variable("_auth"))); err == nil {
		maps.Copy(sources, b.fromVariable(&pnpm, "PNPM_CONFIG__AUTH").table(pnpmRoutes(logins)))
	}
	b.putSettings(&pnpm, ".config/pnpm/auth.ini", npmrcFormat, sources)

	if b.findProgram("pnpm") != "" {
		oldStore, _ := oldFile["store-dir"].(string)
		newStore, _ := newFile["storeDir"].(string)
		own := b.expandHome(cmp.Or(variable("store_dir"), newStore, oldStore))
		if strings.HasPrefix(own, "/") {
			b.Caches = slices.DeleteFunc(b.Caches, func(c Cache) bool { return c.Path == b.host.Home+"/"+pnpmStore })
			b.shareCache("pnpm", own, pnpmStore)
		}
		store := b.host.Home + "/" + pnpmStore
		if moved := b.inRealHome(b.getenv("PNPM_HOME") + "/store"); own == "" && slices.ContainsFunc(b.Caches, func(c Cache) bool { return c.Path == moved }) {
			store = moved
		}
		// No hard link can cross from the home to the project, and for that reason
		// pnpm would start an empty store in the project.
		old["store-dir"], current["storeDir"] = store, store
	}
	b.putSettings(&pnpm, ".config/pnpm/rc", npmrcFormat, old)
	b.putSettings(&pnpm, ".config/pnpm/config.yaml", yamlFormat, current)
}

// pnpmRoutes returns the registries that _auth implies. It holds a login for each URL and
// scope, and the scope @ stands for the default registry.
func pnpmRoutes(logins map[string]any) map[string]any {
	routes := map[string]any{}
	for _, address := range slices.Sorted(maps.Keys(logins)) {
		scopes, _ := logins[address].(map[string]any)
		for scope := range scopes {
			routes[strings.TrimPrefix(scope+":registry", "@:")] = address
		}
	}
	return routes
}
