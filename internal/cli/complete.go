package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/printable"
)

// This file says what the shells offer for operands and for the values of flags.

const (
	noFiles   = cobra.ShellCompDirectiveNoFileComp
	withFiles = cobra.ShellCompDirectiveDefault
	// completionPatience is how long Tab waits for a supervisor that has stopped answering.
	completionPatience = time.Second
	maxOfferedEntries  = 30
)

// prepareCompletion does its work only when a shell asks, so that no other command pays for it.
func prepareCompletion(c *cobra.Command, words []string) {
	if c.Name() != cobra.ShellCompRequestCmd {
		return
	}
	// Cobra parses a "--" of its own while it completes, so ArgsLenAtDash cannot tell this.
	completeChoice := completeEntry
	if slices.Contains(words[:len(words)-1], "--") {
		completeChoice = completeFile
	}
	forOperands := map[string]cobra.CompletionFunc{
		"run": completeProgram, "start": completeProgram,
		"attach": completeSession, "send": completeSession, "read": completeSession,
		"screen": completeSession, "wait": completeSession, "kill": completeSession,
		"diff": completeChoice, "undo": completeChoice,
		"review": completeHeld, "accept": completeHeld, "reject": completeHeld,
		"allow": completeRule, "publish": completePort,
		"why": completeFile, "cp": completeFile,
	}
	forFlags := map[string]cobra.CompletionFunc{
		"ro": completeFile, "rw": completeFile, "project": completeDir, "workdir": completeDir,
		"env": completeVariable, "allow": completeDenied,
		"profile": cobra.FixedCompletions([]string{"browser\tallows the namespaces of a browser's own sandbox"}, noFiles),
		"remotes": cobra.FixedCompletions([]string{
			"fetch\tfetch, pull and clone",
			"push\talso push to branches other than the default one",
			"all\tpush and delete any ref",
			"none\tuse none of your credentials",
		}, noFiles|cobra.ShellCompDirectiveKeepOrder),
	}
	// Whatever has no entry above takes no file name, and is offered nothing.
	c.Root().CompletionOptions.SetDefaultShellCompDirective(noFiles)
	for _, command := range c.Root().Commands() {
		if complete, ok := forOperands[command.Name()]; ok {
			command.ValidArgsFunction = complete
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if complete, ok := forFlags[flag.Name]; ok {
				_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // fails only for a second function
			}
		})
	}
}

func completeFile(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, withFiles
}

func completeDir(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

func completeProgram(_ *cobra.Command, args []string, typed string) (offered []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 || strings.Contains(typed, "/") {
		return nil, withFiles
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !entry.IsDir() && strings.HasPrefix(entry.Name(), typed) {
				offered = offer(offered, entry.Name(), "")
			}
		}
	}
	slices.Sort(offered)
	return slices.Compact(offered), noFiles
}

func completeVariable(*cobra.Command, []string, string) (offered []string, _ cobra.ShellCompDirective) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		offered = offer(offered, name, "")
	}
	return offered, noFiles
}

func completeSession(_ *cobra.Command, args []string, _ string) (offered []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		for _, s := range peek[[]api.Session](api.OpList, api.None{}) {
			offered = offer(offered, s.ID, printable.Command(s.Command))
		}
	}
	return offered, noFiles
}

func completeEntry(c *cobra.Command, args []string, typed string) (offered []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, noFiles
	}
	for _, e := range peek[api.Entries](api.OpHistory, api.Place{Project: typedScope(c).Project}).Entries {
		if id := strconv.FormatInt(e.ID, 10); strings.HasPrefix(id, typed) && len(offered) < maxOfferedEntries {
			offered = offer(offered, id, age(e.Time)+" ago: "+cmp.Or(strings.Join(e.Commands, " & "), "outside a session"))
		}
	}
	return offered, noFiles | cobra.ShellCompDirectiveKeepOrder
}

// completeHeld sends no "seen", so Tab does not count as a review.
func completeHeld(c *cobra.Command, args []string, _ string) (offered []string, _ cobra.ShellCompDirective) {
	scope := typedScope(c)
	changes := peek[*api.Reviewed](api.OpReview, scope)
	entries := peek[api.Policy](api.OpPolicy, scope).Entries
	project := slices.IndexFunc(entries, func(e api.PolicyEntry) bool { return e.Topic == "project" })
	start, err := heldPath(".", scope.Project)
	if changes == nil || project < 0 || err != nil {
		return nil, withFiles
	}
	for _, change := range changes.Changes {
		path := withHome(change.Path)
		if !filepath.IsAbs(path) {
			path, _ = filepath.Rel(start, filepath.Join(entries[project].Value, path))
		}
		if !slices.Contains(args, path) {
			offered = offer(offered, path, change.Status)
		}
	}
	return offered, noFiles
}

func completeRule(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if c.Flags().Changed("revoke") {
		return offerGrants(peek[api.Grants](api.OpGrants, typedScope(c)).Allow)
	}
	return completeDenied(c, args, typed)
}

func completeDenied(c *cobra.Command, _ []string, _ string) (offered []string, _ cobra.ShellCompDirective) {
	for _, d := range peek[[]api.Denial](api.OpDenials, typedScope(c)) {
		if d.Port != 0 {
			d.Host += ":" + strconv.Itoa(int(d.Port))
		}
		offered = offer(offered, d.Host, "blocked "+age(d.Last)+" ago")
	}
	return offered, noFiles
}

func completePort(c *cobra.Command, _ []string, _ string) (offered []string, _ cobra.ShellCompDirective) {
	scope := typedScope(c)
	if c.Flags().Changed("revoke") {
		return offerGrants(peek[api.Grants](api.OpGrants, scope).Publish)
	}
	for _, s := range peek[[]api.Session](api.OpList, api.None{}) {
		for _, port := range s.Ports {
			if s.Profile == scope.Profile && isInside(cmp.Or(scope.Project, "."), s.Project) && !slices.Contains(s.Published, port) {
				offered = offer(offered, strconv.Itoa(int(port)), printable.Command(s.Command))
			}
		}
	}
	return offered, noFiles
}

func offerGrants(grants []api.Grant) (offered []string, _ cobra.ShellCompDirective) {
	for _, g := range grants {
		offered = offer(offered, g.Value, "")
	}
	return offered, noFiles
}

// offer adds a word unless it needs quoting. Sessions choose some of these words, and a
// shell puts them on the command line.
func offer(offered []string, word, description string) []string {
	if strings.HasPrefix(word, "-") || word == "" || strings.ContainsFunc(word, needsQuoting) {
		return offered
	}
	if description != "" {
		word += "\t" + printable.Clip(printable.Text(description), 60)
	}
	return append(offered, word)
}

func needsQuoting(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("./_-+:@", r)
}

// typedScope returns the --project and --profile that are on the command line so far.
func typedScope(c *cobra.Command) (scope api.Scope) {
	scope.Project, _ = c.Flags().GetString("project")
	scope.Profile, _ = c.Flags().GetString("profile")
	_ = resolveScope(&scope)
	return scope
}

// peek asks a supervisor that is running, and never starts one. After any failure, the reply is zero.
func peek[R any](op string, params any) (reply R) {
	if dir, err := client.OpenDir("."); err == nil {
		defer dir.Close()
		_ = client.Request{Op: op, Params: params, Dir: dir, Limit: completionPatience}.Call(&reply)
	}
	return reply
}
