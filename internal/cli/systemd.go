package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/deploy"
	"opencode-pty-supervisor/internal/socket"
)

// A manager is one systemd instance.
type manager struct {
	// scope is "system" or "user", and dir is where its administrator's units go.
	scope, dir string
}

func systemManager() manager { return manager{"system", "/etc/systemd/system"} }

func userManager() manager {
	return manager{"user", cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config") + "/systemd/user"}
}

func systemdRuns() bool { return pathExists("/run/systemd/system") }

func userManagerRuns() bool {
	return socket.InRuntimeDir() != "" && pathExists(os.Getenv("XDG_RUNTIME_DIR")+"/systemd/private")
}

// install writes the units, and the service's settings as a drop-in.
func (m manager) install(units map[string]string, settings string) error {
	supervisor, err := supervisorPath()
	if err != nil {
		return err
	}
	for name, text := range units {
		if text, err = deploy.Unit(text, supervisor); err != nil {
			return err
		}
		// A copy would hide the next version of a package's unit.
		if m.isPackaged(name, text) {
			err = m.delete(name)
		} else {
			err = m.write(name, text)
		}
		if err != nil {
			return err
		}
	}
	if settings == "" {
		return m.delete(serviceDropIn)
	}
	return m.write(serviceDropIn, "[Service]\n"+settings)
}

func (m manager) isPackaged(name, text string) bool {
	for _, prefix := range []string{"/usr/local", "/usr"} { // in systemd's order
		if packaged, err := os.ReadFile(prefix + "/lib/systemd/" + m.scope + "/" + name); err == nil {
			return string(packaged) == text
		}
	}
	return false
}

func (m manager) activate(unit string) error {
	if err := m.systemctl("enable", unit); err != nil { // which also reloads
		return err
	}
	if err := m.systemctl("restart", unit); err != nil {
		return fmt.Errorf("%w; the cause is in: journalctl --%s -u %s", err, m.scope, unit)
	}
	return nil
}

func (m manager) uninstall(units ...string) error {
	if err := m.systemctl(slices.Concat([]string{"disable", "--now", "--no-reload"}, units)...); err != nil {
		return err
	}
	for _, name := range slices.Concat(units, []string{sliceUnit, parentSlice, serviceDropIn}) {
		if err := m.delete(name); err != nil {
			return err
		}
	}
	return m.systemctl("daemon-reload")
}

func (m manager) removeClientDropIns() (err error) {
	names, _ := fs.Glob(os.DirFS(m.dir), "*.service"+clientDropIn)
	for _, name := range names {
		err = errors.Join(err, m.delete(name))
	}
	return err
}

func (m manager) write(name, text string) error {
	path := filepath.Join(m.dir, name)
	defer unix.Umask(unix.Umask(0o022))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is masked or linked, and was left alone; remove it, and try again", path)
	}
	if isOthers(path) {
		return nil
	}
	if err := os.WriteFile(path, []byte(ownMark+text), 0o644); err != nil {
		return err
	}
	say("wrote " + path)
	return nil
}

func (m manager) delete(name string) error {
	path := filepath.Join(m.dir, name)
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || isOthers(path) {
		return nil
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	if dir := filepath.Dir(path); dir != filepath.Clean(m.dir) {
		_ = unix.Rmdir(dir) // unless it holds other drop-ins
	}
	say("removed " + path)
	return nil
}

// isOthers reports, and says, that a file exists which we did not write.
func isOthers(path string) bool {
	text, err := os.ReadFile(path)
	if err != nil || strings.HasPrefix(string(text), ownMark) {
		return false
	}
	say("kept " + path + ", which this command did not write")
	return true
}

func (m manager) systemctl(args ...string) error {
	cmd := exec.Command("systemctl", slices.Concat([]string{"--" + m.scope, "--quiet"}, args)...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("systemctl %s: %w", strings.Join(args, " "), err)
	}
	return nil
}
