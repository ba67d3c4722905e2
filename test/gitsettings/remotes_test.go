package gitsettings

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestURLsAreRewritten(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		from, to := e.Path("~/mirror"), e.Path("~/upstream")
		e.Outside("git clone -q --bare . ~/mirror/app && git init -q --bare ~/upstream/app && git remote add origin forge:app").OK()
		global(e, "[url \""+from+"/\"]\ninsteadOf = forge:\n[url \""+to+"/\"]\npushInsteadOf = forge:\n")
		h.Contains(t, same(e, "git remote -v && git ls-remote origin main", "--ro", from), from+"/app (fetch)", to+"/app (push)", "refs/heads/main")
		e.Inside("git push -q origin main:new", "--ro", from, "--rw", to).OK()
		e.Outside("git -C ~/upstream/app rev-parse --verify new").OK()
	})
}

func TestCredentialsStayOutside(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		global(e, `[url "https://user:canary@git.example.com/"]
			insteadOf = forge:
			[url "https://canary@token.example.com/"]
			insteadOf = token:
			[remote "backup"]
			url = https://user:canary@backup.example.com/app
			[http "https://git.example.com/"]
			extraHeader = Authorization: Bearer canary
			[http]
			proxy = http://user:canary@proxy.test
			[credential]
			helper = "!echo password=canary"
			[sendemail]
			smtpPass = canary
			[github]
			token = canary
			[alias]
			publish = !API_TOKEN=canary true
			[filter "x"]
			clean = PASSWORD=canary tr a-z A-Z
			`)
		e = with(e, "GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=X-Key: canary",
			"GIT_CONFIG_KEY_1=url.https://user:canary@ci.example.com/.insteadOf", "GIT_CONFIG_VALUE_1=ci:")

		// --get-url only prints, and connects to nothing.
		const urls = "for name in forge:a token:a ci:a backup; do git ls-remote --get-url $name; done"
		h.Contains(t, e.Outside(urls).OK().Stdout, "canary@git.example.com/a")
		h.Equal(t, e.Inside(urls).OK().Stdout,
			"https://git.example.com/a\nhttps://token.example.com/a\nhttps://ci.example.com/a\nhttps://backup.example.com/app\n")
		for _, result := range []h.Result{e.Inside("git config --list; env; grep -rs . ~ --exclude-dir=code; true"), e.Opty("policy")} {
			h.Lacks(t, result.OK().Stdout+result.Stderr, "canary")
		}
		h.Contains(t, e.Inside("git publish").Fails().Stderr, "seems to hold a credential")
		h.Contains(t, e.Inside(addNote).Fails().Stderr, "seems to hold a credential")
	})
}
