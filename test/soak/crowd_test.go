package soak

import (
	"errors"
	"strconv"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
)

func TestCostGrowsNoFasterThanTheCrowd(t *testing.T) {
	few, many := size(10, 200), size(60, 2000)
	costs := map[int]map[string]float64{}
	for _, count := range []int{few, many} {
		if !t.Run(strconv.Itoa(count), func(t *testing.T) { costs[count] = crowd(t, count) }) {
			return
		}
	}
	for name, small := range costs[few] {
		t.Logf("%s for a session: %.2f among %d, %.2f among %d", name, small, few, costs[many][name], many)
		// Cost that grew with the square would be many/few times as much. CPU time
		// needs the long form's numbers to stand out from the machine's noise.
		limit := 1.5 * small
		if name == cpuCost {
			limit = 3 * small
		}
		if costs[many][name] > limit && (full || name != cpuCost) {
			t.Errorf("%s grows faster than the number of sessions", name)
		}
	}
}

const cpuCost = "ms of the supervisor's CPU"

// crowd runs so many sessions at once, and returns what each cost.
func crowd(t *testing.T, count int) map[string]float64 {
	r := newRig(t, "--max-sessions", strconv.Itoa(count))
	before := r.baseline()
	pssBefore := r.treeMemory()
	cpuBefore, err := r.process.CPU()
	harness.Must(t, err)

	targets := make([]api.Target, count)
	inParallel(t, count, func(i int) (err error) {
		targets[i], err = r.background(r.dir, `echo ready; read line; echo "got $line"; read line`)
		return err
	})
	peak, pss := r.holdings(), r.treeMemory()
	harness.Equal(t, peak.Sessions, count)
	if err := r.served(); err == nil || err.Error() != "session limit reached" {
		t.Fatalf("one session more gave: %v", err)
	}
	inParallel(t, count, func(i int) error {
		word := strconv.Itoa(i)
		return errors.Join(r.ask(api.OpSend, api.Send{Target: targets[i], Data: []byte(word + "\n")}, &api.None{}), r.await(targets[i], "^got "+word+"$"))
	})
	inParallel(t, count, func(i int) error { return r.remove(targets[i]) })
	cpu, err := r.process.CPU()
	harness.Must(t, err)
	r.returnsTo(before)

	each := func(total float64) float64 { return total / float64(count) }
	return map[string]float64{
		"processes":   each(float64(peak.Processes - before.Processes)),
		"descriptors": each(float64(peak.Descriptors - before.Descriptors)),
		"goroutines":  each(float64(peak.Goroutines - before.Goroutines)),
		"cgroups":     each(float64(peak.Cgroups - before.Cgroups)),
		"MB of PSS":   each(float64(pss-pssBefore) / 1e6),
		cpuCost:       each((cpu - cpuBefore).Seconds() * 1000),
	}
}

func (r *rig) treeMemory() (total int64) {
	for _, p := range census.Tree(r.process.PID) {
		pss, _ := p.Memory("Pss") // a spare may be coming or going
		total += pss
	}
	return total
}

func TestMemoryIsFlatUnderFloods(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.baseline()
	megabytes := strconv.Itoa(size(30, 100))
	floods := []string{
		"yes 'a line of ordinary length, such as a compiler might print in its log'",
		"tr '\\0' x < /dev/zero",                         // a line that never ends
		"{ printf '\\033]0;'; tr '\\0' x < /dev/zero; }", // a title that never ends
	}
	for _, flood := range floods {
		target, err := r.background(r.dir, flood+" | head -c "+megabytes+"M; printf '\\007\\nready\\n'; read line")
		harness.Must(t, err)
		if now := r.memory(); now > before.memory+memorySlack {
			t.Fatalf("%s grew the supervisor from %d to %d KiB", flood, before.memory>>10, now>>10)
		}
		harness.Must(t, r.remove(target))
	}
	r.returnsTo(before)
}
