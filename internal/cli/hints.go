package cli

import (
	"os"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/client/relay"
	"opencode-pty-supervisor/internal/terminal/complaint"
)

// shortCommand is how long a command runs before its hints are worth a connection. Until then
// they come with its exit.
const shortCommand = 300 * time.Millisecond

// A follower shows a session's hints while that runs.
type follower struct {
	relay.Hints
	// complaints are those in pipes, which the supervisor does not see.
	complaints complaint.Listener
	timer      *time.Timer

	// asking is held while a request for hints is open.
	asking sync.Mutex
}

// follow begins to ask. A supervisor that is too old for that gives them with the exit.
func follow(id string) *follower {
	f := &follower{}
	f.timer = time.AfterFunc(shortCommand, func() {
		f.asking.Lock()
		defer f.asking.Unlock()
		for {
			var hints []string
			if askAbout(id, api.OpHints, api.Hints{Target: api.Target{ID: id}, Wait: true}, &hints) != nil || len(hints) == 0 {
				return
			}
			f.Add(hints)
		}
	})
	return f
}

// explainPipes makes the follower look through what the command writes.
func (f *follower) explainPipes(launch *api.Launch, dir *os.File) (observe func([]byte)) {
	began := time.Now()
	f.complaints.Explain = func(lines []string) {
		var hints []string
		explain := api.Explain{Flags: launch.Flags, Environ: launch.Environ, Lines: lines, WallMs: time.Since(began).Milliseconds() + explainSlackMs}
		_ = client.Request{Op: api.OpExplain, Params: explain, Dir: dir}.Call(&hints)
		f.Add(hints)
	}
	return f.complaints.Scan
}

// explainSlackMs covers what a command did before its start was reported.
const explainSlackMs = 1000

// finish says what is left to say. If the session has ended, so has the request for its hints.
func (f *follower) finish(notices []string, ended bool) {
	if f.timer.Stop(); ended {
		f.asking.Lock()
		defer f.asking.Unlock()
	}
	f.complaints.Flush()
	say(f.Close(notices)...)
}

// sayHints shows those that a background session has got since they were last shown.
func sayHints(id string) {
	var hints []string
	_ = askAbout(id, api.OpHints, api.Hints{Target: api.Target{ID: id}}, &hints)
	say(hints...)
}
