// Command opencode-pty-mcp is `opty mcp` and `opty agent`. It is a program of its own so
// that their libraries do not slow the start of every opty command.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/agent/mcpserver"
	"opencode-pty-supervisor/internal/agent/route"
	"opencode-pty-supervisor/internal/version"
)

func main() {
	if status, isRoute := route.Main(os.Args); isRoute {
		os.Exit(status)
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "opty:", err)
		os.Exit(125)
	}
}

func run(args []string) error {
	if len(args) == 1 && args[0] == "--version" {
		_, err := fmt.Println("opencode-pty-mcp version", version.Version)
		return err
	}
	if len(args) > 0 {
		return errors.New("usage: opencode-pty-mcp [--version]")
	}
	project, err := unix.Getwd()
	if err != nil {
		return fmt.Errorf("find the working directory: %w", err)
	}
	mcpserver.RestoreEnvironment()
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	defer stop()
	if err := mcpserver.Serve(ctx, project, mcpserver.Lines{In: os.Stdin, Out: os.Stdout}); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
