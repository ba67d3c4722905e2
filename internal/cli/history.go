package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
)

// placeCommand makes a command about a project's history. It fills in place before it calls run.
func placeCommand(c *cobra.Command, place *api.Place, run func(args []string) error) *cobra.Command {
	registerProject(c, &place.Project)
	c.RunE = func(_ *cobra.Command, args []string) (err error) {
		if c.Flags().Changed("project") {
			place.Project, err = absolute(place.Project)
		} else if _, gone := unix.Getwd(); gone != nil && filepath.IsAbs(os.Getenv("PWD")) { // a command has deleted it
			place.Dir = physical(os.Getenv("PWD"))
		}
		if err != nil {
			return err
		}
		return run(args)
	}
	return c
}

func askHistory(op string, place api.Place, params, reply any) error {
	return askHeld(op, api.Scope{Project: cmp.Or(place.Project, place.Dir)}, params, reply)
}

// choiceCommand makes a command whose operands are [ID] [-- PATH...].
func choiceCommand(c *cobra.Command, choice *api.Choice, run func() error) *cobra.Command {
	return placeCommand(c, &choice.Place, func(args []string) (err error) {
		ids, paths := args, []string(nil)
		if dash := c.ArgsLenAtDash(); dash >= 0 {
			ids, paths = args[:dash], args[dash:]
			if len(paths) == 0 { // or an unset shell variable would quietly select everything
				return fmt.Errorf("no path follows --; usage: %s", c.UseLine())
			}
		}
		if len(ids) > 1 {
			return fmt.Errorf("usage: %s", c.UseLine())
		}
		for _, id := range ids {
			if choice.ID, err = strconv.ParseInt(id, 10, 64); err != nil || choice.ID < 1 {
				return fmt.Errorf("%q is not the ID of an entry; `opty history` lists them, and paths go after --", id)
			}
		}
		for _, path := range paths {
			if path == "" {
				return fmt.Errorf("a path is empty; usage: %s", c.UseLine())
			}
			if path, err = heldPath(path, cmp.Or(choice.Project, choice.Dir)); err != nil {
				return err
			}
			choice.Paths = append(choice.Paths, path)
		}
		return run()
	})
}

func historyCommand() *cobra.Command {
	var request api.History
	var asJSON bool
	c := placeCommand(&cobra.Command{
		Use:   "history",
		Short: "List what commands have changed in this project",
		Long: `List what commands have changed in this project, the newest first, and say what
the history leaves out. The counts are of added, modified and deleted files.`,
		Args: operands(0, 0),
	}, &request.Place, func([]string) error {
		entries, notices := []api.Entry{}, []string(nil)
		for page := (api.Entries{More: true}); page.More; {
			page = api.Entries{}
			if err := askHistory(api.OpHistory, request.Place, request, &page); err != nil {
				return err
			}
			if entries, notices = append(entries, page.Entries...), append(notices, page.Notices...); page.More {
				request.Before = entries[len(entries)-1].ID
			}
		}
		defer say(notices...)
		if asJSON {
			return printJSON(entries)
		}
		return printEntries(entries)
	})
	c.Flags().BoolVar(&asJSON, "json", false, "print an array of objects")
	return c
}

func printEntries(entries []api.Entry) error {
	if len(entries) == 0 {
		say("this project's history has no entries")
		return nil
	}
	rows := [][]string{{"ID", "AGE", "CHANGES", "FILES", "COMMAND"}}
	for _, e := range entries {
		var counts []string
		for i, n := range []int{e.Added, e.Modified, e.Deleted} {
			if n > 0 {
				counts = append(counts, "+~-"[i:i+1]+strconv.Itoa(n))
			}
		}
		command := printable.Clip(cmp.Or(strings.Join(e.Commands, "  &  "), "(outside a session)"), 70)
		if e.Quiet {
			command += "  (quiet)"
		}
		if e.Undone {
			command += "  (undone)"
		}
		rows = append(rows, []string{strconv.FormatInt(e.ID, 10), age(e.Time), strings.Join(counts, " "), printable.Clip(strings.Join(e.Paths, " "), 36), command})
	}
	return printTable(rows)
}

func diffCommand() *cobra.Command {
	var request api.Diff
	return choiceCommand(&cobra.Command{
		Use:   "diff [flags] [ID] [-- PATH...]",
		Short: "Show what an entry of the history changed",
		Long: `Show what an entry of the history changed, as a unified diff. Without an ID, it is
the entry that opty undo would take. Lines that begin with # are opty's own, and
control characters are escaped. It exits 1 if there is no such entry.`,
		Example: "  opty diff\n  opty diff 12 -- src",
	}, &request.Choice, func() error {
		for {
			var page api.DiffPage
			if err := askHistory(api.OpDiff, request.Place, request, &page); err != nil {
				return err
			}
			if say(page.Notices...); page.Refused != "" {
				say(page.Refused)
				return status(1)
			}
			if _, err := fmt.Print(page.Text); err != nil || page.Next == nil {
				return err
			}
			request.ID, request.From = page.ID, page.Next
		}
	})
}

func undoCommand() *cobra.Command {
	var request api.Undo
	c := choiceCommand(&cobra.Command{
		Use:   "undo [flags] [ID] [-- PATH...]",
		Short: "Put back what a command changed",
		Long: `Put back what an entry of the history changed. Without an ID, it takes the
newest entry that a session made and that has not been undone, so a second undo
goes further back. An undo is an entry too, and undoing it by its ID redoes the
change.

If a file has changed since the entry, nothing is undone, and opty exits 1.`,
		Example: "  opty undo\n  opty undo 12 -- src/main.go",
	}, &request.Choice, func() error { return undo(request) })
	c.Flags().BoolVar(&request.Force, "force", false, "also overwrite what has changed since")
	return c
}

func undo(request api.Undo) error {
	var outcome api.Undone
	if err := askHistory(api.OpUndo, request.Place, request, &outcome); err != nil {
		return err
	}
	defer say(outcome.Notices...)
	if say(outcome.Refused...); len(outcome.Refused) > 0 {
		return status(1)
	}
	e := outcome.Entry
	switch {
	case len(outcome.Confirm) > 0:
		say(e.Label() + " was not closed by a command's end, so it may hold your own edits. To undo it, opty would:")
		for _, line := range outcome.Confirm {
			say("- " + line)
		}
		if request.ID = e.ID; confirm("Undo it?") {
			return undo(request)
		}
		if say("nothing was undone"); !term.IsTerminal(0) || !term.IsTerminal(2) {
			say(fmt.Sprintf("without a terminal, give the ID: opty undo %d", e.ID))
		}
		return status(1)
	case outcome.Files == 0:
		say("the files of " + e.Label() + " are already as they were before it")
	case outcome.ID == 0:
		say("undid " + e.Label())
	default:
		say(fmt.Sprintf("undid %s: %s. To redo it, run `opty undo %d`", e.Label(), printable.Count(outcome.Files, "file"), outcome.ID))
	}
	return nil
}
