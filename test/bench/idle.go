package main

import (
	"errors"
	"time"

	"opencode-pty-supervisor/test/census"
)

const (
	idleSessions = 20
	idleWindow   = 5 * time.Second
)

// idle charges the sessions with all that the supervisor's tree grows by: their
// commands, their launchers, and the supervisor itself.
func idle(w *world) ([]row, error) {
	before, _, err := w.usage(time.Second)
	if err != nil {
		return nil, err
	}
	for range idleSessions {
		if _, err := w.output(w.opty("start", "--", "sh", "-c", "echo waiting; read line")...); err != nil {
			return nil, err
		}
	}
	after, start, err := w.usage(2 * time.Second)
	if err != nil {
		return nil, err
	}
	_, end, err := w.usage(idleWindow)
	if err != nil {
		return nil, err
	}
	return []row{
		{measure: "an idle background session, PSS", unit: "MB", figure: float64(after-before) / idleSessions / 1e6, atMost: 2},
		// One part in 10,000 stands for none: the Go runtime wakes now and then.
		{measure: "CPU of a supervisor and 20 sessions, all idle", unit: "ms/s", figure: (end - start).Seconds() * 1000 / idleWindow.Seconds(), atMost: 0.1},
	}, nil
}

// usage adds up the supervisor's tree after a pause.
func (w *world) usage(pause time.Duration) (pss int64, cpu time.Duration, err error) {
	time.Sleep(pause)
	for _, p := range census.Tree(w.supervisor.Process.Pid) {
		memory, memoryErr := p.Memory("Pss")
		used, cpuErr := p.CPU()
		pss, cpu, err = pss+memory, cpu+used, errors.Join(err, memoryErr, cpuErr)
	}
	return pss, cpu, err
}
