package service

import (
	"encoding/json"
	"regexp"
	"syscall"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestDoctorAgreesWithWhatSessionsGet(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		var report struct {
			Verdict, Socket string
			Checks          []struct {
				Name, Fix string
				OK        bool
			}
		}
		harness.Must(t, json.Unmarshal([]byte(e.Opty("doctor", "--json").OK().Stdout), &report))
		harness.Equal(t, report.Socket, e.Socket)
		ok := map[string]bool{}
		for _, check := range report.Checks {
			ok[check.Name] = check.OK
			harness.Equal(t, check.Fix == "", check.OK)
		}
		for _, name := range []string{"supervisor", "session", "namespaces", "files", "network", "privileges", "seccomp"} {
			harness.Equal(t, ok[name], true)
		}
		for name, flag := range map[string]string{"memory": "--memory=64M", "pids": "--pids=64", "cpu": "--cpus=1"} {
			harness.Equal(t, e.Inside("true", flag).Status == 0, ok[name])
		}
		harness.Equal(t, report.Verdict == "bounded", ok["memory"] && ok["pids"] && ok["cpu"])
		harness.Contains(t, e.Opty("doctor").OK().Stdout, "Verdict: sessions are contained")
	})
}

func TestDoctorBlamesCgroupV1OnlyWhereItHoldsAController(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		// The second column is the controller's v1 hierarchy, or 0.
		onV1 := regexp.MustCompile(`(?m)^(memory|pids|cpu)\t[1-9]`).MatchString(e.Read("/proc/cgroups"))
		report := e.Opty("doctor").OK().Stdout
		if onV1 {
			harness.Contains(t, report, "systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=all")
		} else {
			harness.Lacks(t, report, "on cgroup v1")
		}
	})
}

// TestDoctorNamesTheFix spoils the host, but only in namespaces of its own.
func TestDoctorNamesTheFix(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.Need(t, "setpriv", "util-linux")
	for _, c := range []struct {
		name, spoil string
		status      int
		want        []string
	}{
		{"masked /proc", "mount --bind /dev/null /proc/uptime", 1, []string{"masked", "systempaths=unconfined"}},
		{"no delegation", "true", 0, []string{"not delegated", "opty setup service"}},
		{"no cgroup v2", "mount -t tmpfs none /sys/fs/cgroup", 0, []string{"cgroup v2", "systemd.unified_cgroup_hierarchy=1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			e := harness.NewAs(t, harness.Ordinary)
			cmd := e.Command("sh", "-c", c.spoil+" && exec setpriv --reuid 4242 --regid 4242 --clear-groups opty doctor")
			cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			harness.Contains(t, e.Exec(cmd).Exits(c.status).Stdout, append(c.want, "fix:")...)
		})
	}
}

func TestDoctorReportsABrokenConfig(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config("memroy = 1")
	harness.Contains(t, e.Opty("doctor").Exits(1).Stdout, "memroy", "sessions do not work here")
}

func TestSetupChecksItsFlags(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	harness.Contains(t, e.Opty("setup", "service", "--user", "a").Exits(125).Stderr, "go with --system")
	harness.Contains(t, e.Opty("setup", "service", "--main-process").Exits(125).Stderr, "goes with --client-unit")
	// The world has no user manager, whether or not the host has systemd.
	harness.Contains(t, e.Opty("setup", "service").Exits(125).Stderr, "--user NAME")
	harness.Contains(t, e.Opty("setup", "apparmor").OK().Stdout, `/`+supervisor+`" flags=(unconfined)`, "userns,")
}
