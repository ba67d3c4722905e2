package session

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"time"

	"opencode-pty-supervisor/sandbox"
)

// exitPatience is how long leftovers may take if each seems to be exiting already. It is bounded
// because a process that keeps forking looks the same, as does one whose main thread has exited.
const exitPatience = time.Second

// gitTransport matches /proc/PID/cmdline of git's HTTP client, and of an ssh that git has started.
var gitTransport = regexp.MustCompile(`^(\S*/)?git[-\x00]remote-https?\x00|\x00git-(upload|receive)-pack '[^\x00]*\x00$`)

// endLeftovers ends the processes that outlast the command, and returns when they are gone.
//
// A git that fails does not wait for its transport, which would soon end by itself. Such a process
// is ended but not reported, since `opty start` would be the wrong advice. Any process can claim to
// be a transport, but that only spares it the notice.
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

// isExiting reports whether a process is gone or has released its memory. Its exe link then leads nowhere.
func isExiting(process string) bool {
	_, err := os.Readlink(process + "/exe")
	return errors.Is(err, fs.ErrNotExist)
}
