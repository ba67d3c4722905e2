package netrule

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// DefaultPorts are those of a rule that names none.
var DefaultPorts = []uint16{80, 443}

// A Rule allows TCP connections to the hosts that it matches. Rules are
// comparable, and the zero Rule matches nothing.
type Rule struct {
	pattern string // "example.com", "*.example.com" or "*"
	port    uint16 // 0 stands for DefaultPorts
}

// ParseRule reads HOST[:PORT]. HOST is a name, *.name for every name below it,
// or * for any public host. Without a port, the rule covers 80 and 443.
func ParseRule(s string) (Rule, error) {
	rule, err := parseRule(s)
	if err != nil {
		return Rule{}, fmt.Errorf("cannot allow %q: %w", s, err)
	}
	return rule, nil
}

func parseRule(s string) (rule Rule, err error) {
	if isAddressLiteral(s) {
		return rule, errors.New("rules take names, not IP addresses; name the address with --add-host NAME:ADDRESS and allow NAME")
	}
	if strings.Contains(s, "/") {
		return rule, errors.New("a rule is HOST[:PORT], not a URL; leave out the scheme and the path")
	}
	host, port, hasPort := strings.Cut(s, ":")
	if hasPort {
		if rule.port, err = ParsePort(port); err != nil {
			return rule, err
		}
	}
	rule.pattern, err = parsePattern(host)
	return rule, err
}

func isAddressLiteral(s string) bool {
	_, isAddress := ParseAddress(s)
	_, portErr := netip.ParseAddrPort(s)
	_, prefixErr := netip.ParsePrefix(s)
	return isAddress || portErr == nil || prefixErr == nil
}

func parsePattern(s string) (string, error) {
	if s == "*" {
		return s, nil
	}
	host, wildcard := strings.CutPrefix(s, "*.")
	name, err := NormalizeName(host)
	switch {
	case err != nil:
		return "", err
	case IsLocalName(name):
		return "", errors.New("that name is the workspace's own loopback; reach a service of the host with --host-port PORT")
	case wildcard:
		return "*." + name, nil
	}
	return name, nil
}

// String returns the normalized rule, which ParseRule reads back.
func (r Rule) String() string {
	if r.port == 0 {
		return r.pattern
	}
	return fmt.Sprintf("%s:%d", r.pattern, r.port)
}

// Matches reports whether the rule covers a normalized name.
func (r Rule) Matches(name string) bool {
	if suffix, wildcard := strings.CutPrefix(r.pattern, "*"); wildcard {
		return strings.HasSuffix(name, suffix)
	}
	return name == r.pattern
}

// IsWildcard reports whether the rule covers more than one name.
func (r Rule) IsWildcard() bool { return strings.HasPrefix(r.pattern, "*") }

// Ports returns the ports that the rule allows.
func (r Rule) Ports() []uint16 {
	if r.port == 0 {
		return DefaultPorts
	}
	return []uint16{r.port}
}

// SchemePorts are the ports of URLs that name none.
var SchemePorts = map[string]uint16{
	"http": 80, "https": 443, "ssh": 22, "git": 9418, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "mongodb": 27017,
}

// ParsePort reads a TCP port other than 0.
func ParsePort(s string) (uint16, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port; write one number from 1 to 65535", s)
	}
	return uint16(port), nil
}
