package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"opencode-pty-supervisor/internal/api"
)

// heldCommand makes a command whose operands select held changes.
func heldCommand(c *cobra.Command, run func(api.Held) error) *cobra.Command {
	var selected api.Held
	return scopeCommand(c, &selected.Scope, func(paths []string) error {
		for _, path := range paths {
			absolute, err := heldPath(path, selected.Project)
			if err != nil {
				return err
			}
			selected.Paths = append(selected.Paths, absolute)
		}
		return run(selected)
	})
}

// heldPath takes a relative path as review prints it, with no symlink to follow. From outside
// the project that --project names, it starts at that project.
func heldPath(path, project string) (string, error) {
	workdir, err := unix.Getwd()
	if project != "" {
		if project = physical(project); err != nil || !strings.HasPrefix(workdir+"/", project+"/") {
			workdir, err = project, nil
		}
	}
	if !filepath.IsAbs(path) {
		return filepath.Join(workdir, path), err
	}
	return filepath.Join(physical(filepath.Dir(filepath.Clean(path))), filepath.Base(path)), nil
}

func physical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(physical(filepath.Dir(path)), filepath.Base(path))
}

// askHeld needs no working directory if the project is named.
func askHeld(op string, scope api.Scope, params, reply any) error {
	if scope.Project != "" {
		return askIn("/", op, params, reply)
	}
	return askIn(".", op, params, reply)
}

func reviewCommand() *cobra.Command {
	var asJSON bool
	c := heldCommand(&cobra.Command{
		Use:   "review [PATH...]",
		Short: "Show the changes to protected paths that are held",
		Long: `Show what sessions have changed in their own versions of protected paths, such as
git's config and hooks, and agents' settings. The host's versions stay as they
are until you run opty accept. Lines that begin with # are opty's own.`,
		Example: "  opty review\n  opty review .git/hooks",
	}, func(selected api.Held) error {
		if asJSON {
			_, err := review(selected, func(changes []api.HeldChange) error { return printJSON(changes) })
			return err
		}
		changes, err := review(selected, printDiffs)
		if len(changes) > 0 && term.IsTerminal(1) {
			say("`opty accept` applies these changes to the host, and `opty reject` drops them")
		}
		return err
	})
	c.Flags().BoolVar(&asJSON, "json", false, "print an array of objects")
	return c
}

// review tells the supervisor what the user has seen only once that is printed.
func review(selected api.Held, show func([]api.HeldChange) error) ([]api.HeldChange, error) {
	var reviewed api.Reviewed
	if err := askHeld(api.OpReview, selected.Scope, selected, &reviewed); err != nil {
		return nil, err
	}
	if err := show(reviewed.Changes); err != nil {
		return nil, err
	}
	if say(reviewed.Notices...); len(reviewed.Changes)+len(reviewed.Notices) == 0 {
		return nil, nil
	}
	seen := api.Seen{Scope: selected.Scope, IDs: idsOf(reviewed.Changes), Notices: reviewed.Notices}
	return reviewed.Changes, askHeld(api.OpSeen, selected.Scope, seen, &api.None{})
}

func idsOf(changes []api.HeldChange) (ids []string) {
	for _, c := range changes {
		if c.ID != "" {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func printDiffs(changes []api.HeldChange) error {
	if len(changes) == 0 {
		say(nothingHeld)
	}
	for _, change := range changes {
		if _, err := fmt.Print(change.Diff); err != nil {
			return err
		}
	}
	return nil
}

func acceptCommand() *cobra.Command {
	return heldCommand(&cobra.Command{
		Use:   "accept [PATH...]",
		Short: "Apply held changes to the host",
		Long: `Apply held changes to the host; with no PATH, all. On a terminal it shows them
and asks. Without one, it applies only what an earlier opty review has shown.
It exits 1 if it cannot apply a change, for example because the host's version
has changed since.`,
	}, func(selected api.Held) error {
		accept := api.Accept{Held: selected, Environ: os.Environ()}
		if term.IsTerminal(0) && term.IsTerminal(1) && term.IsTerminal(2) {
			changes, err := review(selected, printDiffs)
			if err != nil || len(changes) == 0 {
				return err
			}
			if slices.ContainsFunc(changes, func(c api.HeldChange) bool { return c.Refusal == "" }) && !confirm("Apply this to the host?") {
				say("nothing was accepted")
				return status(1)
			}
			accept.IDs = idsOf(changes)
		}
		return decide(api.OpAccept, selected.Scope, accept, "accepted ")
	})
}

func rejectCommand() *cobra.Command {
	return heldCommand(&cobra.Command{
		Use:   "reject [PATH...]",
		Short: "Drop held changes",
		Long:  "Drop held changes; with no PATH, all. Sessions then see the host's versions again.",
	}, func(selected api.Held) error { return decide(api.OpReject, selected.Scope, selected, "rejected ") })
}

func decide(op string, scope api.Scope, params any, verb string) error {
	var decided api.Decided
	if err := askHeld(op, scope, params, &decided); err != nil {
		return err
	}
	for _, path := range decided.Paths {
		say(verb + path)
	}
	say(decided.Notices...)
	if say(decided.Refused...); len(decided.Refused) > 0 {
		return status(1)
	}
	if len(decided.Paths) == 0 {
		say(nothingHeld)
	}
	return nil
}

const nothingHeld = "no changes are held"

// tell shows a session's notices, so that no warning among them is shown again.
func tell(id string, notices []string, prefix string) {
	for _, notice := range notices {
		say(prefix + notice)
	}
	if len(notices) > 0 { // an older supervisor does not know this
		_ = askAbout(id, api.OpDismiss, api.Dismiss{Target: api.Target{ID: id}, Notices: notices}, &api.None{})
	}
}
