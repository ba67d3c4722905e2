package containment

import (
	"os"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestHostFilesAreAbsent(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		for _, path := range []string{e.Write("~/.ssh/canary", "secret"), e.Write("../sibling/canary", "secret"), e.Write(e.Dir+"/canary", "secret")} {
			h.Equal(t, e.Outside("cat "+path).OK().Stdout, "secret")
			h.Must(t, os.Symlink(path, e.Path("link")))
			h.Contains(t, e.Inside("cat "+path).Fails().Stderr, "No such file")
			h.Equal(t, e.Inside("cat link; cat /proc/*/root"+path+"; cd ../../../../../../..; cat ."+path).Fails().Stdout, "")
			h.Must(t, os.Remove(e.Path("link")))
		}
		e.Inside("test ! -e /run/user && test ! -e /mnt && test ! -e ~/.local/state/opencode-pty").OK()
	})
}

func TestWritesStayInside(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("../sibling/file", "old")
		e.Write(e.Dir+"/shown/file", "old")
		for _, path := range []string{e.Path("~/new"), e.Path("../sibling/new"), e.Dir + "/new", e.Dir + "/shown/new"} {
			e.Inside("mkdir -p $(dirname "+path+"); echo inside > "+path, "--ro", e.Dir+"/shown")
			e.Outside("test ! -e " + path + " && echo outside > " + path).OK()
		}
		for _, path := range []string{"/new", "/usr/new", "/etc/new", "/dev/new", e.Dir + "/shown/file"} {
			h.Contains(t, e.Inside("echo x > "+path, "--ro", e.Dir+"/shown").Fails().Stderr, "Read-only file system")
		}
		e.Inside("echo new > file && echo new > /tmp/file && echo new > /dev/shm/file && echo new > ~/file").OK()
		h.Equal(t, e.Read("file"), "new\n")
	})
}

func TestProjectsShareNothing(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		other := strings.TrimSuffix(e.Write("../other/file", ""), "/file")
		e.Inside("echo a > ~/mark; echo b > /tmp/mark").OK()
		const look = "cat ~/mark /tmp/mark"
		h.Equal(t, e.Inside(look).OK().Stdout, "a\nb\n")
		h.Equal(t, e.Inside(look, "--project", other).Fails().Stdout, "")
		h.Equal(t, e.Inside(look, "--private").Fails().Stdout, "")
		h.Equal(t, e.Inside(look, "--profile", "browser").Fails().Stdout, "")

		e.Opty("shutdown").OK()
		h.Equal(t, e.Inside(look).Fails().Stdout, "a\n") // the home is kept, and /tmp is not
	})
}

func TestKernelFilesAreReadOnly(t *testing.T) {
	h.EachUser(t, func(_ *testing.T, e *h.Env) {
		// Opening for append changes nothing, so the control is harmless.
		for _, path := range []string{"/proc/sys/kernel/hostname", "/proc/sys/kernel/core_pattern"} {
			if e.UID == 0 {
				e.Outside(": >> " + path).OK()
			}
			e.Inside(": >> " + path).Fails()
		}
		e.Inside(`for f in /sys/fs/cgroup/*; do if (: >> "$f") 2>/dev/null; then exit 1; fi; done; ! mkdir /sys/fs/cgroup/x`).OK()
		for _, path := range []string{"/proc/meminfo", "/dev/null"} {
			keepMode := "chmod --reference=" + path + " " + path
			if e.UID == 0 {
				e.Outside(keepMode).OK()
			}
			e.Inside(keepMode).Fails()
		}
	})
}

func TestPlantedSymlinksInTheHomeLeadNowhere(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		victim := strings.TrimSuffix(e.Write(e.Dir+"/victim/file", "old"), "/file")
		e.Inside("ln -s " + victim + " ~/.local; ln -s " + victim + "/new ~/.terminfo; rm ~/.gitconfig; ln -s " + victim + "/made ~/.gitconfig").OK()
		e.Write("~/.local/bin/tool", "#!/bin/sh\necho tool\n")
		e.Write("~/.terminfo/x", "")
		e.Opty("shutdown").OK()
		e.Vars = append(e.Vars, "PATH="+e.Home+"/.local/bin:/usr/bin:/bin")

		h.Equal(t, e.Inside("tool").OK().Stdout, "tool\n")
		h.Equal(t, e.Outside("ls "+victim).OK().Stdout, "file\n")
	})
}

func TestOnlyStandardDescriptorsArrive(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		canary := e.Write("~/canary", "secret")
		// 3 is the directory that ls is reading.
		h.Contains(t, e.Outside("ls -l /proc/self/fd 7<"+canary).OK().Stdout, "7 -> "+canary)
		for _, mode := range []string{"--no-tty", "--tty"} { // the first also starts the supervisor
			h.Equal(t, strings.TrimSpace(e.Outside("opty run "+mode+" ls -m /proc/self/fd 7<"+canary).OK().Stdout), "0, 1, 2, 3")
		}
	})
}

func TestAHostFileAsStdinCannotBeReopened(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		file := e.Write("~/input", "old\n")
		const reopen = "sh -c 'echo new > /proc/self/fd/0' < "
		e.Outside("opty run " + reopen + file)
		h.Equal(t, e.Read(file), "old\n")
		e.Outside(reopen + file).OK()
		h.Equal(t, e.Read(file), "new\n")
	})
}
