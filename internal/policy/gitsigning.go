package policy

import (
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// signingKeys are switched off, since the keys to sign with stay outside.
var signingKeys = []string{"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"}

// signingCommand matches a command line that names one of git's commands which sign.
var signingCommand = regexp.MustCompile(`\bgit\s(?:[^;|&\n]*\s)?(?:commit|tag|merge|pull|rebase|cherry-pick|revert|am)(?:$|[^\w./-])`)

const unsignedWarning = "git inside does not sign commits or tags, since your keys stay outside. " +
	"To sign commits afterwards, run outside: git rebase --force-rebase --gpg-sign BASE"

func (b *builder) switchOffSigning(v gitView) {
	for _, key := range signingKeys {
		if v.mayBeTrue(key) {
			b.env.unsigned = b.env.unsigned || v.Bool(key)
			b.env.gitOverrides = append(b.env.gitOverrides, gitconfig.Entry{Key: key, Value: "false"})
			b.note("git", key+" = false", "signing keys stay outside")
		}
	}
}

// WarningsFor returns the warnings for whoever starts argv. The one about signing has no
// remedy that would silence it, so only a command that may sign gets it.
func (p *Policy) WarningsFor(argv []string) []string {
	if p.env.unsigned && maySign(argv) {
		return append(slices.Clip(p.Warnings), unsignedWarning)
	}
	return p.Warnings
}

// maySign holds for a shell too, which may be asked for anything.
func maySign(argv []string) bool {
	return IsShell(argv) || signingCommand.MatchString(strings.Join(argv, " "))
}
