// Package cgroup manages a supervisor's own part of the cgroup v2 hierarchy:
//
//	BASE/                         given to us, or the cgroup that we are in
//	  NAME/                       one supervisor's tree
//	    supervisor/               this process and its helpers, where it had to move
//	    sessions/                 the limit for all sessions together
//	      opencode-pty-HEX/       one session
//
// It changes nothing above BASE and moves no process but the caller.
package cgroup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// PathOf returns a process's place in the v2 hierarchy, such as
// "/system.slice/cron.service".
func PathOf(pid int) (string, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		if path, ok := strings.CutPrefix(line, "0::"); ok {
			return strings.TrimSuffix(path, "\n"), nil
		}
	}
	return "", errNoHierarchy
}

var errNoHierarchy = errors.New("no cgroup v2 hierarchy is mounted. " + fixUnified)

const (
	fixUnified  = "Boot with systemd.unified_cgroup_hierarchy=1 (without systemd: cgroup_no_v1=all, and mount cgroup2 on /sys/fs/cgroup)"
	fixDelegate = "With systemd, run `opty setup service`; without it, start opencode-pty-supervisor as root with --user NAME --cgroup /sys/fs/cgroup/opencode-pty"
)

// CurrentDir returns the directory of the cgroup that this process is in.
func CurrentDir() (string, error) {
	path, err := PathOf(os.Getpid())
	if err != nil {
		return "", err
	}
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", err
	}
	dir, err := locate(string(mountinfo), path)
	if err == nil && !isCgroup2(dir) { // another mount covers it
		return "", errNoHierarchy
	}
	return dir, err
}

// locate finds path under the last cgroup2 mount that shows it.
func locate(mountinfo, path string) (string, error) {
	if strings.HasPrefix(path+"/", "/../") {
		return "", errors.New("this process is outside the root of its cgroup namespace. Start it inside")
	}
	dir := ""
	for line := range strings.Lines(mountinfo) {
		mount, filesystem, _ := strings.Cut(line, " - ")
		fields := strings.Fields(mount)
		if len(fields) < 5 || !strings.HasPrefix(filesystem, "cgroup2 ") {
			continue
		}
		if rel, err := filepath.Rel(unescape(fields[3]), path); err == nil && filepath.IsLocal(rel) {
			dir = filepath.Join(unescape(fields[4]), rel)
		}
	}
	if dir == "" {
		return "", errNoHierarchy
	}
	return dir, nil
}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

func isCgroup2(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC
}

// boundToV1 reports whether a v1 hierarchy holds the controller.
func boundToV1(controller string) bool {
	data, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(data)) {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && strings.Contains(","+fields[1]+",", ","+controller+",") {
			return true
		}
	}
	return false
}

// words returns the contents of a cgroup file; nothing if it cannot be read.
func words(dir, name string) []string {
	// Not os.Open, which would register each of these files with the poller.
	fd, err := unix.Open(dir+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	data, _ := io.ReadAll(file)
	return strings.Fields(string(data))
}

// number reads a file that holds one; ok is false for "max" too.
func number(dir, name string) (n int64, ok bool) {
	fields := words(dir, name)
	if len(fields) != 1 {
		return 0, false
	}
	n, err := strconv.ParseInt(fields[0], 10, 64)
	return n, err == nil
}

func write(dir, name, value string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(value), 0)
}

func exists(dir, name string) bool {
	return unix.Access(filepath.Join(dir, name), unix.F_OK) == nil
}
