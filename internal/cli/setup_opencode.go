package cli

import "github.com/spf13/cobra"

func setupOpenCodeCommand() *cobra.Command { return &cobra.Command{Use: "opencode"} }
