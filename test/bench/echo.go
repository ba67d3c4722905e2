package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	// The key and the prompt occur in no control sequence that tmux or opty sends.
	key, prompt = "*", "ready"
	// The program echoes, not the kernel. It ends after a block of keys, one
	// before and one after.
	keysInBlock = 50
	echoProgram = "stty raw -echo; printf " + prompt + "; exec dd bs=1 count=52 status=none"
	floodScript = "exec yes compiled src/components/widget/index.ts in 12 ms, no warnings"
)

func echoAlone(w *world) ([]row, error)       { return w.echo("", false) }
func echoBesideFlood(w *world) ([]row, error) { return w.echo(", beside a flood", true) }

// echo lets the flood run only during its own side's blocks, in a detached
// session of the same supervisor or tmux server.
func (w *world) echo(suffix string, flood bool) ([]row, error) {
	if err := need("tmux"); err != nil {
		return nil, err
	}
	tmux := func(args ...string) []string {
		return append([]string{"tmux", "-S", w.dir + "/tmux.sock", "-f", "/dev/null"}, args...)
	}
	if _, err := w.output(tmux("start-server", ";", "set", "-g", "exit-empty", "off", ";", "set", "-g", "status", "off")...); err != nil {
		return nil, err
	}
	defer w.cleanUp(tmux("kill-server")...)

	beside := func(start, stop []string, keys block) block {
		if !flood {
			return keys
		}
		return func() ([]float64, error) {
			id, err := w.output(start...)
			if err != nil {
				return nil, err
			}
			samples, err := keys()
			_, stopErr := w.output(append(stop, id)...)
			return samples, errors.Join(err, stopErr)
		}
	}
	besideOpty := func(keys block) block {
		return beside(w.opty("start", "--", "sh", "-c", floodScript), w.opty("kill", "--cleanup"), keys)
	}
	attached := func() ([]float64, error) {
		id, err := w.output(w.opty("start", "--", "sh", "-c", echoProgram)...)
		if err != nil {
			return nil, err
		}
		return w.keystrokes(w.opty("attach", id)...)()
	}
	m, err := w.interleave(6,
		beside(tmux("new-session", "-dP", "-x120", "-y40", floodScript), tmux("kill-session", "-t"), w.keystrokes(tmux("new-session", echoProgram)...)),
		besideOpty(w.keystrokes(w.opty("run", "--", "sh", "-c", echoProgram)...)),
		besideOpty(attached))
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, command := range []string{"run", "attach"} {
		rows = append(rows, row{measure: "keystroke to echo, `opty " + command + "`" + suffix, unit: "ms", figure: m[i+1], against: "tmux", baseline: m[0], atMost: 1})
	}
	return rows, nil
}

// keystrokes types into a command on a terminal, at a pace that tmux does not
// take for a paste.
func (w *world) keystrokes(argv ...string) block {
	return func() ([]float64, error) {
		cmd := w.command(argv...)
		master, err := startOnTerminal(cmd)
		if err != nil {
			return nil, err
		}
		defer master.Close()
		if err := expect(master, prompt); err != nil {
			return nil, errors.Join(err, cmd.Wait())
		}
		time.Sleep(rest)
		samples, err := series(keysInBlock, 5*time.Millisecond, func() (float64, error) {
			start := time.Now()
			_, err := master.WriteString(key)
			if err == nil {
				err = expect(master, key)
			}
			return millisecondsSince(start), err
		})()
		_, _ = master.WriteString(key)
		_, _ = io.Copy(io.Discard, master)
		return samples, errors.Join(err, cmd.Wait())
	}
}

func expect(master *os.File, text string) error {
	var seen []byte
	for buffer := make([]byte, 4096); !bytes.Contains(seen, []byte(text)); {
		n, err := master.Read(buffer)
		if err != nil {
			return fmt.Errorf("%q did not come after %q: %w", text, seen, err)
		}
		seen = append(seen, buffer[:n]...)
	}
	return nil
}
