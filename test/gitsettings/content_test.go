package gitsettings

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const addNote = "echo '*.txt filter=x' > .gitattributes && echo secret > note.txt && git add note.txt && git show :note.txt"

func TestFiltersApply(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		const andCheckOut = addNote + " && rm note.txt && git checkout -q note.txt && cat note.txt"
		global(e, "[filter \"x\"]\nclean = tr a-z A-Z\nsmudge = tr A-Z a-z\nrequired = true\n")
		h.Equal(t, same(e, andCheckOut), "SECRET\nsecret")
		global(e, "[filter \"x\"]\nclean = tr a-z A-Z\n")
		h.Equal(t, same(e, andCheckOut), "SECRET\nSECRET")
		// A filter that does nothing outside either is no reason to refuse.
		global(e, "[filter \"x\"]\nclean = no-such-program\n")
		h.Equal(t, same(e, "("+addNote+") 2>/dev/null"), "secret")
	})
}

func TestAFilterThatCannotRunInsideIsRefused(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		program := e.Write("~/tools/upper", "#!/bin/sh\nexec tr a-z A-Z\n")
		refused := func() {
			t.Helper()
			h.Equal(t, e.Outside(addNote).OK().Stdout, "SECRET\n")
			reset(e)
			h.Contains(t, e.Inside(addNote).Fails().Stderr, "clean filter 'x' failed")
			h.Equal(t, e.Outside("git ls-files").OK().Stdout, "file\n")
			h.Equal(t, same(e, addNote, "--ro", program), "SECRET")
		}
		global(e, "[filter \"x\"]\nclean = ~/tools/upper\nsmudge = cat\nrequired = true\n")
		refused()
		global(e, "[filter \"x\"]\nclean = ~/tools/upper\n")
		refused()

		e.Write("~/topic.inc", "[filter \"x\"]\nclean = ~/tools/upper\n")
		global(e, "[includeIf \"onbranch:topic\"]\npath = topic.inc\n")
		h.Contains(t, e.Inside("git switch -qc topic && "+addNote).Fails().Stderr, "clean filter 'x' failed")
		reset(e)

		global(e, "")
		e.Outside("git config filter.x.clean " + program + " && git config filter.x.required false").OK()
		refused()
	})
}

func TestAttributesAndIgnoresApply(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		const add = `printf 'a\r\n' | tee a.txt a.log > a.tmp && git add . && git ls-files --eol 'a.*' | awk '{print $1, $NF}'`
		e.Write("~/.config/git/attributes", "*.txt text\n")
		e.Write("~/.config/git/ignore", "*.log\n")
		h.Equal(t, same(e, add), "i/crlf a.tmp\ni/lf a.txt")

		e.Write("~/dotfiles/attributes", "*.log text\n")
		global(e, "[core]\nattributesFile = ~/dotfiles/attributes\nexcludesFile = "+e.Write(e.Dir+"/shared/ignore", "*.tmp\n")+"\n")
		h.Equal(t, same(e, add), "i/lf a.log\ni/crlf a.txt")

		e.Write("~/empty", "")
		e.Outside("ln -s dotfiles/attributes ~/.gitattributes").OK()
		global(e, "[core]\nattributesFile = ~/.gitattributes\nexcludesFile = ~/empty\n")
		h.Equal(t, same(e, add), "i/lf a.log\ni/crlf a.tmp\ni/crlf a.txt")

		global(e, "[core]\nautocrlf = input\nexcludesFile = ~/code/ignore\n")
		e.Write("~/code/ignore", "*.txt\n")
		h.Equal(t, same(e, add), "i/lf a.log\ni/lf a.tmp")
	})
}

func TestARepositoryCannotNameAFileToCopy(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		private := e.Write("~/private/notes", "[user]\nname = canary\n")
		for _, key := range []string{"core.excludesFile", "commit.template", "include.path"} {
			e.Outside("git config " + key + " " + private).OK()
			result := e.Inside("cat " + private + "; git config --list").OK()
			h.Lacks(t, result.Stdout, "canary")
			h.Contains(t, result.Stderr, `add --ro "`+private+`"`)
			e.Outside("git config --unset " + key).OK()
		}
	})
}

func TestMergeDriversApply(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.config/git/attributes", "file merge=both\n")
		global(e, "[merge \"both\"]\ndriver = cat %B >> %A\n")
		h.Contains(t, same(e, `git checkout -qB other && echo theirs > file && git commit -qam theirs &&
			git checkout -q main && echo ours > file && git commit -qam ours &&
			git merge -q --no-edit other && git rev-parse HEAD && cat file`), "ours\ntheirs")
	})
}

func TestTheUserIsToldThatCommitsAreUnsigned(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		const commit, show = "git commit -q --allow-empty -m two", "git cat-file commit HEAD"
		h.Equal(t, e.Inside(commit).OK().Stderr, "")

		// ssh-keygen and gpg refuse a user without an account, so this stands in for them.
		signer := e.Write("~/sign", "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature\n")
		global(e, "[commit]\ngpgSign = true\n[gpg]\nprogram = "+signer+"\n")
		h.Contains(t, e.Outside(commit+" && "+show).OK().Stdout, "gpgsig")
		h.Contains(t, e.Inside(commit).OK().Stderr, "does not sign", "git rebase --force-rebase --gpg-sign BASE")
		h.Lacks(t, e.Outside(show).OK().Stdout, "gpgsig")
		h.Equal(t, e.Inside("git status").OK().Stderr, "")
		e.Inside(commit + " -S").Fails()

		h.Contains(t, e.Outside("git rebase --force-rebase --gpg-sign start && "+show).OK().Stdout, "gpgsig")
	})
}
