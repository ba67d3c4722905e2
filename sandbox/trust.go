package sandbox

import (
	"os"
	"sync"
)

// trustDomains has a user namespace for each Plan.Trust that a launcher is using. The
// kernel lets processes of one user namespace inspect each other. Those of two siblings
// can only list and signal each other.
type trustDomains struct {
	mu      sync.Mutex
	byTrust map[string]*trustDomain
}

type trustDomain struct {
	namespace *os.File
	users     int
}

// join returns the namespace for a trust, and calls create if there is none.
func (d *trustDomains) join(trust string, create func() (*os.File, error)) (*os.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byTrust[trust] == nil {
		namespace, err := create()
		if err != nil {
			return nil, err
		}
		d.byTrust[trust] = &trustDomain{namespace: namespace}
	}
	d.byTrust[trust].users++
	return d.byTrust[trust].namespace, nil
}

func (d *trustDomains) leave(trust string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	domain := d.byTrust[trust]
	if domain.users--; domain.users == 0 {
		closeAll(domain.namespace)
		delete(d.byTrust, trust)
	}
}
