package settings

import (
	"os"
	"regexp"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestHarmlessVariablesPass(t *testing.T) {
	h.EachRepo(t, func(_ *testing.T, e *h.Env) {
		e.Vars = append(e.Vars, "NODE_ENV=test", "CI=1", "RUST_LOG=debug", "PAGER=more", "EDITOR=ed", "DATABASE_URL=canary")
		compare(e, nil, "echo $NODE_ENV $CI $RUST_LOG; git var GIT_EDITOR; git var GIT_PAGER", "test 1 debug\ned\nmore\n")
	})
}

func TestPasswdNamesTheUsersShell(t *testing.T) {
	h.EachUser(t, func(_ *testing.T, e *h.Env) {
		e.Vars = append(e.Vars, "SHELL=/bin/bash") // for a user who has no account
		compare(e, nil, `getent passwd "$(id -u)" | cut -d: -f7 | grep . || echo "$SHELL"`, e.Outside(`getent passwd "$(id -u)" | cut -d: -f7 | grep . || echo /bin/bash`).OK().Stdout)
	})
}

func TestRecipeForAliasesAndEditorSettings(t *testing.T) {
	h.Need(t, "vim", "vim")
	recipes, err := os.ReadFile(h.Checkout(t) + "/docs/recipes.md")
	h.Must(t, err)
	_, recipe, _ := strings.Cut(string(recipes), "## Aliases and editor settings")
	config := regexp.MustCompile("(?s)```toml\n(.*?)```").FindStringSubmatch(recipe)[1]
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Config(config)
		e.Write("~/.bashrc", ". ~/.bash_aliases\n. ~/.secrets 2>/dev/null\n")
		e.Write("~/.secrets", "TOKEN=canary\n")
		e.Write("~/dotfiles/aliases", "alias hi='echo hello'\n")
		e.Outside("ln -s dotfiles/aliases ~/.bash_aliases").OK()
		e.Write("~/.vimrc", "runtime mine.vim\n")
		e.Write("~/.vim/mine.vim", "set shiftwidth=3\n")
		compare(e, nil, `bash -ic hi; vim --not-a-term -c 'call writefile([&shiftwidth], "width")' -c q </dev/null >/dev/null; cat width`, "hello\n3\n")
		h.Equal(t, e.Inside(`bash -ic 'echo "[$TOKEN]"'`).Stdout, "[]\n")
	})
}

func TestPatternsHide(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Config(`hide = ["**/.{env,npmrc}"]`)
		e.Write(".env", "secret\n")
		e.Write("apps/web/.npmrc", "secret\n")
		h.Equal(t, e.Inside("cat .env apps/web/.npmrc").OK().Stdout, "")
		e.Write("apps/new/deep/.env", "secret\n")
		h.Equal(t, e.Inside("cat apps/new/deep/.env").OK().Stdout, "")
	})
}

func TestUnreadableConfigStopsTheCommand(t *testing.T) {
	h.NeedRoot(t)
	e := h.NewAs(t, h.Ordinary)
	e.Config(`hide = [".env"]`)
	e.Inside("true").OK()
	for _, path := range []string{"~/.config/opencode-pty/config.toml", "~/.config/opencode-pty"} {
		e.Outside("chmod 0 " + path).OK()
		h.Contains(t, e.Inside("true").Exits(125).Stderr, "config.toml", "permission denied")
		e.Outside("chmod 700 " + path).OK()
	}
}
