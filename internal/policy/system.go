package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox"
)

// systemPaths are shown read-only where the host has them.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
	"/nix", "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew",
	"/run/current-system",      // NixOS: a symlink into /nix
	"/var/cache/fontconfig",    // or each browser start scans every font
	"/var/lib/dpkg",            // build scripts ask which packages are installed
	"/var/lib/ca-certificates", // SUSE keeps the trust store here
	// Runtimes size their thread pools and heaps by these.
	"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage",
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

var kernelMounts = []sandbox.Mount{
	{Kind: sandbox.MountProc, Path: "/proc"},
	{Kind: sandbox.MountDevpts, Path: "/dev/pts"},
	{Kind: sandbox.MountTmpfs, Path: "/dev/shm"},
	{Kind: sandbox.MountCgroup, Path: "/sys/fs/cgroup"},
	{Kind: sandbox.MountSymlink, Path: "/dev/ptmx", Source: "pts/ptmx"},
	{Kind: sandbox.MountSymlink, Path: "/dev/fd", Source: "/proc/self/fd"},
	{Kind: sandbox.MountSymlink, Path: "/dev/stdin", Source: "/proc/self/fd/0"},
	{Kind: sandbox.MountSymlink, Path: "/dev/stdout", Source: "/proc/self/fd/1"},
	{Kind: sandbox.MountSymlink, Path: "/dev/stderr", Source: "/proc/self/fd/2"},
}

// systemSecrets are hidden whatever their mode. So is everything else in /etc
// that not every user may read.
var systemSecrets = []string{
	"/etc/shadow*", "/etc/gshadow*", "/etc/krb5.keytab", "/etc/ssh/*_key",
	"/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt",
	"/etc/apt/auth.conf", "/etc/apt/auth.conf.d",
	"/nix/var/nix/daemon-socket", // a read-only mount does not stop connect
}

// procSecrets and procControls are the parts of /proc that matter for any user.
var (
	procSecrets  = []string{"keys", "key-users"}
	procControls = []string{"sys", "sysrq-trigger"}
)

// A system is the part of every plan that depends only on the host.
type system struct {
	host   Host
	mounts []sandbox.Mount
	guards []sandbox.Guard
	probe  *probe
}

func scanSystem(host Host) *system {
	s := &system{host: host, mounts: slices.Clone(kernelMounts), probe: newProbe()}
	for _, path := range systemPaths {
		s.show(path)
	}
	for _, path := range devices {
		if exists(path) {
			s.mounts = append(s.mounts, sandbox.Mount{Kind: sandbox.MountDevice, Path: path, Source: path})
		}
	}
	s.guardProc()
	for _, pattern := range systemSecrets {
		for _, path := range s.probe.glob(pattern) {
			s.hideIfReadable(s.probe.follow(path).real)
		}
	}
	s.hideUnpublished("/etc")
	s.replaceNames()
	s.keepLoginPath()
	return s
}

// keepLoginPath is for `bash -lc`. Debian's profile resets PATH, and the user's
// own, which would put the toolchains back, stays outside.
func (s *system) keepLoginPath() {
	if profile, err := s.probe.read("/etc/profile"); err == nil && !s.hidden("/etc/profile") {
		s.replace("/etc/profile", "opty_path=$PATH\n"+string(profile)+"\n[ \"$PATH\" = \"$opty_path\" ] || PATH=$opty_path:$PATH\nunset opty_path\n")
	}
}

func (s *system) show(path string) {
	r := s.probe.follow(path)
	if !r.node.isDir() {
		return
	}
	if r.real != path {
		s.mounts = append(s.mounts, sandbox.Mount{Kind: sandbox.MountSymlink, Path: path, Source: r.real})
	}
	if !s.shows(r.real) && !within(s.host.Home, r.real) || r.real == path {
		s.mounts = append(s.mounts, sandbox.Mount{Kind: sandbox.MountReadOnly, Path: r.real, Source: r.real, ID: r.node.id})
	}
}

func (s *system) shows(path string) bool {
	return slices.ContainsFunc(s.mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.MountReadOnly && within(path, m.Path) })
}

func (s *system) linksAt(path string) bool {
	return slices.ContainsFunc(s.mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.MountSymlink && within(path, m.Path) })
}

// guardProc covers more for root, who without any capability still owns these
// files: it could read them all, and change their mode for the whole host.
func (s *system) guardProc() {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		path := "/proc/" + entry.Name()
		if _, err := strconv.Atoi(entry.Name()); err == nil || lstat(path).isLink() {
			continue
		}
		switch {
		case slices.Contains(procSecrets, entry.Name()), s.host.root && lstat(path).mode&unix.S_IROTH == 0:
			s.guards = append(s.guards, sandbox.Guard{Kind: sandbox.GuardHide, Path: path})
		case slices.Contains(procControls, entry.Name()), s.host.root:
			s.guards = append(s.guards, sandbox.Guard{Kind: sandbox.GuardFreeze, Path: path})
		}
	}
}

func (s *system) hideUnpublished(dir string) {
	for _, entry := range s.probe.list(dir) {
		path := filepath.Join(dir, entry.Name())
		switch n := lstat(path); {
		case n.isLink() || s.hidden(path):
		case n.mode&unix.S_IROTH == 0 || !n.isDir() && !n.isFile():
			s.hideIfReadable(path)
		case n.isDir():
			s.hideUnpublished(path)
		}
	}
}

func (s *system) hideIfReadable(path string) {
	n := s.probe.lstat(path)
	reachable := unix.Access(path, unix.R_OK) == nil || n.isDir() && unix.Access(path, unix.X_OK) == nil
	if reachable && s.shows(path) && !s.hidden(path) {
		s.guards = append(s.guards, sandbox.Guard{Kind: sandbox.GuardHide, Path: path, ID: n.id})
	}
}

func (s *system) hidden(path string) bool {
	return slices.ContainsFunc(s.guards, func(g sandbox.Guard) bool { return g.Kind == sandbox.GuardHide && within(path, g.Path) })
}

// replaceNames points name lookups at files and at the workspace's resolver,
// since the host's daemons are out of reach.
func (s *system) replaceNames() {
	h := s.host
	s.replace("/etc/passwd", s.withEntry("/etc/passwd", h.UID, fmt.Sprintf("%s:x:%d:%d::%s:%s\n", h.User, h.UID, h.GID, h.Home, s.loginShell())))
	s.replace("/etc/group", s.withEntry("/etc/group", h.GID, fmt.Sprintf("%s:x:%d:\n", h.User, h.GID)))
	s.replace("/etc/hosts", "127.0.0.1 localhost "+sandbox.Hostname+"\n::1 localhost ip6-localhost\n")
	// A server on "localhost" takes the first address, and every client tries 127.0.0.1.
	s.replace("/etc/gai.conf", "precedence ::ffff:0:0/96 100\n")
	s.replace("/etc/resolv.conf", "nameserver 127.0.0.1\n")
	s.replace("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n")
	if !h.root {
		// Root's files seem to be nobody's inside, and ssh refuses to include those.
		s.hideIfReadable("/etc/ssh/ssh_config.d")
	}
}

// loginShell returns the shell of the user's account, or for an account from a directory
// service the supervisor's SHELL, provided that every session can run it.
func (s *system) loginShell() string {
	shell := s.host.shell
	accounts, _ := s.probe.read("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == 7 && fields[2] == strconv.Itoa(os.Geteuid()) {
			shell = fields[6]
			break
		}
	}
	if !filepath.IsAbs(shell) || strings.ContainsAny(shell, ":\n") || slices.Contains([]string{"nologin", "false"}, filepath.Base(shell)) {
		return "/bin/sh"
	}
	if r := s.probe.follow(shell); !r.node.isFile() || !s.shows(r.real) || !s.shows(shell) && !s.linksAt(shell) {
		return "/bin/sh"
	}
	return shell
}

func (s *system) replace(path, content string) {
	if n := s.probe.lstat(path); n.exists() {
		s.guards = append(s.guards, sandbox.Guard{Kind: sandbox.GuardReplace, Path: path, Content: content, ID: n.id})
	}
}

// withEntry returns an account file in which entry is the only one for id.
func (s *system) withEntry(path string, id int, entry string) string {
	data, _ := s.probe.read(path)
	var others strings.Builder
	for line := range strings.Lines(string(data)) {
		if fields := strings.Split(line, ":"); len(fields) > 3 && fields[2] != strconv.Itoa(id) && fields[0] != s.host.User {
			fields[1] = "x"
			others.WriteString(strings.TrimSuffix(strings.Join(fields, ":"), "\n") + "\n")
		}
	}
	return others.String() + entry
}
