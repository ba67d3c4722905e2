package policy

import (
	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// gitVariables are passed to every session whose caller sends them.
var gitVariables = []string{
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE", "EMAIL",
	"GIT_ATTR_NOSYSTEM", "GIT_ATTR_SOURCE", "GIT_DEFAULT_HASH", "GIT_DEFAULT_REF_FORMAT", "GIT_NOTES_REF", "GIT_NO_REPLACE_OBJECTS",
	"GIT_ALLOW_PROTOCOL", "GIT_LFS_SKIP_SMUDGE",
}

// sharedGitKeys are the user's settings that sessions get, as a table for Entry.In. Settings
// for credentials, transports, signing, editors, pagers and daemons are absent on purpose.
var sharedGitKeys = []string{
	// Who commits, and how the message is written.
	"user.name", "user.email", "user.useconfigonly", "author.", "committer.", "i18n.", "trailer.", "mailmap.", "notes.", "core.notesref",
	"commit.cleanup", "commit.status", "commit.template", "commit.verbose", "core.commentchar", "core.commentstring", "revert.",
	// What is added and checked out.
	"filter.", "attr.", "add.", "checkout.", "clean.", "sparse.", "core.attributesfile", "core.excludesfile",
	"core.autocrlf", "core.eol", "core.safecrlf", "core.checkroundtripencoding", "core.filemode", "core.symlinks", "core.ignorecase",
	"core.precomposeunicode", "core.protecthfs", "core.protectntfs", "core.ignorestat", "core.trustctime", "core.checkstat",
	"core.bigfilethreshold", "core.usereplacerefs", "core.sparsecheckoutcone",
	"lfs.fetchinclude", "lfs.fetchexclude", "lfs.skipdownloaderrors", "lfs.allowincompletepush",
	// Hooks.
	"core.hookspath", "hook.", "init.",
	// Merges and patches.
	"merge.", "diff.", "rebase.", "rerere.", "pull.", "stash.", "replay.", "am.", "apply.", "mailinfo.", "format.", "core.whitespace",
	// Which refs move, and where.
	"url.*.insteadof", "url.*.pushinsteadof", "branch.", "push.", "fetch.", "clone.", "submodule.", "worktree.",
	"remote.pushdefault", "remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.push", "remote.*.mirror", "remotes.",
	"remote.*.prune", "remote.*.prunetags", "remote.*.tagopt", "remote.*.followremotehead", "remote.*.skipfetchall", "remote.*.skipdefaultupdate",
	// How a large push is sent. Some servers take no chunks.
	"http.postbuffer",
	// What git refuses.
	"protocol.", "safe.", "transfer.fsckobjects", "fsck.", "receive.fsckobjects", "receive.fsck.",
	"receive.denycurrentbranch", "receive.denydeletecurrent", "receive.denydeletes", "receive.denynonfastforwards",
	// How the repository is kept, and what is thrown away.
	"gc.", "maintenance.auto", "maintenance.strategy", "maintenance.*.enabled", "maintenance.*.auto", "feature.", "index.",
	"core.logallrefupdates", "core.sharedrepository",
	// What git prints.
	"alias.", "status.", "color.", "pretty.", "grep.", "blame.", "versionsort.", "tag.sort", "core.quotepath", "core.abbrev",
	"log.date", "log.follow", "log.mailmap", "log.diffmerges", "log.showroot",
}

// unsharedGitKeys are exceptions. They decide nothing that is committed, and their
// programs and keys are seldom inside.
var unsharedGitKeys = []string{"diff.external", "diff.tool", "diff.guitool", "merge.tool", "merge.guitool", "push.gpgsign"}

// gitCommandKeys hold a command for the shell.
var gitCommandKeys = []string{
	"filter.*.clean", "filter.*.smudge", "filter.*.process", "merge.*.driver", "diff.*.command", "diff.*.textconv",
	"hook.*.command", "trailer.*.cmd", "trailer.*.command", "gc.recentobjectshook",
}

// gitURLKeys may hold a URL.
var gitURLKeys = []string{"remote.*.url", "remote.*.pushurl", "remote.pushdefault", "branch.*.remote", "branch.*.pushremote", "submodule.*.url"}

// foregroundMaintenance keeps git's maintenance within the command that starts it.
// Detached, it would be killed when the session ends, and leave its lock behind.
var foregroundMaintenance = []gitconfig.Entry{{Key: "maintenance.autodetach", Value: "false"}, {Key: "gc.autodetach", Value: "false"}}

func isSharedGitKey(e gitconfig.Entry) bool {
	return e.In(sharedGitKeys) && !e.In(unsharedGitKeys)
}
