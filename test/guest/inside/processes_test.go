//go:build guest

package inside

import (
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// sharedPIDs are the containment tests about a workspace's processes. TestContainment runs
// them as an ordinary user who has a cgroup.
const sharedPIDs = "/payload/containment.test -test.run='(Neighbours|WasGiven|Everything|SlowsTheNext|Unreadable)'"

func TestSharedPIDsAsRootWithACgroupAndAsAUserWithout(t *testing.T) { runSuite(t, sharedPIDs) }

func TestSharedPIDsAsRootWithoutACgroup(t *testing.T) {
	runSuite(t, `exec unshare --mount sh -c 'umount -l `+cgroups+` && exec "$@"' sh `+sharedPIDs+"/root")
}

// hopper holds a lock, and is never the same process, group or POSIX session for long.
const hopper = `exec 9>lock; flock 9; perl -MPOSIX -e '$SIG{TERM} = "IGNORE"; $| = 1; print "up\n"; fork and exit or setsid while 1'; read line`

func TestAProcessThatKeepsForkingEndsWithItsSession(t *testing.T) {
	for name, uid := range map[string]int{"with a cgroup": 0, "without": tester} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewAs(t, uid)
			e.Config(`grace = "100ms"`)
			neighbour := e.Start(`read word; echo "still $word"`)
			id := e.Start(hopper)
			e.Opty("wait", id, "--for", "up").OK()
			e.Outside("flock -n lock true").Fails()
			e.Opty("send", id, `\n`).OK()
			e.Opty("wait", id).OK()
			e.Outside("flock -n lock true").OK()
			harness.Equal(t, describe(e, id).Exit.Protections.Cgroup, uid == 0)
			e.Opty("send", neighbour, `here\n`).OK()
			e.Opty("wait", neighbour, "--for", "still here").OK()
		})
	}
}
