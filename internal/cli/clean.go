package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
)

const maxListedFiles = 10

func cleanCommand() *cobra.Command {
	var clean api.Clean
	c := scopeCommand(&cobra.Command{
		Use:   "clean",
		Short: "Remove this project's private homes and caches",
		Long: `Remove this project's private homes and caches, of every profile unless you name
one. The project itself is not touched. Held changes and the history are kept,
as is a home that is in use. On a terminal, opty asks before it deletes the
visible files that sessions have made. With --history, only the history is removed.`,
		Args:    operands(0, 0),
		PreRunE: refuseEmpty,
	}, &clean.Scope, func([]string) error {
		if clean.History {
			return cleanHistory(clean)
		}
		return cleanHomes(clean)
	})
	c.Flag("profile").Usage = "remove only the home of the profile `NAME`"
	c.Flags().BoolVar(&clean.History, "history", false, "remove the history instead, after which nothing can be undone")
	c.Flags().BoolVar(&clean.All, "all", false, "remove those of every project")
	return c
}

func cleanHistory(clean api.Clean) error {
	if clean.Profile != "" {
		return errors.New("a project has one history for all its profiles, so --history takes no --profile")
	}
	cleaned, err := cleanOnce(clean)
	if err == nil && len(cleaned.Removed) == 0 {
		say("there was no history to remove")
	}
	return err
}

func cleanHomes(clean api.Clean) error {
	clean.KeepFiles = term.IsTerminal(0) && term.IsTerminal(2)
	cleaned, err := cleanOnce(clean)
	if err != nil {
		return err
	}
	for _, project := range slices.Sorted(maps.Keys(cleaned.WithFiles)) {
		listFiles(project, cleaned.WithFiles[project])
		if project == "" || !confirm("Delete them?") {
			say("kept the private home of " + projectName(project))
			continue
		}
		more, err := cleanOnce(api.Clean{Scope: api.Scope{Project: project, Profile: clean.Profile}})
		if err != nil {
			return err
		}
		cleaned.InUse = append(cleaned.InUse, more.InUse...)
	}
	for _, project := range slices.Compact(slices.Sorted(slices.Values(cleaned.Holding))) {
		say("kept the held changes of " + projectName(project) + "; `opty review` shows them, and `opty reject` drops them")
	}
	if slices.Sort(cleaned.InUse); len(cleaned.InUse) > 0 {
		return errors.New("kept what is in use, for " + printable.Text(strings.Join(slices.Compact(cleaned.InUse), ", ")) + "; end those sessions first (`opty ls`)")
	}
	if len(cleaned.Removed)+len(cleaned.WithFiles)+len(cleaned.Holding) == 0 {
		say("there was nothing to remove")
	}
	return nil
}

func cleanOnce(clean api.Clean) (cleaned api.Cleaned, err error) {
	dir := "."
	if clean.All || clean.Project != "" {
		dir = "/" // the working directory may have gone with the project
	}
	clean.OnlyProfile = clean.Profile != ""
	err = askIn(dir, api.OpClean, clean, &cleaned)
	what := "the private home"
	if clean.History {
		what = "the history"
	} else if clean.OnlyProfile {
		what += " for the profile " + printable.Text(clean.Profile)
	}
	for _, project := range cleaned.Removed {
		say("removed " + what + " of " + projectName(project))
	}
	return cleaned, err
}

func listFiles(project string, paths []string) {
	say("sessions of " + projectName(project) + " have made files that exist only in its private home:")
	for _, path := range paths[:min(len(paths), maxListedFiles)] {
		say("  " + printable.Text(tilde(path)))
	}
	if len(paths) > maxListedFiles {
		say(fmt.Sprintf("and %d more", len(paths)-maxListedFiles))
	}
}

func projectName(project string) string {
	return printable.Text(cmp.Or(tilde(project), "an unknown project"))
}
