package cgroup

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestLocate(t *testing.T) {
	const (
		v1      = "30 25 0:26 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
		unified = "31 25 0:27 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n"
		subtree = "32 25 0:27 /box /my\\040cgroups rw - cgroup2 none rw\n"
	)
	for _, c := range [][3]string{
		{v1 + unified, "/a/b", "/sys/fs/cgroup/unified/a/b"},
		{unified + subtree, "/box/a", "/my cgroups/a"},
		{unified + subtree, "/boxes", "/sys/fs/cgroup/unified/boxes"},
		{subtree, "/other", ""},
		{v1, "/", ""},
		{unified, "/../outside", ""},
	} {
		dir, err := locate(c[0], c[1])
		harness.Equal(t, dir, c[2])
		harness.Equal(t, err != nil, c[2] == "")
	}
}

// scratchBase is a cgroup of the test's own.
func scratchBase(t *testing.T) string {
	current, err := CurrentDir()
	if err == nil {
		current, err = os.MkdirTemp(current, "opty-test-")
	}
	if err != nil {
		harness.Skip(t, "this needs a writable cgroup; run the tests with sudo (%v)", err)
	}
	t.Cleanup(func() { harness.Must(t, removeTree(current)) })
	return current
}

func open(t *testing.T, base, name string) *Tree {
	t.Helper()
	tree, err := Open(Config{Base: base, Name: name})
	harness.Must(t, err)
	return tree
}

func sleepIn(t *testing.T, dir string) *exec.Cmd {
	t.Helper()
	harness.Must(t, os.MkdirAll(dir, 0o755))
	group, err := os.Open(dir)
	harness.Must(t, err)
	defer group.Close()
	cmd := exec.Command("sleep", "1000")
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
	harness.Must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd
}

func TestGroupFromBirthToRemoval(t *testing.T) {
	base := scratchBase(t)
	before, _ := CurrentDir()
	tree := open(t, base, "tree")
	during, _ := CurrentDir()
	harness.Equal(t, during, base+"/tree/supervisor")

	group, err := tree.NewGroup()
	harness.Must(t, err)
	harness.Equal(t, isGroupName(filepath.Base(group.Dir())), true)
	sleeper := sleepIn(t, group.Dir()+"/nested")
	usage := group.Usage()
	harness.Equal(t, usage.CPU != nil, true)
	harness.Equal(t, usage.MemoryBytes != nil, tree.Check(Memory) == nil)
	harness.Must(t, group.Remove(context.Background()))
	harness.Contains(t, sleeper.Wait().Error(), "killed")
	harness.Must(t, group.Remove(context.Background()))

	harness.Must(t, tree.Close())
	after, _ := CurrentDir()
	harness.Equal(t, after, before)
	harness.Equal(t, exists(base, "tree"), false)
}

func TestOpenRemovesOnlyItsOwnOrphans(t *testing.T) {
	base, name := scratchBase(t), groupPrefix+strings.Repeat("0a", 16)
	orphan := sleepIn(t, base+"/ours/sessions/"+name)
	others := []string{
		"/theirs/sessions/" + name, "/" + name, "/ours/sessions/" + name + "0",
		"/ours/sessions/" + groupPrefix + strings.Repeat("0A", 16), "/ours/sessions/kept",
	}
	for _, dir := range others {
		sleepIn(t, base+dir)
	}
	defer open(t, base, "ours").Close()
	harness.Contains(t, orphan.Wait().Error(), "killed")
	harness.Equal(t, exists(base+"/ours/sessions", name), false)
	for _, dir := range others {
		harness.Equal(t, len(words(base+dir, "cgroup.procs")), 1)
	}
}

func TestATreeHasOneOwner(t *testing.T) {
	base := scratchBase(t)
	tree := open(t, base, "tree")
	group, err := tree.NewGroup()
	harness.Must(t, err)
	_, err = Open(Config{Base: base, Name: "tree"})
	harness.Equal(t, errors.Is(err, ErrBusy), true)
	harness.Equal(t, exists(group.Dir(), "."), true)
	harness.Must(t, tree.Close())
	harness.Must(t, open(t, base, "tree").Close())
}

func TestBaseMustBeACgroup(t *testing.T) {
	dir := t.TempDir()
	_, err := prepareBase(dir+"/new", "")
	harness.Contains(t, err.Error(), "not a directory of the cgroup v2 hierarchy")
	harness.Equal(t, exists(dir, "new"), false)
}
