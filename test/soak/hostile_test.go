package soak

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

const (
	// The supervisor keeps 1,024 connections that have not spoken, and as many
	// that wait, beyond one for each of its 64 sessions.
	mostSilent, mostWaiting = 1024, 1024 + 64
	beyondBoth              = 1300
)

func header(typ wire.Type, length int) []byte {
	return binary.BigEndian.AppendUint32([]byte{'O', 'P', 'T', 'Y', 1, byte(typ), 0, 0}, uint32(length))
}

func TestSilentClientsAreTurnedAway(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.baseline()
	peers := make([]*harness.Peer, beyondBoth)
	for i := range peers {
		if peers[i] = r.Dial(); i%2 == 1 {
			_, _ = peers[i].Socket.Write(header(wire.TypeStart, 100)) // and no more
		}
	}
	harness.Must(t, r.served())
	// Each connection may hold a pidfd too.
	eventually(t, func() error {
		return atMost("descriptors", r.holdings().Descriptors, before.Descriptors+2*mostSilent+64)
	})
	harness.Contains(t, peers[len(peers)-1].Finish().Error, "no complete Start")
	r.returnsTo(before) // with our ends still open
}

func TestAFloodOfWaitsIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.baseline()
	target, err := r.background(r.dir, "echo ready; exec sleep 1000")
	harness.Must(t, err)
	normal, err := r.open(api.OpRun, r.dir, api.Launch{Argv: api.Strings{"head", "-n1"}}, &api.Started{})
	harness.Must(t, err)

	answers := make(chan wire.Frame, beyondBoth)
	var peers []*harness.Peer
	for range beyondBoth {
		peer := r.Dial()
		peers = append(peers, peer)
		harness.Must(t, peer.Write(wire.TypeRequest, fmt.Appendf(nil, `wait {"id": %q, "pattern": "never"}`, target.ID)))
		go func() {
			frame, _ := peer.Read()
			answers <- frame
		}()
	}
	for range beyondBoth - mostWaiting {
		harness.Contains(t, string((<-answers).Payload), "too many connections")
	}
	harness.Must(t, errors.Join(normal.Write(wire.TypeInput, []byte("on\n")), normal.finish("on\r\non\r\n", 0)))
	harness.Must(t, r.served())

	for _, peer := range peers {
		_ = peer.Socket.Close()
	}
	eventually(t, r.served)
	harness.Must(t, r.remove(target))
	r.returnsTo(before)
}

func TestGarbageIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.baseline()
	inParallel(t, size(1000, 20_000), func(i int) error {
		if i%100 == 0 {
			return r.served()
		}
		c, err := r.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		random := rand.New(rand.NewPCG(2, uint64(i)))
		message, rights := garbage(random), []byte(nil)
		if random.IntN(3) == 0 {
			fd := int(r.dir.Fd())
			rights = unix.UnixRights(fd, fd, fd)
		}
		if err := unix.Sendmsg(c.FD, message, rights, nil, unix.MSG_NOSIGNAL); err != nil {
			return err
		}
		if !bytes.HasPrefix(message, header(wire.TypeRequest, len(message)-12)) {
			c.HangUp() // or it may wait for the rest
		}
		frame, err := c.Read()
		if err := errors.Join(err, same(frame.Type, wire.TypeError)); err != nil {
			return fmt.Errorf("the answer to %.400q: %w", message, err)
		}
		return nil
	})
	r.returnsTo(before)
}

// garbage goes wrong at a random depth: in the header, the payload or the parameters.
func garbage(random *rand.Rand) []byte {
	noise := make([]byte, 1+random.IntN(300))
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	typ := wire.Type(random.IntN(12))
	switch random.IntN(4) {
	case 0:
		return noise
	case 1:
		return append(header(typ, len(noise)+1+random.IntN(1<<random.IntN(31))), noise...)
	case 2:
		return append(header(typ, len(noise)), noise...)
	}
	ops := []string{api.OpRun, api.OpStart, api.OpAttach, api.OpSend, api.OpRead, api.OpScreen, api.OpWait, api.OpKill}
	params := []string{"{" + string(noise), "null", "{}", `{"id": 1}`, `{"argv": [""]}`, `{"offset": -1e99}`, strings.Repeat("[", 20_000)}
	request := ops[random.IntN(len(ops))] + " " + params[random.IntN(len(params))]
	return append(header(wire.TypeRequest, len(request)), request...)
}

func TestClientsThatNeverReadCostLittle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.baseline()
	var deaf []conn
	target, err := r.background(r.dir, "echo ready; read line; yes 'a line for watchers who never read it' | head -c 20M; echo finished; read line")
	harness.Must(t, err)
	for range size(8, 32) {
		holder, err := r.start(r.dir, "yes")
		harness.Must(t, err)
		watcher, err := r.open(api.OpAttach, nil, api.Attach{Target: target}, &api.Attached{})
		harness.Must(t, err)
		deaf = append(deaf, holder, watcher)
	}
	harness.Must(t, r.ask(api.OpSend, api.Send{Target: target, Data: []byte("\n")}, &api.None{}))
	harness.Must(t, r.await(target, "finished"))
	harness.Must(t, r.served())
	harness.Must(t, atMost("KiB", int(r.memory()>>10), int(before.memory+memorySlack)>>10+512*len(deaf)))

	// Their sessions can still be ended.
	var sessions []api.Session
	harness.Must(t, r.ask(api.OpList, api.None{}, &sessions))
	inParallel(t, len(sessions), func(i int) error { return r.remove(api.Target{ID: sessions[i].ID}) })
	for _, c := range deaf {
		c.Close()
	}
	r.returnsTo(before)
}

func atMost(what string, got, limit int) error {
	if got > limit {
		return fmt.Errorf("the supervisor has %d %s, over the limit of %d", got, what, limit)
	}
	return nil
}
