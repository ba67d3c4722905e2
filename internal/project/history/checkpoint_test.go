package history

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/policy"
	h "opencode-pty-supervisor/test/harness"
)

func TestACommandThatOvertakesIsNotTakenForTheEarlierState(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir z; echo old | tee changed deleted untouched z/file")
	// A file that was written in the same tick of the kernel's clock as Overtake counts as late.
	for written := time.Now().UnixNano(); policy.FileTime() <= written; {
		time.Sleep(time.Millisecond)
	}
	r := request()
	r.Watch = func(dir string, _ uint64, _ bool) {
		if strings.HasSuffix(dir, "/z") {
			r.Progress.Overtake()
			f.sh("echo half | tee changed z/file")
		}
	}
	f.save(r)
	h.Contains(t, strings.Join(f.entries().Notices, ""), "not saved in time: ", "changed", "z/file")

	f.sh("echo whole | tee changed z/file; rm deleted")
	f.save(request("command"))
	h.Contains(t, strings.Join(f.undo().Notices, ""), "could not bring back changed, z/file: left out of the history, as not saved in time")
	h.Equal(t, f.sh("cat changed deleted"), "whole\nold\n")
}

func TestAnInterruptedCheckpointIsFinishedByTheNext(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir -p a/b; echo x | tee file a/file a/b/file")
	ctx, cancel := context.WithCancel(t.Context())
	r := request()
	r.Watch = func(string, uint64, bool) { cancel() }
	_, err := f.Checkpoint(ctx, r)
	h.Must(t, err)
	h.Contains(t, strings.Join(f.entries().Notices, ""), "not saved in time: a, file")

	f.run("rm -r *")
	h.Equal(t, len(f.entries().Entries), 1)
	f.undo()
	h.Equal(t, f.sh("cat file a/file a/b/file"), "x\nx\nx\n")
}

func TestATreeThatIsStillChangingIsNotQuiet(t *testing.T) {
	f := newFixture(t)
	f.save(request())
	f.sh("mkdir dir; echo x > dir/file")
	r := request("shell")
	r.Calm = time.Hour
	_, err := f.Checkpoint(t.Context(), r)
	h.Equal(t, errors.Is(err, ErrBusy), true)
	h.Equal(t, f.save(request("shell")).ID, 1)
}

func TestPathsPastTheLimitAreLeftOut(t *testing.T) {
	f := newFixture(t)
	f.run("name=$(printf %0200d 1); for i in $(seq 30); do mkdir $name; cd -P $name; echo x > file; done")
	h.Contains(t, strings.Join(f.entries().Notices, ""), "4,000 bytes in a path")
	f.run("rm -r 0*")
	h.Contains(t, strings.Join(f.undo().Notices, ""), "could not bring back")
	h.Equal(t, f.sh("cat 0*/0*/file"), "x\n")
}

func TestEntriesExpireAfterAWeek(t *testing.T) {
	f := newFixture(t)
	f.sh("echo secret > file; echo kept > other")
	f.run("rm file")
	marker, err := f.NewMarker()
	h.Must(t, err)
	sweeper := f.Open(f.project)
	defer sweeper.Close()
	h.Must(t, sweeper.Expire(time.Now().Add(Lifetime-time.Hour)))
	h.Equal(t, len(f.entries().Entries), 1)
	h.Contains(t, f.sh("cat "+f.dir+"/packs/*"), "secret")

	h.Must(t, sweeper.Expire(time.Now().Add(Lifetime+time.Hour)))
	h.Equal(t, len(f.entries().Entries), 0)
	h.Lacks(t, f.sh("cat "+f.dir+"/packs/*"), "secret")
	f.run("rm other")
	f.undo()
	h.Equal(t, f.sh("cat other"), "kept\n")

	// Once nobody uses it, the latest checkpoint goes too, whether the project exists or not.
	marker.Close()
	f.sh("rm -r $PWD")
	h.Equal(t, strings.Join(f.Projects(), " "), f.project)
	h.Must(t, sweeper.Expire(time.Now().Add(Lifetime+time.Hour)))
	h.Equal(t, len(f.Projects()), 0)
}
