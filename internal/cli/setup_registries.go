package cli

import "github.com/spf13/cobra"

func registriesCommand() *cobra.Command { return &cobra.Command{Use: "setup"} }
