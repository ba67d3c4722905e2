package cli

import (
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
)

func whyCommand() *cobra.Command {
	var flags launchFlags
	var asJSON bool
	c := &cobra.Command{
		Use:   "why [flags] PATH | HOST[:PORT]",
		Short: "Say whether sessions reach a path or a host, and why",
		Long: `Say whether sessions reach a path or a host, why, and which flag or setting
changes that. It takes the flags of opty run. The operand is a path if it has a
slash, begins with a dot or ~, or exists here. A URL stands for its host.`,
		Example: "  opty why ~/notes\n  opty why example.com:22",
		Args:    operands(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			launch, dir, err := flags.launch(nil)
			if err != nil {
				return err
			}
			why := api.Why{Flags: launch.Flags, Environ: launch.Environ}
			if why.Path, why.Host, err = subjectOf(args[0], launch.Project); err != nil {
				return err
			}
			var answer api.Answer
			if err := askIn(dir, api.OpWhy, why, &answer); err != nil {
				return err
			}
			if asJSON {
				return printJSON(answer)
			}
			return printLines([]string{strings.TrimSuffix(answer.Access+": "+answer.Reason+"\n"+answer.Fix, "\n")})
		},
	}
	flags.register(c)
	c.Flags().SetInterspersed(true)
	c.Flags().BoolVar(&asJSON, "json", false, "print an object")
	return c
}

func subjectOf(operand, project string) (path []byte, host string, err error) {
	if operand == "" {
		return nil, "", errors.New("the path or host is empty")
	}
	if u, err := url.Parse(operand); err == nil && u.Host != "" {
		return nil, u.Scheme + "://" + u.Host, nil
	}
	if host, _, isRemote := strings.Cut(operand, ":"); isRemote && strings.Contains(host, "@") && !strings.Contains(host, "/") { // as git and scp write it
		return nil, "ssh://" + host[strings.LastIndexByte(host, '@')+1:], nil
	}
	name, err := heldPath(withHome(operand), project)
	if _, missing := os.Lstat(name); missing != nil && !strings.Contains(operand, "/") && !strings.ContainsAny(operand[:1], ".~") {
		return nil, operand, nil
	}
	if operand = withHome(operand); strings.HasPrefix(operand, "/") { // with its symlinks, which sessions may lack
		name = operand
	}
	return []byte(name), "", err
}
