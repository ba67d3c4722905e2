//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0

// Command opty runs commands in contained, bounded terminals.
package main

import (
	"os"

	"opencode-pty-supervisor/internal/cli"
)

func main() { os.Exit(cli.Main()) }
