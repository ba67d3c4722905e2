package gitconfig

import (
	"slices"
	"strings"
)

// programKeys name a program, a command for the shell, or a file that can name either.
var programKeys = []string{
	"include.path", "includeif.", "init.templatedir", "core.hookspath", "hook.", "alias.",
	"core.fsmonitor", "core.sshcommand", "core.gitproxy", "core.askpass", "core.alternaterefscommand",
	"core.editor", "sequence.editor", "core.pager", "pager.", "interactive.difffilter", "help.browser", "web.browser",
	"credential.helper", "credential.*.helper", "gpg.program", "gpg.*.program", "gpg.*.defaultkeycommand",
	"filter.*.clean", "filter.*.smudge", "filter.*.process", "merge.*.driver", "diff.external", "diff.*.command", "diff.*.textconv",
	"difftool.*.cmd", "difftool.*.path", "mergetool.*.cmd", "mergetool.*.path", "browser.", "man.", "guitool.", "instaweb.",
	"remote.*.uploadpack", "remote.*.receivepack", "remote.*.vcs", "uploadpack.packobjectshook", "gc.recentobjectshook",
	"trailer.*.cmd", "trailer.*.command", "tar.*.command", "imap.tunnel", "sendemail.",
	"lfs.*.path", "lfs.*.clean", "lfs.*.smudge",
}

// In reports whether a table has the entry's key. There, a final dot stands for a whole
// section, and a * for any subsection.
func (e Entry) In(table []string) bool {
	section, subsection, name := e.Split()
	anySubsection := section + ".*." + name
	return slices.ContainsFunc(table, func(key string) bool {
		return key == e.Key || subsection != "" && key == anySubsection || strings.HasSuffix(key, ".") && strings.HasPrefix(e.Key, key)
	})
}

// Runs reports whether the setting can make git run a program of its choice.
func (e Entry) Runs() bool {
	isSwitch := e.In([]string{"core.fsmonitor", "pager."}) && (e.Value == "true" || e.Value == "false")
	return e.In(programKeys) && !isSwitch ||
		e.In([]string{"submodule.*.update"}) && strings.HasPrefix(e.Value, "!") ||
		strings.HasPrefix(e.Value, "ext::") || strings.HasPrefix(e.Key, "url.ext::")
}

// IsInclude reports whether the setting names a file to include.
func (e Entry) IsInclude() bool {
	_, isInclude := includeCondition(e.Key)
	return isInclude
}
