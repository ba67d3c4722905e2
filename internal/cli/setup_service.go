package cli

import "github.com/spf13/cobra"

func setupServiceCommand() *cobra.Command { return &cobra.Command{Use: "service"} }

func setupAppArmorCommand() *cobra.Command { return &cobra.Command{Use: "apparmor"} }
