package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func setupCommand() *cobra.Command {
	c := registriesCommand()
	c.AddCommand(setupOpenCodeCommand(), setupServiceCommand(), setupAppArmorCommand())
	return c
}

// confirm asks a question on the terminal. Without one, the answer is no.
func confirm(question string) bool {
	if !term.IsTerminal(0) || !term.IsTerminal(2) {
		return false
	}
	fmt.Fprintf(os.Stderr, "opty: %s [y/N] ", question)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
