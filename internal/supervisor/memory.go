package supervisor

import (
	"runtime"
	"runtime/debug"
	"time"
)

// After a quiet spell, a heap above restingHeap is trimmed.
const (
	quietSpell  = 2 * time.Second
	restingHeap = 8 << 20
)

// trimHeap gives back what a burst took. Left alone, an idle Go program keeps it
// for minutes.
func trimHeap() {
	var stats runtime.MemStats
	if runtime.ReadMemStats(&stats); stats.HeapSys+stats.StackSys-stats.HeapReleased > restingHeap {
		runtime.GC() // the first only ages what the pools hold
		debug.FreeOSMemory()
	}
}
