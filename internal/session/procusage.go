package session

import (
	"os"
	"strconv"
	"strings"
)

// procUsage adds up a session's processes, for a host whose cgroups do not. Memory
// that they share counts once for each.
func procUsage(proc string) (cpuMs, memoryBytes *int64) {
	// Positions in /proc/PID/stat, counted from after the command's name.
	const ownTimes, childTimes, endOfTimes, resident = 11, 13, 15, 21
	const msPerTick = 10
	entries, err := os.ReadDir(proc)
	if err != nil {
		return nil, nil
	}
	var ticks, pages int64
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile(proc + "/" + entry.Name() + "/stat")
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) <= resident {
			continue
		}
		if pid == 1 { // the launcher, of which only what it has reaped is the session's
			ticks += sum(fields[childTimes:endOfTimes]...)
			continue
		}
		ticks, pages = ticks+sum(fields[ownTimes:endOfTimes]...), pages+sum(fields[resident])
	}
	return new(ticks * msPerTick), new(pages * int64(os.Getpagesize()))
}

func sum(numbers ...string) (total int64) {
	for _, text := range numbers {
		n, _ := strconv.ParseInt(text, 10, 64)
		total += n
	}
	return total
}
