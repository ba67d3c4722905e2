package cli

import (
	"os"
	"os/exec"

	"opencode-pty-supervisor/internal/roster"
)

// nameAgents says what to run for each agent on PATH. It runs none of them.
func nameAgents() {
	for _, agent := range roster.All {
		if _, err := exec.LookPath(agent.Name); err != nil {
			continue
		}
		switch {
		case !agent.Plugin:
			say(agent.Title + " is installed; to keep its commands in the sandbox, start it with: opty agent " + agent.Name)
		case hasPlugin():
			say(agent.Title + " is installed, and has opty's plugin")
		default:
			say(agent.Title + " is installed; to keep its commands in the sandbox, run once: opty setup " + agent.Name)
		}
	}
}

func hasPlugin() bool {
	path, err := pluginPath()
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}
