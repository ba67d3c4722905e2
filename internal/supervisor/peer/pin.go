package peer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
)

// A Pin narrows the clients down to a system unit, its main process, or both.
type Pin struct {
	// Unit is the name of a systemd service.
	Unit string
	// PIDFile is a file of root's that holds the one process ID to admit.
	PIDFile string
}

func (p *Peer) checkPin() error {
	pin := p.gate.pin
	if pin.Unit != "" {
		if err := p.checkUnit(pin.Unit); err != nil {
			return fmt.Errorf("this supervisor serves only %s: %w", pin.Unit, err)
		}
	}
	if pin.PIDFile != "" {
		if err := p.checkMain(pin.PIDFile); err != nil {
			return fmt.Errorf("this supervisor serves only the main process named in %s: %w", pin.PIDFile, err)
		}
	}
	return nil
}

func (p *Peer) checkUnit(unit string) error {
	// systemd keeps this link for as long as the unit runs.
	invocation, err := os.Readlink("/run/systemd/units/invocation:" + unit)
	if err != nil {
		return errors.New("the unit is not running, for it has no invocation")
	}
	path, err := cgroup.PathOf(p.PID)
	if err != nil {
		return err
	}
	if unitOf(path) != unit {
		return fmt.Errorf("the client is in the cgroup %q", path)
	}
	if p.invocation == "" {
		p.invocation = startedIn(p.PID, invocation)
	}
	if p.invocation != invocation {
		return errors.New("the client is from an earlier invocation of the unit")
	}
	return nil
}

// unitOf stops at the first unit: whoever has a subtree can name cgroups freely.
func unitOf(path string) string {
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if !strings.HasSuffix(name, ".slice") {
			return name
		}
	}
	return ""
}

// startedIn returns the invocation that a process inherited, if it says.
func startedIn(pid int, current string) string {
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	for variable := range strings.SplitSeq(string(environ), "\x00") {
		if id, ok := strings.CutPrefix(variable, "INVOCATION_ID="); ok && id != "" {
			return id
		}
	}
	return current
}

func (p *Peer) checkMain(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 {
		return errors.New("that file must belong to root, and be writable by nobody else")
	}
	text, _ := io.ReadAll(io.LimitReader(file, 32))
	if strings.TrimSpace(string(text)) != strconv.Itoa(p.PID) {
		return fmt.Errorf("the client, process %d, is not the main process", p.PID)
	}
	return nil
}
