package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/internal/version"
	"opencode-pty-supervisor/wire"
)

// probeScript reports from inside, as "name: value" lines. $1 is a file beside
// the project, which must be out of sight.
const probeScript = `
for ns in user mnt pid net ipc uts; do echo "$ns: $(readlink /proc/self/ns/$ns)"; done
cat /proc/self/status
test -e "$1" || echo "outside: hidden"
echo >written && echo "project: writable"
test -w /usr || echo "system: read-only"
`

const fixReport = "This should not happen: do not rely on this installation, and report it with the output of `opty doctor --json`"

// diagnose stops at the first check that the later ones depend on.
func diagnose() *diagnosis {
	var host unix.Utsname
	_ = unix.Uname(&host)
	d := &diagnosis{Version: version.Version, Kernel: unix.ByteSliceToString(host.Release[:])}
	d.Socket, _ = socket.Path() // an error comes again from the request
	if supervisor, ok := d.checkSupervisor(); ok {
		d.checkLimits(supervisor, d.checkSession())
	}
	d.Verdict = d.judge()
	return d
}

func (d *diagnosis) pass(name string, required bool, detail string) {
	d.Checks = append(d.Checks, finding{Name: name, OK: true, Required: required, Detail: detail})
}

// fail takes a message as opty's errors are written: the cause, then a sentence with the fix.
func (d *diagnosis) fail(name string, required bool, message string) {
	cause, fix, found := strings.Cut(message, ". ")
	if !found {
		cause, fix, _ = strings.Cut(message, "; ")
	}
	d.Checks = append(d.Checks, finding{Name: name, Required: required, Detail: cause, Fix: fix})
}

func (d *diagnosis) checkSupervisor() (s api.Status, ok bool) {
	// The limit counts only for a supervisor that has stalled, which is a finding at once.
	if err := (client.Request{Op: api.OpStatus, Params: api.None{}, Start: true, Limit: time.Millisecond}).Call(&s); err != nil {
		message := strings.TrimPrefix(err.Error(), client.ErrStalled.Error()+", and ")
		if strings.Contains(message, "serves only") {
			message += ". It is pinned to one client, so ask from there; or set OPTY_SOCKET to another path, to check this host with a second supervisor"
		}
		d.fail("supervisor", true, message)
		return s, false
	}
	how := "a service"
	if s.OnDemand {
		how = "started on demand"
	}
	if s.ClientUnit != "" {
		how += " pinned to " + s.ClientUnit
	}
	d.pass("supervisor", true, fmt.Sprintf("process %d, %s, on %s; %d of %d sessions", s.PID, how, d.Socket, s.Sessions, s.MaxSessions))
	if s.Version != version.Version {
		d.fail("build", false, fmt.Sprintf("the supervisor is %s and opty is %s. Once no session is needed, run `opty shutdown` or restart the service", s.Version, version.Version))
	}
	return s, true
}

// checkSession returns what the exit record says was in force, or nil if there was none.
func (d *diagnosis) checkSession() *wire.Protections {
	seen, exit, err := probeSession()
	if err != nil {
		d.fail("session", true, err.Error())
		return nil
	}
	d.pass("session", true, "a command ran on a terminal")
	for _, check := range []struct {
		name   string
		holds  bool
		detail string
	}{
		{"namespaces", isApart(seen, "user", "mnt", "pid", "ipc", "uts"), "its own users, mounts, processes, IPC and host name"},
		{"files", seen["outside"] == "hidden" && seen["project"] == "writable" && seen["system"] == "read-only", "the project is writable, the system read-only, the rest absent"},
		{"network", isApart(seen, "net"), "its own loopback, and only the hosts that you allow"},
		{"privileges", seen["NoNewPrivs"] == "1" && seen["CapBnd"] == "0000000000000000" && seen["CapPrm"] == seen["CapBnd"], "no capabilities, and no way to gain any"},
		{"seccomp", seen["Seccomp"] == "2" && exit.Protections.Seccomp, "system calls are filtered"},
	} {
		if check.holds {
			d.pass(check.name, true, check.detail)
		} else {
			d.fail(check.name, true, "not seen in the session: "+check.detail+". "+fixReport)
		}
	}
	return &exit.Protections
}

func isApart(seen map[string]string, namespaces ...string) bool {
	for _, name := range namespaces {
		if ours, err := os.Readlink("/proc/self/ns/" + name); err != nil || seen[name] == ours || !strings.HasPrefix(seen[name], name+":[") {
			return false
		}
	}
	return true
}

func (d *diagnosis) checkLimits(s api.Status, in *wire.Protections) {
	memory, pids, cpu := "can be limited", "can be limited", "can be limited with --cpus"
	if in != nil && in.MemoryBytes > 0 {
		memory = fmt.Sprintf("%d MiB for a session", in.MemoryBytes>>20)
	}
	if in != nil && in.Pids > 0 {
		pids = fmt.Sprintf("%d tasks for a session", in.Pids)
	}
	if in != nil && in.CPUs > 0 {
		cpu = fmt.Sprintf("%g processors for a session", in.CPUs)
	}
	for _, limit := range [][2]string{{"cgroup", "one for each session"}, {"memory", memory}, {"pids", pids}, {"cpu", cpu}} {
		if cause, missing := s.Unenforced[limit[0]]; missing {
			d.fail(limit[0], false, cause)
		} else {
			d.pass(limit[0], false, limit[1])
		}
	}
}

// probeSession runs probeScript in a throw-away project and workspace.
func probeSession() (seen map[string]string, exit wire.Exit, err error) {
	outside, err := os.MkdirTemp("", "opty-doctor-")
	if err != nil {
		return nil, exit, fmt.Errorf("%w. Set TMPDIR to a directory that you can write", err)
	}
	defer os.RemoveAll(outside)
	if outside, err = absolute(outside); err != nil {
		return nil, exit, err
	}
	project, canary := outside+"/project", outside+"/canary"
	if err := errors.Join(os.Mkdir(project, 0o700), os.WriteFile(canary, nil, 0o600)); err != nil {
		return nil, exit, err
	}
	dir, err := client.OpenDir(project)
	if err != nil {
		return nil, exit, err
	}
	defer dir.Close()

	launch := api.Launch{
		Flags: api.Flags{Scope: api.Scope{Project: project}, Private: true},
		Argv:  api.Strings{"/bin/sh", "-c", probeScript, "opty-doctor", canary}, Environ: os.Environ(), Title: "opty doctor", TimeoutMs: 60_000,
	}
	// Not by --no-history, which an older supervisor would refuse.
	defer func() {
		_ = client.Request{Op: api.OpClean, Params: api.Clean{Scope: launch.Scope, History: true}, Dir: dir}.Call(&api.Cleaned{})
	}()
	var started api.Started
	conn, _, err := client.Request{Op: api.OpRun, Params: launch, Dir: dir, Start: true, Limit: time.Minute}.Open(&started)
	if err != nil {
		return nil, exit, err
	}
	defer conn.Close()
	if started.ExecStatus != 0 {
		return nil, exit, errors.New(strings.Join(started.Notices, "; "))
	}
	var output bytes.Buffer
	if exit, err = conn.Stream(func(data []byte) error { output.Write(data); return nil }); err != nil {
		return nil, exit, err
	}
	if exit.Result != wire.ResultSuccess && exit.Result != wire.ResultExitCode {
		return nil, exit, fmt.Errorf("the session ended as %s; %s", exit.Result, strings.Join(exit.Notices, "; "))
	}
	seen = map[string]string{}
	for line := range strings.Lines(output.String()) {
		name, value, _ := strings.Cut(line, ":")
		seen[name] = strings.TrimSpace(value)
	}
	return seen, exit, nil
}
