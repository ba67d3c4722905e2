//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0

// Command opencode-pty-launcher is the inside of the sandbox: the supervisor
// runs it as each workspace, and as PID 1 of each session.
package main

import (
	"os"

	"opencode-pty-supervisor/sandbox"
)

func main() { os.Exit(sandbox.Main()) }
