package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/test/census"
)

const (
	idleSessions = 200
	idleWindow   = 5 * time.Second
)

// idle charges the sessions with all that the supervisor's tree grows by: their
// commands, their launchers, and the supervisor itself. The kernel's share is taken from
// the whole machine, so it needs many sessions to stand out.
func idle(w *world) ([]row, error) {
	before, _, err := w.usage(3 * time.Second)
	kernelBefore, kernelErr := kernelMemory()
	if err := errors.Join(err, kernelErr); err != nil {
		return nil, err
	}
	for range idleSessions {
		if _, err := w.output(w.opty("start", "--", "sh", "-c", "echo waiting; read line")...); err != nil {
			return nil, err
		}
	}
	after, start, err := w.usage(4 * time.Second)
	kernelAfter, kernelErr := kernelMemory()
	if err := errors.Join(err, kernelErr); err != nil {
		return nil, err
	}
	_, end, err := w.usage(idleWindow)
	if err != nil {
		return nil, err
	}
	return []row{
		{measure: "an idle background session, kernel memory included", unit: "MB", figure: float64(after-before+kernelAfter-kernelBefore) / idleSessions / 1e6, atMost: 0.6},
		{measure: "of that, PSS", unit: "MB", figure: float64(after-before) / idleSessions / 1e6},
		// One part in 10,000 stands for none: the Go runtime wakes now and then.
		{measure: "CPU of a supervisor and 200 sessions, all idle", unit: "ms/s", figure: (end - start).Seconds() * 1000 / idleWindow.Seconds(), atMost: 0.1},
	}, nil
}

// kernelMemory adds up what the kernel has allocated for itself.
func kernelMemory() (total int64, err error) {
	meminfo, err := os.ReadFile("/proc/meminfo")
	for line := range strings.Lines(string(meminfo)) {
		var name string
		var kib int64
		// VmallocUsed includes the kernel's stacks.
		if _, _ = fmt.Sscan(line, &name, &kib); slices.Contains([]string{"Slab:", "VmallocUsed:", "PageTables:", "Percpu:"}, name) {
			total += kib << 10
		}
	}
	return total, err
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
