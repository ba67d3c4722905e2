package network

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/policy/netrule"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

func question(t testing.TB, name string, typ dnsmessage.Type) []byte {
	q := dnsmessage.Question{Name: dnsmessage.MustNewName(name + "."), Type: typ, Class: dnsmessage.ClassINET}
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{q}}).Pack()
	check(t, err)
	return query
}

func TestNothingIsAllowedWithoutARule(t *testing.T) {
	malformed, _ := netrule.ParseRule("*.")
	for name, grant := range map[string]netrule.Grant{
		"absent":       {},
		"empty":        {Allow: []netrule.Rule{}},
		"malformed":    {Allow: []netrule.Rule{malformed}},
		"mapping only": {Hosts: parseAll(t, netrule.ParseMapping, []string{"example.com:127.0.0.1"})},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nil)
			f.grant(grant)
			_, err := f.lookUp("Example.com")
			if dnsErr, ok := errors.AsType[*net.DNSError](err); !ok || !dnsErr.IsNotFound {
				t.Errorf("lookup gave %v, want NXDOMAIN", err)
			}
			f.wantDenial("example.com", 0, "not allowed")
			f.wantOutside(nil, nil)
		})
	}
}

func TestAnswers(t *testing.T) {
	f := newFixture(t, nil)
	f.allow("*.example.com", "*.arpa")
	for _, c := range []struct {
		name string
		typ  dnsmessage.Type
		code dnsmessage.RCode
		want string
	}{
		{"WWW.example.com", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.64.0.1"},
		{"www.example.com", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.64.0.1"},
		{"api.example.com", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.64.0.2"},
		{"www.example.com", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, ""},
		{"www.example.com", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess, ""},
		{"localhost", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.0.0.1"},
		{"app.localhost", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, "::1"},
		{"opty", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.0.0.1"},
		{"other.test", dnsmessage.TypeAAAA, dnsmessage.RCodeNameError, ""},
		{"1.0.0.127.in-addr.arpa", dnsmessage.TypePTR, dnsmessage.RCodeNameError, ""},
		{"$(a)\x1b.example.com", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
	} {
		var reply dnsmessage.Message
		check(t, reply.Unpack(f.answer(question(t, c.name, c.typ), Client{})))
		got := ""
		for _, answer := range reply.Answers {
			switch record := answer.Body.(type) {
			case *dnsmessage.AResource:
				got += net.IP(record.A[:]).String()
			case *dnsmessage.AAAAResource:
				got += net.IP(record.AAAA[:]).String()
			}
		}
		if reply.RCode != c.code || got != c.want {
			t.Errorf("%q %v gives %v %q, want %v %q", c.name, c.typ, reply.RCode, got, c.code, c.want)
		}
	}
	if denials := f.Denials(time.Time{}); len(denials) > 0 {
		t.Errorf("noise was recorded: %+v", denials)
	}
	f.wantOutside(nil, nil)
}

func TestResolverAnswersOverTCP(t *testing.T) {
	f := newFixture(t, nil)
	f.allow("example.com")
	addrs, err := f.client(unix.SOCK_STREAM).LookupNetIP(t.Context(), "ip", "example.com.")
	if err != nil || len(addrs) != 1 || !relayAddressRange.Contains(addrs[0]) {
		t.Errorf("got %v, %v; want one relay address", addrs, err)
	}
}

func TestDenialsAreBoundedAndDeduplicated(t *testing.T) {
	f := newFixture(t, nil)
	for i := range 2 * maxDenials {
		f.answer(question(t, fmt.Sprintf("host%d.test", i), dnsmessage.TypeA), Client{})
		f.answer(question(t, "again.test", dnsmessage.TypeA), Client{})
	}
	denials := f.Denials(time.Time{})
	last := denials[len(denials)-1]
	if len(denials) != maxDenials || denials[0].Host != fmt.Sprintf("host%d.test", maxDenials+1) || last.Host != "again.test" || last.Count != 2*maxDenials {
		t.Errorf("%d denials, from %+v to %+v", len(denials), denials[0], last)
	}
	if later := f.Denials(last.Last.Add(1)); len(later) > 0 {
		t.Errorf("denials after the last: %+v", later)
	}
}

func FuzzAnswer(f *testing.F) {
	for _, name := range []string{"www.example.com", "other.test", "localhost"} {
		f.Add(question(f, name, dnsmessage.TypeA))
	}
	gateway := newFixture(f, nil)
	gateway.allow("*.example.com")
	f.Fuzz(func(t *testing.T, query []byte) {
		packed := gateway.answer(query, Client{})
		if packed == nil {
			return
		}
		var reply dnsmessage.Message
		check(t, reply.Unpack(packed))
		if len(packed) > 512 || gateway.answer(packed, Client{}) != nil {
			t.Fatalf("the reply is too long for UDP, or would be answered in turn: %v", reply)
		}
		if denials := gateway.Denials(time.Time{}); len(denials) > 0 && !shellSafeName.MatchString(denials[len(denials)-1].Host) {
			t.Fatalf("unsafe host in %+v", denials[len(denials)-1])
		}
	})
}

var shellSafeName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
