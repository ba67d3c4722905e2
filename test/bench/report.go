package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
)

// A row is one line of the table. Its target, atMost or atLeast, bounds the
// ratio, or the figure itself if there is no baseline. Some rows have none.
type row struct {
	measure, unit   string
	figure          float64
	against         string
	baseline        float64
	atMost, atLeast float64
}

func (r row) score() float64 {
	if r.against == "" {
		return r.figure
	}
	return r.figure / r.baseline
}

func (r row) hasTarget() bool { return r.atMost > 0 || r.atLeast > 0 }

func (r row) met() bool { return r.score() >= r.atLeast && (r.atMost == 0 || r.score() <= r.atMost) }

func (r row) cells() []string {
	var baseline, ratio, target, result string
	if r.atMost > 0 {
		target = fmt.Sprint("at most ", r.atMost)
	} else if r.atLeast > 0 {
		target = fmt.Sprint("at least ", r.atLeast)
	}
	if r.against == "" && r.hasTarget() {
		target += " " + r.unit
	} else if r.against != "" {
		baseline, ratio = r.against+", "+quantity(r.baseline, r.unit), fmt.Sprintf("%.2f", r.score())
	}
	if r.hasTarget() {
		result = map[bool]string{true: "met", false: "**missed**"}[r.met()]
	}
	return []string{r.measure, quantity(r.figure, r.unit), baseline, ratio, target, result}
}

// quantity keeps about three digits.
func quantity(value float64, unit string) string {
	decimals := 3
	for limit := 1.0; decimals > 0 && value >= limit; limit *= 10 {
		decimals--
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + " " + unit
}

type report struct {
	rows []row
	// absent says which benchmarks gave no row, and why.
	absent []string
	// unenforced names what sessions lacked, of a cgroup and its limits. Writing a limit takes time.
	unenforced []string
}

func (r *report) askForLimits(w *world) ([]row, error) {
	conn, err := w.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var status api.Status
	_, err = conn.Do(client.Request{Op: api.OpStatus, Params: api.None{}}, &status)
	r.unenforced = slices.Sorted(maps.Keys(status.Unenforced))
	return nil, err
}

func (r *report) markdown() string {
	lines := []string{"| Measure | Figure | Baseline | Ratio | Target | Result |", "|---|--:|--:|--:|---|---|"}
	for _, row := range r.rows {
		lines = append(lines, "| "+strings.Join(row.cells(), " | ")+" |")
	}
	lines = append(lines, "", machine()+" Limits that were not enforced: "+cmp.Or(strings.Join(r.unenforced, ", "), "none")+".")
	for _, reason := range r.absent {
		lines = append(lines, "", "Not measured, "+reason)
	}
	return strings.Join(lines, "\n") + "\n"
}

func machine() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			model = strings.TrimSpace(value)
		}
	}
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%d CPUs (%s), Linux %s, %s, as uid %d.", runtime.NumCPU(), model, strings.TrimSpace(string(release)), runtime.Version(), os.Geteuid())
}
