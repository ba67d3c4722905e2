package network

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/policy/netrule"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

const (
	// maxQuery holds any header and question. What follows them is ignored.
	maxQuery = 512

	resolverIdleTimeout = 10 * time.Second
)

var resolverAddress = netip.AddrPortFrom(loopback4, 53)

func (g *Gateway) startResolver() error {
	udp, err := g.socket.listenUDP(resolverAddress)
	if err != nil {
		return err
	}
	tcp, err := g.socket.listen(resolverAddress, unix.SO_REUSEADDR)
	if err != nil {
		_ = udp.Close()
		return err
	}
	g.resolver = []io.Closer{udp, tcp}
	g.workers.Go(func() { g.answerDatagrams(udp) })
	g.serve(tcp, service{
		endpoint: endpoint{"localhost", resolverAddress.Port()},
		covered:  func(grants) bool { return true },
		handle:   func(_ context.Context, c *connection) { g.answerStream(c.conn) },
	})
	return nil
}

func (g *Gateway) answerDatagrams(conn net.PacketConn) {
	query := make([]byte, maxQuery)
	for {
		n, client, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryDelay)
		} else if reply := g.answer(query[:n], clientAt(client)); reply != nil {
			_, _ = conn.WriteTo(reply, client)
		}
	}
}

func (g *Gateway) answerStream(conn net.Conn) {
	for {
		_ = conn.SetDeadline(time.Now().Add(resolverIdleTimeout))
		query, err := readQuery(conn)
		if err != nil {
			return
		}
		reply := g.answer(query, clientAt(conn.RemoteAddr()))
		if reply == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

func readQuery(r io.Reader) ([]byte, error) {
	var length uint16
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	query := make([]byte, min(length, maxQuery))
	if _, err := io.ReadFull(r, query); err != nil {
		return nil, err
	}
	_, err := io.CopyN(io.Discard, r, int64(length)-int64(len(query)))
	return query, err
}

// answer returns the reply to a DNS message, or nil if it deserves none.
func (g *Gateway) answer(query []byte, client Client) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID:                 header.ID,
		OpCode:             header.OpCode,
		Response:           true,
		Authoritative:      true,
		RecursionDesired:   header.RecursionDesired,
		RecursionAvailable: true,
	}}
	questions, err := parser.AllQuestions()
	switch {
	case header.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case err != nil || len(questions) != 1:
		reply.RCode = dnsmessage.RCodeFormatError
	default:
		q := questions[0]
		var record dnsmessage.ResourceBody
		reply.Questions = questions
		if record, reply.RCode = g.resolve(q, client); record != nil {
			// The TTL is 0, since a relay address can be revoked or recycled.
			reply.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: record}}
		}
	}
	packed, _ := reply.Pack() // nil on failure
	return packed
}

// resolve records a denial for A questions only. Clients send AAAA along with
// them, and allowing a name would not get any other type answered.
func (g *Gateway) resolve(q dnsmessage.Question, client Client) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	name, err := netrule.NormalizeName(q.Name.String())
	switch {
	case q.Class != dnsmessage.ClassINET:
		return nil, dnsmessage.RCodeRefused
	case err != nil || isSpecialUse(name):
		return nil, dnsmessage.RCodeNameError
	case netrule.IsLocalName(name):
		return recordAmong(q.Type, loopback4, loopback6), dnsmessage.RCodeSuccess
	case !g.isMapped(name) && len(g.outside.aliases(name)) > 0: // it means this machine, so here the workspace
		return recordAmong(q.Type, g.outside.aliases(name)...), dnsmessage.RCodeSuccess
	case q.Type != dnsmessage.TypeA && g.isAllowed(name):
		return nil, dnsmessage.RCodeSuccess
	case q.Type != dnsmessage.TypeA:
		return nil, dnsmessage.RCodeNameError
	}

	began := time.Now()
	addr, err := g.relayAddressFor(name)
	for _, denial := range g.denials.since(began) {
		if denial.Host == name {
			g.tell(denial, client)
		}
	}
	switch {
	case errors.Is(err, errNotAllowed):
		return nil, dnsmessage.RCodeNameError
	case err != nil:
		return nil, dnsmessage.RCodeServerFailure
	}
	return &dnsmessage.AResource{A: addr.As4()}, dnsmessage.RCodeSuccess
}

// isSpecialUse reports whether name belongs to reverse lookups or NAT64 discovery, and so to no host.
func isSpecialUse(name string) bool {
	return strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa") || name == "ipv4only.arpa"
}

func recordAmong(typ dnsmessage.Type, addrs ...netip.Addr) dnsmessage.ResourceBody {
	for _, addr := range addrs {
		switch {
		case typ == dnsmessage.TypeA && addr.Is4():
			return &dnsmessage.AResource{A: addr.As4()}
		case typ == dnsmessage.TypeAAAA && addr.Is6():
			return &dnsmessage.AAAAResource{AAAA: addr.As16()}
		}
	}
	return nil
}

func (g *Gateway) isMapped(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, is := g.grants.mapped(name)
	return is
}
