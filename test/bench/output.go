package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/creack/pty"
)

const logLines = 400_000

// writeLog makes 32 MB of what a build prints, and returns the size.
func (w *world) writeLog() (int, error) {
	var log bytes.Buffer
	for i := range logLines {
		fmt.Fprintf(&log, "\x1b[32m%7d\x1b[0m compiled src/components/widget/index.ts in 12 ms, no warnings\n", i)
	}
	return log.Len(), os.WriteFile(w.project+"/log", log.Bytes(), 0o644)
}

// rate turns a trial's milliseconds into MB/s. The command's start is included.
func rate(size int, t trial) block {
	return single(func() (float64, error) {
		ms, err := t()
		return float64(size) / ms / 1000, err
	})
}

func ptyOutput(w *world) ([]row, error) {
	if err := need("script"); err != nil {
		return nil, err
	}
	size, err := w.writeLog()
	if err != nil {
		return nil, err
	}
	size += logLines // a terminal adds a carriage return to each
	onTerminal := func(argv ...string) trial {
		return func() (float64, error) {
			cmd, start := w.command(argv...), time.Now()
			master, err := startOnTerminal(cmd)
			if err != nil {
				return 0, err
			}
			defer master.Close()
			err = errors.Join(drain(master, size), cmd.Wait())
			return millisecondsSince(start), err
		}
	}
	onSocket := func() (float64, error) {
		got := 0
		ms, err := w.startOnSocket(func(output []byte) error { got += len(output); return nil }, "cat", "log")
		return ms, errors.Join(err, checkSize(got, size))
	}
	inBackground := func() (float64, error) {
		start := time.Now()
		id, err := w.output(w.opty("start", "--", "cat", "log")...)
		if err == nil {
			_, err = w.output(w.opty("wait", id)...)
		}
		return millisecondsSince(start), err
	}
	m, err := w.interleave(7, rate(size, onTerminal("cat", "log")),
		rate(size, onTerminal(w.opty("run", "--", "cat", "log")...)), rate(size, w.watched), rate(size, onSocket), rate(size, inBackground),
		rate(size, onTerminal("script", "-qc", "cat log", "/dev/null")))
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, how := range []string{"through `opty run` to a terminal", "while `opty attach` watches", "to a client on the socket", "in the background"} {
		rows = append(rows, row{measure: "PTY output " + how, unit: "MB/s", figure: m[i+1], against: "read loop", baseline: m[0], atLeast: 0.85})
	}
	return append(rows, row{measure: "for scale: PTY output through `script` to a terminal", unit: "MB/s", figure: m[5], against: "read loop", baseline: m[0]}), nil
}

// watched checks no size: a watcher that falls behind skips ahead.
func (w *world) watched() (float64, error) {
	id, err := w.output(w.opty("start", "--", "sh", "-c", "printf "+prompt+"; read line; exec cat log")...)
	if err != nil {
		return 0, err
	}
	cmd := w.command(w.opty("attach", id)...)
	master, err := startOnTerminal(cmd)
	if err != nil {
		return 0, err
	}
	defer master.Close()
	err = expect(master, prompt)
	start := time.Now()
	_, _ = master.WriteString("\n")
	_ = drain(master, 0)
	err = errors.Join(err, cmd.Wait())
	return millisecondsSince(start), err
}

func pipeOutput(w *world) ([]row, error) {
	const copies = 16
	size, err := w.writeLog()
	if err != nil {
		return nil, err
	}
	size *= copies
	piped := func(merged bool, argv ...string) trial {
		return func() (float64, error) {
			reader, writer, err := os.Pipe()
			if err != nil {
				return 0, err
			}
			defer reader.Close()
			cmd, start := w.command(append(argv, slices.Repeat([]string{"log"}, copies)...)...), time.Now()
			if cmd.Stdout = writer; merged {
				cmd.Stderr = writer
			}
			if err := errors.Join(cmd.Start(), writer.Close()); err != nil {
				return 0, err
			}
			err = errors.Join(drain(reader, size), w.explain(cmd, cmd.Wait()))
			return millisecondsSince(start), err
		}
	}
	inside := w.opty("run", "--", "cat")
	m, err := w.interleave(9, rate(size, piped(false, "sh", "-c", `cat "$@" | cat`, "sh")), rate(size, piped(false, inside...)), rate(size, piped(true, inside...)))
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, how := range []string{"", ", with `2>&1`"} {
		rows = append(rows, row{measure: "pipe output" + how, unit: "MB/s", figure: m[i+1], against: "one more `cat`", baseline: m[0], atLeast: 0.7})
	}
	return rows, nil
}

func startOnTerminal(cmd *exec.Cmd) (*os.File, error) {
	cmd.Stderr = nil // the terminal, then
	return pty.StartWithSize(cmd, &pty.Winsize{Cols: 120, Rows: 40})
}

// drain is the plain read loop: blocking reads, until the end.
func drain(from *os.File, want int) error {
	fd, buffer, got := int(from.Fd()), make([]byte, 128<<10), 0
	for {
		n, err := syscall.Read(fd, buffer)
		if n <= 0 && !errors.Is(err, syscall.EINTR) {
			return checkSize(got, want)
		}
		got += max(n, 0)
	}
}

func checkSize(got, want int) error {
	if got != want {
		return fmt.Errorf("%d bytes of output arrived, not %d", got, want)
	}
	return nil
}
