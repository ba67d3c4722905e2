package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
)

func registriesCommand() *cobra.Command {
	var yes bool
	c := &cobra.Command{
		Use:   "setup",
		Short: "Find your agents and package registries; set up OpenCode or a service",
		Long: `Say what to run for each coding agent that is installed. List the package
registries that your package managers' settings name, and offer to allow
them for every project. Without a terminal or --yes, only list them.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			nameAgents()
			return setupRegistries(yes)
		},
	}
	c.Flags().BoolVarP(&yes, "yes", "y", false, "allow them without asking")
	return c
}

func setupRegistries(yes bool) error {
	// An empty project has no section in the config, and works from the home too.
	nowhere, err := os.MkdirTemp("", "opty-setup-")
	if err != nil {
		return err
	}
	defer os.Remove(nowhere)
	launch := api.Launch{Environ: os.Environ()}
	launch.Project = nowhere
	var policy api.Policy
	if err := askIn(nowhere, api.OpPolicy, launch, &policy); err != nil {
		return err
	}

	missing := slices.DeleteFunc(slices.Clone(policy.Registries), func(rule string) bool {
		return slices.ContainsFunc(policy.Entries, func(e api.PolicyEntry) bool { return e.Topic == "allow" && e.Value == rule })
	})
	var lines []string
	for _, e := range policy.Entries {
		if e.Topic != "registry" {
			continue
		}
		if slices.Contains(policy.Registries, e.Value) && !slices.Contains(missing, e.Value) {
			e.Reason += "; already allowed"
		}
		lines = append(lines, fmt.Sprintf("%-32s  # %s", printable.Text(e.Value), printable.Text(e.Reason)))
	}
	if err := printLines(lines); err != nil {
		return err
	}

	config := printable.Text(tilde(policy.Config))
	switch {
	case len(lines) == 0:
		say("your package managers' settings name no registry; `opty run` names any host that it blocks")
	case len(missing) == 0:
		say("there is nothing to add to " + config)
	case yes || confirm("Sessions can also send data to an allowed host. Allow these for every project?"):
		if err := askIn(nowhere, api.OpAllow, api.Allow{Rules: missing, Save: true, Everywhere: true}, &api.None{}); err != nil {
			return err
		}
		say("allowed them in " + config)
	default:
		say("nothing was changed; to allow them for every project, run: opty setup --yes")
	}
	return nil
}
