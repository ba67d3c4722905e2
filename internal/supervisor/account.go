package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
)

// An account is the user that root turns into. Nil means staying who we are.
type account struct {
	name, home string
	uid, gid   int
	groups     []int
}

func lookUpAccount(name string) (*account, error) {
	if name == "" {
		return nil, nil
	}
	entry, err := user.Lookup(name)
	if err != nil {
		if entry, _ = user.LookupId(name); entry == nil {
			return nil, fmt.Errorf("--user: %w", err)
		}
	}
	a := &account{name: entry.Username, home: entry.HomeDir}
	a.uid, _ = strconv.Atoi(entry.Uid) // always numbers on Linux
	a.gid, _ = strconv.Atoi(entry.Gid)
	if a.uid == os.Geteuid() {
		return nil, nil
	}
	if os.Geteuid() != 0 {
		return nil, errors.New("--user: only root can serve another user")
	}
	ids, _ := entry.GroupIds() // without /etc/group, the primary one is enough
	for _, id := range ids {
		if gid, err := strconv.Atoi(id); err == nil {
			a.groups = append(a.groups, gid)
		}
	}
	return a, nil
}

func (a *account) owner() *cgroup.Owner {
	if a == nil {
		return nil
	}
	return &cgroup.Owner{UID: a.uid, GID: a.gid}
}

// become makes the socket's directory, and then gives up root for good.
func (a *account) become(socket string) error {
	if a == nil {
		return nil
	}
	if err := a.makeDir(filepath.Dir(socket)); err != nil {
		return fmt.Errorf("make the socket's directory: %w", err)
	}
	if err := errors.Join(syscall.Setgroups(a.groups), syscall.Setresgid(a.gid, a.gid, a.gid), syscall.Setresuid(a.uid, a.uid, a.uid)); err != nil {
		return fmt.Errorf("become %s: %w", a.name, err)
	}
	ruid, euid, suid := unix.Getresuid()
	rgid, egid, sgid := unix.Getresgid()
	if [6]int{ruid, euid, suid, rgid, egid, sgid} != [6]int{a.uid, a.uid, a.uid, a.gid, a.gid, a.gid} || syscall.Setuid(0) == nil {
		return fmt.Errorf("become %s: root's privileges are still there", a.name)
	}
	// The change made our /proc files root's, and with them a workspace's ID maps.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0); err != nil {
		return err
	}
	lang, notify := os.Getenv("LANG"), os.Getenv("NOTIFY_SOCKET")
	os.Clearenv()
	return errors.Join(os.Chdir("/"), os.Setenv("HOME", a.home), os.Setenv("LANG", lang), os.Setenv("NOTIFY_SOCKET", notify))
}

// makeDir gives away only a directory that it made itself.
func (a *account) makeDir(dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	err := os.Mkdir(dir, 0o750)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	made, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer made.Close()
	return made.Chown(a.uid, a.gid)
}
