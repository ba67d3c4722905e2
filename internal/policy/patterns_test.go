package policy

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
)

func TestHideAndUnprotectAgree(t *testing.T) {
	files := []string{".env", ".npmrc", "a/.env", "a/b/c/.env", "a/b/key.pem", "node_modules/x/.env", "{x,y}", "{{name}}/key", "half{", "x", "z1"}
	for pattern, want := range map[string]string{
		"**/.env":           ".env a/.env a/b/c/.env node_modules/x/.env",
		"**/**/.env":        ".env a/.env a/b/c/.env node_modules/x/.env",
		".{env,npmrc}":      ".env .npmrc",
		"a/**/*.{pem,key}":  "a/b/key.pem",
		"**/b/**/.env":      "a/b/c/.env",
		"a/b/**":            "a/b/c/.env a/b/key.pem",
		"{a/b/c,.}/.env":    ".env a/b/c/.env",
		"{x,{z1,z2}}":       "x z1",
		"{x,y}":             "{x,y} x",
		`\{x,y\}`:           "{x,y}",
		"{{name}}/*":        "{{name}}/key",
		"half{":             "half{",
		"[!x]1":             "z1",
		"~/p{1,2}/**/*.pem": "a/b/key.pem",
	} {
		t.Run(strings.TrimPrefix(pattern, "~"), func(t *testing.T) {
			s := newScratchHome(t, fmt.Sprintf("hide = ['%s']\nunprotect = ['%[1]s']", pattern))
			for _, file := range files {
				s.write("~/p{1,2}/"+file, "")
			}
			p := s.policy("~/p{1,2}", api.Flags{})
			var hidden, unprotected []string
			for _, file := range files {
				if accessTo(p.Plan(Storage{}), p.Project+"/"+file) == "hidden" {
					hidden = append(hidden, file)
				}
				if p.IsUnprotected(p.Project + "/" + file) {
					unprotected = append(unprotected, file)
				}
			}
			h.Equal(t, strings.Join(hidden, " "), want)
			h.Equal(t, strings.Join(unprotected, " "), want)
		})
	}
}

func TestInheritedPatternBeneathBraces(t *testing.T) {
	s := newScratchHome(t, "[project.'~/{a,b}']\nhide = ['**/.{env,key}']", "~/{a,b}/inner/deep/.env")
	s.wantAccess(s.policy("~/{a,b}/inner", api.Flags{}), map[string]string{"~/{a,b}/inner/deep/.env": "hidden"})
}

func TestDoubleStarFollowsNoLinkAndFindsNewMatches(t *testing.T) {
	s := newScratchHome(t, "hide = ['**/.env']\nro = ['~/lib']", "~/lib/.env", "~/app/.git/refs/.env")
	h.Must(t, os.Symlink("../lib", s.path("~/app/lib")))
	h.Must(t, os.Symlink(".", s.path("~/app/loop")))
	before := s.policy("~/app", api.Flags{})
	s.wantAccess(before, map[string]string{"~/lib/.env": "read-only", "~/app/.git/refs/.env": "writable"})
	h.Equal(t, before.DependsOn(s.path("~/app/src/new")), true)

	s.write("~/app/src/new/deep/.env", "")
	s.wantAccess(s.policy("~/app", api.Flags{}), map[string]string{"~/app/src/new/deep/.env": "hidden"})
}

func TestDoubleStarHasALimit(t *testing.T) {
	s := newScratchHome(t, "hide = ['links/*/**/.env']", "~/app/links/file")
	for i := range 225 { // its square is over the limit, and far fewer directories are made
		h.Must(t, os.Mkdir(s.path(fmt.Sprint("~/app/src/", i)), 0o755))
		h.Must(t, os.Symlink("../src", s.path(fmt.Sprint("~/app/links/", i))))
	}
	_, err := s.Resolve(Request{Dir: s.path("~/app")})
	h.Contains(t, fmt.Sprint(err), `hide "links/*/**/.env"`, "50000 directories")
}

func TestConfigThatCannotBeReadWhole(t *testing.T) {
	for cause, damage := range map[string]func(file string) error{
		"gone, which does not exist": func(file string) error { return os.Symlink("gone", file) },
		"dotfiles, which does not exist": func(file string) error {
			h.Must(t, os.Remove(parentOf(file)))
			return os.Symlink("dotfiles", parentOf(file))
		},
		"in a circle":       func(file string) error { return os.Symlink(file, file) },
		"is a directory":    func(file string) error { return os.Mkdir(file, 0o755) },
		"larger than 4 MiB": func(file string) error { return os.WriteFile(file, []byte(strings.Repeat("\n", maxFileSize+1)), 0o644) },
	} {
		s := newScratchHome(t, "")
		h.Must(t, os.Remove(s.host.ConfigFile))
		s.policy("~/app", api.Flags{})
		h.Must(t, damage(s.host.ConfigFile))
		_, err := s.Resolve(Request{Dir: s.path("~/app")})
		h.Contains(t, fmt.Sprint(err), s.host.ConfigFile, cause)
	}
}

func TestNoFileIsCutInSilence(t *testing.T) {
	for _, file := range []string{"~/.npmrc", "~/.gitconfig", "~/app/.gitmodules", "~/.cargo/config.toml"} {
		s := newScratchHome(t, "")
		s.write(file, strings.Repeat("# "+strings.Repeat("x", 1021)+"\n", 4097))
		h.Contains(t, strings.Join(s.policy("~/app", api.Flags{}).Warnings, "\n"), strings.TrimPrefix(file, "~/app/")+" is larger than 4 MiB")
	}
}
