package policy

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// mappedID is the user and group that root appears as inside, so that programs
// do not attempt what only a real root can do.
const mappedID = 1000

// A Host is the supervisor's user and where that user keeps things.
type Host struct {
	// UID, GID and User are as sessions see them.
	UID, GID int
	User     string
	// Home is the real path of the user's home, where sessions find the private one.
	Home       string
	ConfigFile string
	StateDir   string
	// Socket and Programs are opty's own, for the caller to fill in.
	Socket   string
	Programs []string
	// ExposureMark names the file that exists if sessions could ever write a tree.
	// The caller fills it in too, since policy does not know how state is stored.
	ExposureMark func(tree string) string
	// IsPlaceholder, if the caller sets it, reports whether opty has made what is at a path.
	IsPlaceholder func(path string) bool

	root     bool
	homeLink string // the home's customary name, if a symlink is in that
	lang     string
	shell    string
	ram      int64
}

// CurrentHost describes this process's user, from its environment.
func CurrentHost() (Host, error) {
	h := Host{UID: cmp.Or(os.Geteuid(), mappedID), GID: cmp.Or(os.Getegid(), mappedID), root: os.Geteuid() == 0}
	h.lang, h.shell = cmp.Or(os.Getenv("LANG"), "C.UTF-8"), os.Getenv("SHELL")
	home := os.Getenv("HOME")
	h.User = cmp.Or(os.Getenv("USER"), "user")
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		h.User, home = account.Username, cmp.Or(home, account.HomeDir)
	}
	if h.root {
		h.User = "opty"
	}
	if !filepath.IsAbs(home) {
		return Host{}, errors.New("this user has no home directory: set HOME to an absolute path")
	}
	h.Home = newProbe().follow(home).real
	if home = filepath.Clean(home); home != h.Home {
		h.homeLink = home
	}
	h.ConfigFile = filepath.Join(xdg("XDG_CONFIG_HOME", home, ".config"), "opencode-pty", "config.toml")
	h.StateDir = newProbe().follow(filepath.Join(xdg("XDG_STATE_HOME", home, ".local/state"), "opencode-pty")).real
	if h.Home == "/" { // as containers give to a user without an account
		h.Home = "/home/" + h.User
	}

	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return Host{}, fmt.Errorf("read the size of memory: %w", err)
	}
	h.ram = int64(info.Totalram) * int64(info.Unit)
	return h, nil
}

func xdg(variable, home, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(home, fallback)
}
