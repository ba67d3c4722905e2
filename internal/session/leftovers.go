package session

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"time"

	"opencode-pty-supervisor/sandbox"
)

// exitPatience is for processes that seem to be exiting, or gone. One that keeps forking seems so too.
const exitPatience = time.Second

// gitTransport matches /proc/PID/cmdline of git's HTTP client, and of an ssh that git has started.
var gitTransport = regexp.MustCompile(`^(\S*/)?git[-\x00]remote-https?\x00|\x00git-(upload|receive)-pack '[^\x00]*\x00$`)

// endLeftovers returns when they are gone. A git that fails does not wait for its transport, which
// would soon end by itself. That alone is not reported, since `opty start` would be the wrong advice.
func (s *Session) endLeftovers() (sandbox.Outcome, error) {
	var hasTransport, hasOther bool
	for _, process := range s.lease.Launcher.Processes() {
		if argv, _ := os.ReadFile(process + "/cmdline"); gitTransport.Match(argv) {
			hasTransport = true
		} else if hasOther = !isExiting(process); hasOther {
			break
		}
	}
	if hasTransport || hasOther {
		s.end("")
	}
	timer := time.AfterFunc(exitPatience, func() { s.end("") })
	outcome, err := s.lease.Launcher.Wait(s.waiting)
	if inTime := timer.Stop(); !hasOther && (hasTransport || inTime) {
		outcome.Leftovers = 0
	}
	return outcome, err
}

// isExiting goes by the program, which a process lets go of together with its memory.
func isExiting(process string) bool {
	_, err := os.Readlink(process + "/exe")
	return errors.Is(err, fs.ErrNotExist)
}
