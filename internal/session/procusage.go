package session

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// procUsage adds up a session's processes, for a host whose cgroups do not. Memory
// that they share counts once for each.
func procUsage(processes []string) (cpuMs, memoryBytes *int64) {
	// Positions in /proc/PID/stat, counted from after the command's name.
	const times, endOfTimes, resident = 11, 15, 21
	const msPerTick = 10
	var ticks, pages int64
	for _, dir := range processes {
		stat, _ := os.ReadFile(dir + "/stat")
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > resident {
			ticks, pages = ticks+sum(fields[times:endOfTimes]...), pages+sum(fields[resident])
		}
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
