package network

import (
	"path/filepath"
	"testing"

	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

func TestSessionsOfAProjectShareLoopback(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		needIPv6(t)
		for address, port := range map[string]string{"127.0.0.1": "3000", "::1": "3001"} {
			sessionServer(e, address, port)
			for _, host := range []string{address, "localhost"} {
				harness.Equal(t, e.Inside(get(host, port)).OK().Stdout, "session")
			}
		}
	})
}

func TestOtherWorkspacesHaveTheirOwnLoopback(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		sessionServer(e, "127.0.0.1", "3000")
		other := filepath.Dir(e.Write("~/code/other/file", ""))
		harness.Equal(t, e.Inside(get("localhost", "3000")).OK().Stdout, "session")
		for _, flags := range [][]string{{"--project", other}, {"--private"}, {"--profile", "browser"}} {
			e.Inside(get("localhost", "3000"), flags...).Exits(couldNotConnect)
		}
	})
}

func TestPublishLastsAsLongAsItsSession(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		needIPv6(t)
		port := loopback.FreePort(t)
		id := sessionServer(e, "::1", port, "--publish", port)
		for _, host := range []string{"127.0.0.1", "::1"} {
			harness.Equal(t, e.Outside(get(host, port)).OK().Stdout, "session")
		}
		e.Outside(get("127.0.0.2", port)).Exits(couldNotConnect) // a listener on every address would answer
		e.Opty("kill", id).OK()
		e.Outside(get("127.0.0.1", port)).Exits(couldNotConnect)
	})
}

func TestPublishExposesARunningServer(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		port := loopback.FreePort(t)
		sessionServer(e, "127.0.0.1", port)
		e.Outside(get("127.0.0.1", port)).Exits(couldNotConnect)
		e.Opty("publish", port).OK()
		harness.Equal(t, e.Outside(get("127.0.0.1", port)).OK().Stdout, "session")

		harness.Contains(t, e.Opty("publish", loopback.Server(t)).Exits(125).Stderr, "in use on the host")
	})
}

func TestHostPortReachesOneService(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		needIPv6(t)
		granted, other := loopback.Server(t), loopback.Server(t)
		for _, host := range []string{"localhost", "127.0.0.1", "::1"} {
			harness.Equal(t, e.Inside(get(host, granted), "--host-port", granted).OK().Stdout, "host")
		}
		harness.Equal(t, e.Outside(get("127.0.0.1", other)).OK().Stdout, "host")
		e.Inside(get("127.0.0.1", other), "--host-port", granted).Exits(couldNotConnect)
		e.Inside(get("127.0.0.1", granted)).Exits(couldNotConnect)
	})
}
