package core

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

func serve(t *testing.T, flags ...string) (*h.Env, *os.File) {
	t.Parallel()
	e := h.New(t)
	e.Supervise(flags...)
	return e, e.Open(".")
}

func supervisorPID(t *testing.T, e *h.Env) string {
	peer := e.Dial()
	h.Must(t, peer.Write(wire.TypeRequest, []byte("status {}")))
	frame, err := peer.Read()
	h.Must(t, err)
	var status api.Status
	h.Must(t, json.Unmarshal(frame.Payload, &status))
	return strconv.Itoa(status.PID)
}

func TestAPlainStartGetsTheFixedSession(t *testing.T) {
	e, _ := serve(t)
	e.Write(".git/HEAD", "")
	e.Write("sub/file", "")
	dir := e.Open("sub")
	env := strings.Fields(e.Dial().Send(h.StartFor(t, dir, "env"), dir).Finish().Output)
	slices.Sort(env)
	h.Equal(t, strings.Join(env, " "), "HOME="+e.Home+" LANG=C.UTF-8 PATH=/usr/bin:/bin SHELL=/bin/sh TERM=xterm-256color")
	// The directory is the project, whatever work tree is around it.
	h.Equal(t, e.Dial().Start(dir, "stty size; umask; pwd; ls -A ..").Finish().Output, "40 120\r\n0077\r\n"+e.Project+"/sub\r\nsub\r\n")
}

func TestExitRecords(t *testing.T) {
	e, dir := serve(t)
	check := func(ending h.Ending, result wire.Result, code, status int) {
		t.Helper()
		h.Equal(t, [3]any{ending.Result, ending.ExecMainCode, ending.ExecMainStatus}, [3]any{result, code, status})
	}
	success := e.Dial().Start(dir, "true").Finish()
	check(success, wire.ResultSuccess, 1, 0)
	h.Equal(t, success.WallMs != nil && success.CPUMs != nil && success.Protections.Seccomp && success.Protections.Namespaces, true)
	h.Equal(t, success.PeakMemoryBytes == nil, success.Protections.MemoryBytes == 0)

	check(e.Dial().Start(dir, "exit 7").Finish(), wire.ResultExitCode, 1, 7)
	check(e.Dial().Start(dir, "kill -TERM $$").Finish(), wire.ResultSignal, 2, 15)
	check(e.Dial().Send(h.StartFor(t, dir, "no-such-command"), dir).Finish(), wire.ResultExitCode, 1, 127)
	h.Equal(t, e.Dial().Start(dir, "trap '' HUP; sleep 1000 & sleep 1000 &").Finish().Leftovers, 2)

	timed := h.StartFor(t, dir, "sleep", "1000")
	timed.RuntimeSeconds = 1
	check(e.Dial().Send(timed, dir).Finish(), wire.ResultTimeout, 2, 15)

	for script, signal := range map[string]int{"echo up; exec sleep 1000": 15, "trap '' TERM; echo up; while :; do sleep 1; done": 9} {
		peer := e.Dial().Start(dir, script)
		peer.Await("up")
		peer.HangUp()
		check(peer.Finish(), wire.ResultStopped, 2, signal)
	}
}

func TestStoppingReachesEveryProcess(t *testing.T) {
	e, dir := serve(t)
	e.Config(`grace = "10s"`)
	peer := e.Dial().Start(dir, `trap '' HUP; setsid sh -c 'trap "echo > got-term; exit" TERM; sh -c "kill -STOP $$; echo up"; while :; do :; done' & wait`)
	peer.Await("up")
	peer.HangUp()
	h.Equal(t, peer.Finish().Result, wire.ResultStopped)
	h.Equal(t, e.Read("got-term"), "\n")
}

func TestInputReachesTheTerminal(t *testing.T) {
	e, dir := serve(t)
	peer := e.Dial().Start(dir, `read line; echo "got:$line"; exec sleep 1000`)
	h.Must(t, peer.Write(wire.TypeInput, []byte("hello\n")))
	peer.Await("got:hello")
	h.Must(t, peer.Write(wire.TypeInput, []byte{3}))
	h.Equal(t, peer.Finish().Status(), 130)
}

func TestStartIsRefused(t *testing.T) {
	e, dir := serve(t)
	start := h.StartFor(t, dir)
	// encode has none of the library's checks.
	encode := func(runtime uint32, argv ...string) []byte {
		b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, start.Device), start.Inode)
		b = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(b, runtime), uint16(len(argv)))
		for _, arg := range argv {
			b = append(binary.BigEndian.AppendUint32(b, uint32(len(arg))), arg...)
		}
		return b
	}
	good, one := encode(0, "touch", "ran"), []*os.File{dir}
	for _, c := range []struct {
		reason  string
		typ     wire.Type
		payload []byte
		files   []*os.File
	}{
		{"is empty", wire.TypeStart, encode(0), one},
		{"is empty", wire.TypeStart, encode(0, ""), one},
		{"4096 bytes", wire.TypeStart, encode(0, strings.Repeat("x", 4097)), one},
		{"UTF-8", wire.TypeStart, encode(0, "\xff"), one},
		{"limit of 128", wire.TypeStart, encode(0, slices.Repeat([]string{"touch"}, 130)...), one},
		{"16384 bytes", wire.TypeStart, encode(0, "touch", "ran", strings.Repeat("x", 16385)), one},
		{"NUL", wire.TypeStart, encode(0, "touch", "ran\x00"), one},
		{"3600 seconds", wire.TypeStart, encode(3601, "touch", "ran"), one},
		{"missing bytes", wire.TypeStart, good[:len(good)-1], one},
		{"trailing bytes", wire.TypeStart, append(slices.Clone(good), 0), one},
		{"came with 0", wire.TypeStart, good, nil},
		{"came with 2", wire.TypeStart, good, []*os.File{dir, dir}},
		{"too many descriptors", wire.TypeStart, good, slices.Repeat(one, 20)},
		{"not a directory", wire.TypeStart, good, []*os.File{e.Open(e.Write("file", ""))}},
		{"does not match", wire.TypeStart, good, []*os.File{e.Open("..")}},
		{"not Input", wire.TypeInput, nil, nil},
		{"not Output", wire.TypeOutput, nil, nil},
		{"opty shutdown", wire.TypeRequest, []byte("teleport {}"), nil},
		{"opty shutdown", wire.TypeRequest, []byte(`run {"stricter": true}`), one},
		{"bad parameters", wire.TypeRequest, []byte("run {"), one},
	} {
		peer := e.Dial()
		h.Must(t, peer.Write(c.typ, c.payload, c.files...))
		h.Contains(t, peer.Finish().Error, c.reason)
	}
	e.Outside("test ! -e ran").OK()
}

func TestAnIncompleteStartIsRefused(t *testing.T) {
	e, _ := serve(t)
	silent, partial := e.Dial(), e.Dial()
	_, err := partial.Socket.WriteString("OPTY\x01\x01\x00\x00\x00\x00\x00\x40abc")
	h.Must(t, err)
	h.Contains(t, silent.Finish().Error, "within 5s")
	h.Contains(t, partial.Finish().Error, "within 5s")
}

func TestABadFrameEndsTheSessionWithAnError(t *testing.T) {
	e, dir := serve(t)
	for _, typ := range []byte{1, 3, 4, 5, 99} {
		peer := e.Dial().Start(dir, "echo up; sleep 1000")
		peer.Await("up")
		_, err := peer.Socket.Write([]byte{'O', 'P', 'T', 'Y', 1, typ, 0, 0, 0, 0, 0, 0})
		h.Must(t, err)
		h.Contains(t, peer.Finish().Error, "protocol error")
	}
	h.Equal(t, e.Opty("ls", "--json").OK().Stdout, "[]\n")
}

func TestTheSessionLimitIsExact(t *testing.T) {
	e, dir := serve(t, "--max-sessions", "3")
	var all, admitted []*h.Peer
	for range 12 {
		all = append(all, e.Dial().Start(dir, "echo up; read line"))
	}
	for _, peer := range all {
		frame, err := peer.Read()
		if h.Must(t, err); frame.Type == wire.TypeOutput {
			admitted = append(admitted, peer)
		} else {
			h.Equal(t, string(frame.Payload), "session limit reached")
		}
	}
	h.Equal(t, len(admitted), 3)

	// Whoever has read an exit finds its slot free.
	admitted[0].HangUp()
	admitted[0].Finish()
	for range 20 {
		h.Equal(t, e.Dial().Start(dir, "true").Finish().Result, wire.ResultSuccess)
	}
}

func TestAClientThatStopsReadingHoldsUpOnlyItself(t *testing.T) {
	e, dir := serve(t)
	stalled := e.Dial().Start(dir, "yes | head -c 100000000; touch finished")
	stalled.Await("y")
	h.Equal(t, e.Dial().Start(dir, "echo served").Finish().Output, "served\r\n")

	var sessions []api.Session
	h.Must(t, json.Unmarshal([]byte(e.Opty("ls", "--json").OK().Stdout), &sessions))
	e.Opty("kill", sessions[0].ID).OK()
	ending := stalled.Finish()
	h.Equal(t, ending.Result, wire.ResultStopped)
	h.Equal(t, len(ending.Output) < 2<<20, true)
	e.Outside("test ! -e finished").OK()
}

func TestInputThatIsNotReadDoesNotPreventAStop(t *testing.T) {
	e, dir := serve(t)
	peer := e.Dial().Start(dir, "stty raw -echo; echo up; exec sleep 1000")
	peer.Await("up")
	for range 6 { // more than the terminal and the supervisor hold
		h.Must(t, peer.Write(wire.TypeInput, make([]byte, wire.MaxData)))
	}
	peer.HangUp()
	h.Equal(t, peer.Finish().Result, wire.ResultStopped)
}
