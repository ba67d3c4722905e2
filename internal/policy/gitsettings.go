package policy

import (
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// maxConditionalFiles bounds the mounts that the user's conditional includes take.
const maxConditionalFiles = 128

// shareGitSettings gives sessions the user's settings. Those from files go to git's weaker
// global file, which leaves ~/.gitconfig to the sessions. Those from the environment stay there.
func (b *builder) shareGitSettings() {
	v := b.readGitView()
	if v.Incomplete {
		b.warn("your git config is too large or too deep to follow, so git inside may lack some of your settings")
	}
	v.Settings = b.relevantGitSettings(v)

	var fromFiles []gitconfig.Setting
	for _, s := range v.Settings {
		if !v.isCopied(s) || !isSharedGitKey(s.Entry) {
			continue
		}
		public, ok := withoutCredentials(s.Entry)
		if !ok || public != s.Entry {
			section, _, name := s.Split() // the subsection may be the secret
			b.note("git", section+" setting "+name, "it seems to hold a credential, which stays outside")
		}
		if s.Entry = public; ok && s.Root != "" {
			fromFiles = append(fromFiles, s)
		} else if ok && s.Active {
			b.env.gitOverrides = append(b.env.gitOverrides, s.Entry)
		}
	}
	if len(fromFiles) > 0 {
		b.note("git", "your name, email and preferences", "copied from your git config")
	}
	b.keepMaintenanceInForeground(v)
	b.switchOffSigning(v)
	b.writeGitConfig(append(b.requireFilters(v), b.includeRoutes(v)...), fromFiles)
	b.shareGitFiles(v)
	b.findGitIgnore(v)
	b.shareGitHooks(v)
}

// relevantGitSettings leaves out those for repositories that sessions cannot see.
func (b *builder) relevantGitSettings(v gitView) []gitconfig.Setting {
	var dirs []string
	for _, tree := range b.trees {
		dirs = append(dirs, tree.Path)
	}
	return slices.DeleteFunc(v.Settings, func(s gitconfig.Setting) bool { return !s.CouldHold(dirs) })
}

// keepMaintenanceInForeground overrides a config that asks to detach, which might win over our file.
func (b *builder) keepMaintenanceInForeground(v gitView) {
	for _, e := range foregroundMaintenance {
		if v.mayBeTrue(e.Key) {
			b.env.gitOverrides = append(b.env.gitOverrides, e)
		}
	}
}

func (b *builder) writeGitConfig(defaults []gitconfig.Entry, settings []gitconfig.Setting) {
	w := conditionalWriter{builder: b}
	entries := slices.Concat(defaults, w.entries(settings, 0), foregroundMaintenance)
	if w.files > maxConditionalFiles {
		b.warn("your git config has more than %d conditional includes, and git inside lacks the last of them", maxConditionalFiles)
	}
	path := ".config/git/config"
	if b.showsAt(b.host.Home+"/"+path) && !b.showsAt(b.own("git/config")) {
		path = ownPrefix + "/git/config"
		b.setenv("GIT_CONFIG_GLOBAL", b.own("git/config"))
	}
	b.gitConfigFile = b.host.Home + "/" + path
	b.putInHome(path, gitconfig.Format(entries))
}

// A conditionalWriter keeps conditional settings in files of their own, so that git inside
// decides for each repository and branch, as it does outside.
type conditionalWriter struct {
	*builder
	files int
}

// entries returns the content of one file, for settings that share their first depth conditions.
func (w *conditionalWriter) entries(settings []gitconfig.Setting, depth int) (entries []gitconfig.Entry) {
	for len(settings) > 0 {
		if len(settings[0].Conditions) == depth {
			entries, settings = append(entries, settings[0].Entry), settings[1:]
			continue
		}
		condition, n := settings[0].Conditions[depth], 1
		for n < len(settings) && len(settings[n].Conditions) > depth && settings[n].Conditions[depth] == condition {
			n++
		}
		w.files++
		url, isURL := strings.CutPrefix(condition, "hasconfig:remote.*.url:")
		if name := "git/include-" + strconv.Itoa(w.files); w.files <= maxConditionalFiles && (!isURL || !credential.MatchString(url)) {
			w.putInHome(ownPrefix+"/"+name, gitconfig.Format(w.entries(settings[:n], depth+1)))
			entries = append(entries, gitconfig.Entry{Key: "includeif." + condition + ".path", Value: w.own(name)})
		} else if settings[0].Active {
			entries = append(entries, w.entries(settings[:n], depth+1)...)
		}
		settings = settings[n:]
	}
	return entries
}
