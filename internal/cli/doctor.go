package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/printable"
)

// The verdicts.
const (
	verdictBounded   = "bounded"
	verdictContained = "contained"
	verdictBroken    = "broken"
)

// A diagnosis is what `opty doctor --json` prints.
type diagnosis struct {
	Verdict string    `json:"verdict"`
	Version string    `json:"version"`
	Kernel  string    `json:"kernel"`
	Socket  string    `json:"socket"`
	Checks  []finding `json:"checks"`
}

// A finding is the result of one check.
type finding struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Required says that sessions are not to be relied on without it.
	Required bool   `json:"required"`
	Detail   string `json:"detail"`
	Fix      string `json:"fix,omitempty"`
}

func doctorCommand() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "doctor [--json]",
		Short: "Show which protections are in force here, and how to get the rest",
		Long: `Start a real session, show which protections were in force in it, and give the
fix for each that was not. The exit status is 0 if sessions run and are
contained, even without limits, and 1 if not.`,
		Args: operands(0, 0),
		RunE: func(*cobra.Command, []string) (err error) {
			d := diagnose()
			if asJSON {
				err = printJSON(d)
			} else {
				err = printLines(d.lines())
			}
			if err == nil && d.Verdict == verdictBroken {
				return status(1)
			}
			return err
		},
	}
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

// printDoctorVerdict is the short form of `opty doctor`. It fails if sessions do not work.
func printDoctorVerdict() error {
	d := diagnose()
	for _, f := range d.Checks {
		if f.Required && !f.OK {
			return fmt.Errorf("sessions do not work here: %s", printable.Text(strings.TrimSuffix(f.Detail+". "+f.Fix, ". ")))
		}
	}
	if d.Verdict == verdictBounded {
		say(d.summary())
	} else {
		say(d.summary() + "; `opty doctor` gives the cause and the fix")
	}
	return nil
}

func (d *diagnosis) missingLimits() (names []string) {
	for _, f := range d.Checks {
		if !f.OK && slices.Contains([]string{"memory", "pids", "cpu"}, f.Name) {
			names = append(names, f.Name)
		}
	}
	return names
}

func (d *diagnosis) judge() string {
	switch {
	case slices.ContainsFunc(d.Checks, func(f finding) bool { return f.Required && !f.OK }):
		return verdictBroken
	case len(d.missingLimits()) > 0:
		return verdictContained
	default:
		return verdictBounded
	}
}

func (d *diagnosis) summary() string {
	switch d.Verdict {
	case verdictBounded:
		return "sessions are contained, and their limits are enforced"
	case verdictContained:
		return "sessions are contained, but these limits are not enforced: " + strings.Join(d.missingLimits(), ", ")
	default:
		return "sessions do not work here"
	}
}

func (d *diagnosis) lines() []string {
	lines := []string{fmt.Sprintf("opty %s on Linux %s", d.Version, d.Kernel), ""}
	for i, f := range d.Checks {
		mark := "ok"
		if !f.OK {
			mark = "NO"
		}
		lines = append(lines, fmt.Sprintf("%s  %-11s %s", mark, f.Name, printable.Text(f.Detail)))
		// Neighbours with one fix show it once.
		if f.Fix != "" && (i+1 == len(d.Checks) || d.Checks[i+1].Fix != f.Fix) {
			lines = append(lines, fmt.Sprintf("    %-11s %s", "fix:", printable.Text(f.Fix)))
		}
	}
	return append(lines, "", "Verdict: "+d.summary()+".")
}
