package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/install"
)

func shutdownCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "shutdown",
		Short: "End every session, and the supervisor",
		Args:  operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			conn, _, err := client.Request{Op: api.OpShutdown, Params: api.None{}}.Open(&api.None{})
			if errors.Is(err, client.ErrNoSupervisor) {
				return nil
			}
			if err == nil {
				_, _ = conn.Read() // ends when the supervisor has
			}
			return err
		},
	}
}

func mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Serve the five PTY tools to an MCP agent on stdio",
		Long:  "Serve the five PTY tools to an MCP agent on stdio. The project is the directory\nthat it is started in, and its sessions end with it.",
		Args:  operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			program, err := install.Find(install.MCP)
			if err != nil {
				return err
			}
			return unix.Exec(program, []string{program}, os.Environ())
		},
	}
}
