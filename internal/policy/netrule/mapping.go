package netrule

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// A Mapping says at which address the host reaches a name. It grants nothing:
// the name still needs a Rule. Mappings are comparable.
type Mapping struct {
	Name string // normalized
	Addr netip.Addr
}

// ParseMapping reads NAME:ADDRESS. An IPv6 address may be in brackets.
func ParseMapping(s string) (Mapping, error) {
	mapping, err := parseMapping(s)
	if err != nil {
		return Mapping{}, fmt.Errorf("cannot map %q: %w", s, err)
	}
	return mapping, nil
}

func parseMapping(s string) (Mapping, error) {
	host, address, _ := strings.Cut(s, ":")
	addr, ok := ParseAddress(address)
	if !ok {
		return Mapping{}, errors.New("write NAME:ADDRESS with an IP address and no port, such as db.test:192.0.2.7")
	}
	if addr.IsUnspecified() || addr.IsMulticast() {
		return Mapping{}, errors.New("that is not the address of one host; for this machine, write 127.0.0.1")
	}
	if strings.ContainsFunc(addr.Zone(), func(c rune) bool { return c <= ' ' || c > '~' || c == ']' }) {
		return Mapping{}, errors.New("the zone after % is not the name of an interface")
	}
	name, err := NormalizeName(host)
	if err != nil {
		return Mapping{}, err
	}
	if IsLocalName(name) {
		return Mapping{}, errors.New("that name always means the workspace's own loopback; choose another")
	}
	return Mapping{name, addr}, nil
}

// String returns the normalized mapping, which ParseMapping reads back.
func (m Mapping) String() string {
	return m.Name + ":" + m.Addr.String()
}
