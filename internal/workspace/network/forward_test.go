package network

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"opencode-pty-supervisor/internal/policy/netrule"

	"golang.org/x/sys/unix"
)

func TestForwardsJoinBothLoopbacks(t *testing.T) {
	needIPv6(t)
	addresses := []string{"127.0.0.1:7000", "[::1]:7000"}
	for _, direction := range []string{"publish", "host port"} {
		for _, serverAddress := range addresses {
			t.Run(direction+" "+serverAddress, func(t *testing.T) {
				f := newRealFixture(t)
				grant, clients, servers := netrule.Grant{Publish: []uint16{7000}}, onHost, f.inside
				if direction == "host port" {
					grant, clients, servers = netrule.Grant{HostPorts: []uint16{7000}}, f.inside, onHost
				}
				revoke := f.grant(grant)
				wantReset(t, clients, addresses[0])
				wantRefused(t, clients, "127.0.0.2:7000")

				startServer(t, servers, serverAddress, echo)
				v4, v6 := connect(t, clients, addresses[0]), connect(t, clients, addresses[1])
				wantEcho(t, v4)
				wantEcho(t, v6)

				revoke()
				wantCut(t, v4)
				wantCut(t, v6)
				wantRefused(t, clients, addresses[0])
				wantRefused(t, clients, addresses[1])
			})
		}
	}
}

func TestForwardsWithoutIPv6(t *testing.T) {
	namespace := newNamespace(t)
	f := newFixtureIn(t, func(domain, typ int) (*os.File, error) {
		if domain == unix.AF_INET6 {
			return nil, unix.EAFNOSUPPORT
		}
		return namespace(domain, typ)
	}, nil)
	startServer(t, onHost, "127.0.0.1:7000", echo)
	f.grant(netrule.Grant{HostPorts: []uint16{7000}})
	wantEcho(t, connect(t, f.inside, "127.0.0.1:7000"))
}

func TestFailedGrantChangesNothing(t *testing.T) {
	needIPv6(t)
	f := newRealFixture(t)
	startServer(t, onHost, "[::1]:7001", echo)
	startServer(t, f.inside, "0.0.0.0:7002", echo)
	f.grant(netrule.Grant{Publish: []uint16{7003}})

	for hint, grant := range map[string]netrule.Grant{
		"in use on the host": {Publish: []uint16{7000, 7003, 7001}},
		"already listens":    {Publish: []uint16{7000}, HostPorts: []uint16{7002}},
		"both published":     {Publish: []uint16{7000}, HostPorts: []uint16{7003}},
		"resolver":           {HostPorts: []uint16{53}},
		"port 0":             {Publish: []uint16{0}},
	} {
		grant.Allow = parseAll(t, netrule.ParseRule, []string{"a.test"})
		_, err := f.Grant(grant)
		wantError(t, err, hint)
		wantRefused(t, onHost, "127.0.0.1:7000")
		wantRefused(t, onHost, "127.0.0.1:7001")
		if f.isAllowed("a.test") || !slices.Equal(f.Published(), []uint16{7003}) {
			t.Errorf("%s: part of the grant is in force", hint)
		}
	}
}

func TestListeningPorts(t *testing.T) {
	needIPv6(t)
	for _, address := range []string{"127.0.0.1:7002", "[::1]:7002", "[::1]:7001"} {
		startServer(t, onHost, address, echo)
	}
	connect(t, onHost, "127.0.0.1:7002")

	if got := ListeningPorts([]string{filepath.Join(t.TempDir(), "gone"), "/proc/self"}); !slices.Equal(got, []uint16{7001, 7002}) {
		t.Errorf("got %v", got)
	}
}
