//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0

// Command opencode-pty-launcher is the inside of the sandbox. The supervisor runs it as
// each workspace's process, which then forks the launchers.
package main

import (
	"os"

	"opencode-pty-supervisor/sandbox"
)

func main() { os.Exit(sandbox.Main()) }
