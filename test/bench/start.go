package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/wire"
)

const (
	apart = 20 * time.Millisecond
	noOp  = "/bin/true"
)

// systemDirs are what the other sandboxes get read-only, if they exist.
var systemDirs = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"}

func (w *world) bubblewrap() trial {
	argv := []string{"bwrap", "--unshare-all"}
	for _, dir := range systemDirs {
		if target, err := os.Readlink(dir); err == nil {
			argv = append(argv, "--symlink", target, dir)
		} else if _, err := os.Stat(dir); err == nil {
			argv = append(argv, "--ro-bind", dir, dir)
		}
	}
	return w.timed(append(argv, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", w.project, w.project, noOp)...)
}

// versusBubblewrap fills in a row's figures.
func (w *world) versusBubblewrap(r row, rounds int, subject, baseline block) ([]row, error) {
	if err := need("bwrap"); err != nil {
		return nil, err
	}
	m, err := w.interleave(rounds, subject, baseline)
	if err != nil {
		return nil, err
	}
	r.unit, r.figure, r.against, r.baseline = "ms", m[0], "bubblewrap", m[1]
	return []row{r}, nil
}

// atWork makes the project like one that an agent works in: 10,000 committed files, one of
// them protected, and a history that is up to date.
func (w *world) atWork() error {
	if err := errors.Join(w.plantSources(10_000), os.WriteFile(w.project+"/.mcp.json", []byte("{}\n"), 0o644)); err != nil {
		return err
	}
	if err := w.run(w.command("sh", "-ec", "git add -A; git commit -qm first; sync")); err != nil {
		return err
	}
	return w.saveAll()
}

func (w *world) asAgentsRun() trial {
	return w.timed(w.opty("run", "--project", w.project, "--", noOp)...)
}

func runApart(w *world) ([]row, error) {
	if err := w.atWork(); err != nil {
		return nil, err
	}
	return w.versusBubblewrap(row{measure: "`opty run --project DIR -- /bin/true`, 20 ms apart", atMost: 0.65}, 20,
		series(10, apart, w.asAgentsRun()), series(10, apart, w.bubblewrap()))
}

// runBackToBack takes the mean of a burst as one sample. A median of single runs
// would hide those that wait for a spare.
func runBackToBack(w *world) ([]row, error) {
	if err := w.atWork(); err != nil {
		return nil, err
	}
	burst := func(t trial) block {
		return single(func() (mean float64, _ error) {
			samples, err := series(40, 0, t)()
			for _, sample := range samples {
				mean += sample / float64(len(samples))
			}
			return mean, err
		})
	}
	return w.versusBubblewrap(row{measure: "the same, back to back", atMost: 0.8}, 11, burst(w.asAgentsRun()), burst(w.bubblewrap()))
}

func firstCommand(w *world) ([]row, error) {
	inNewProject := func() (_ float64, err error) {
		cmd := w.command(w.opty("run", "--no-history", "--", noOp)...)
		if cmd.Dir, err = w.newProject(); err != nil {
			return 0, err
		}
		time.Sleep(apart)
		return w.clock(cmd)
	}
	return w.versusBubblewrap(row{measure: "first command in a new project, with `--no-history`", atMost: 3}, 10,
		series(5, apart, inNewProject), series(5, apart, w.bubblewrap()))
}

func startToExit(w *world) ([]row, error) {
	if err := w.atWork(); err != nil {
		return nil, err
	}
	onSocket := func() (float64, error) { return w.startOnSocket(func([]byte) error { return nil }, noOp) }
	m, err := w.interleave(20, series(10, apart, onSocket), series(10, apart, forkAndExec))
	if err != nil {
		return nil, err
	}
	return []row{{measure: "Start to Exit on the socket", unit: "ms", figure: m[0], against: "fork and exec", baseline: m[1], atMost: 1.5}}, nil
}

// startOnSocket returns the time from sending Start to having read Exit.
func (w *world) startOnSocket(show func([]byte) error, argv ...string) (float64, error) {
	dir, err := client.OpenDir(w.project)
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(dir.Fd()), &stat); err != nil {
		return 0, err
	}
	payload, err := wire.Start{Device: stat.Dev, Inode: stat.Ino, Argv: argv}.MarshalBinary()
	if err != nil {
		return 0, err
	}
	conn, err := w.dial()
	if err != nil {
		return 0, err
	}
	defer conn.Close()

	start := time.Now()
	if err := conn.Send(wire.TypeStart, payload, dir); err != nil {
		return 0, err
	}
	exit, err := conn.Stream(show)
	elapsed := millisecondsSince(start)
	if err == nil && exit.Status() != 0 {
		err = fmt.Errorf("%s gave status %d", argv[0], exit.Status())
	}
	return elapsed, err
}

func forkAndExec() (float64, error) {
	start := time.Now()
	pid, err := syscall.ForkExec(noOp, []string{noOp}, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})
	if err == nil {
		_, err = syscall.Wait4(pid, nil, 0, nil)
	}
	return millisecondsSince(start), err
}
