package workspace

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/workspace/network"
)

// After a burst, finding out who was refused takes a tenth of a processor at most.
const blameBurst, blameLeisure = 200 * time.Millisecond, 10

// A roll has the leases of a workspace, so that a denial reaches only the session that met it.
type roll struct {
	mu     sync.Mutex
	leases []*Lease // the oldest first
	// spent is the time until which the looking so far is paid for.
	spent time.Time
}

func (r *roll) add(l *Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases = append(r.leases, l)
}

func (r *roll) remove(l *Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases = slices.DeleteFunc(r.leases, func(other *Lease) bool { return other == l })
}

func (r *roll) list() []*Lease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.leases)
}

// denied looks for the client's socket, which is open until the gateway has answered. Without one,
// it goes by which commands name what was refused. If none does, a complaint may still claim the denial.
func (r *roll) denied(d network.Denial, client network.Client) {
	began := time.Now()
	r.mu.Lock()
	leases, isTired := slices.Clone(r.leases), r.spent.After(began)
	r.mu.Unlock()
	if isTired {
		return
	}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.spent = slices.MaxFunc([]time.Time{r.spent, began.Add(-blameBurst * blameLeisure)}, time.Time.Compare).Add(time.Since(began) * blameLeisure)
	}()

	find := client.Finder()
	var naming []*Lease
	for _, l := range slices.Backward(leases) {
		processes := l.Launcher.Processes()
		if process := find(processes); process != "" {
			l.terms.Observer.Denied(d, argvOf(process))
			return
		}
		names := func(process string) bool { return d.IsMentioned(strings.Join(argvOf(process), " ")) }
		if len(leases) == 1 || d.IsMentioned(l.command) || slices.ContainsFunc(processes, names) {
			naming = append(naming, l)
		}
	}
	for _, l := range naming {
		l.terms.Observer.Denied(d, nil)
	}
}

func argvOf(process string) []string {
	file, err := os.Open(process + "/cmdline")
	if err != nil {
		return nil
	}
	defer file.Close()
	line := make([]byte, maxCommand)
	n, _ := file.Read(line)
	return strings.Split(string(line[:n]), "\x00")
}

// maxCommand is how much of a command is searched.
const maxCommand = 4096

func startOf(argv []string) string {
	var line strings.Builder
	for _, arg := range argv {
		line.WriteString(arg[:min(len(arg), maxCommand)] + " ")
		if line.Len() > maxCommand {
			break
		}
	}
	return line.String()
}
