package netrule

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

const (
	maxNameLength  = 253
	maxLabelLength = 63

	// workspaceHostname is what a session's gethostname returns.
	workspaceHostname = "opty"
)

// NormalizeName returns the one spelling of a host name that rules, mappings
// and lookups share. A name that passes needs no quoting in a shell or terminal.
func NormalizeName(s string) (string, error) {
	name := strings.TrimSuffix(s, ".")
	if name == "" {
		return "", errors.New("the host name is empty; write one such as example.com")
	}
	if len(name) > maxNameLength {
		return "", fmt.Errorf("a host name has at most %d characters", maxNameLength)
	}
	for label := range strings.SplitSeq(name, ".") {
		if err := checkLabel(label); err != nil {
			return "", err
		}
	}
	// Only now: Unicode lower-casing turns some other letters into ASCII.
	name = strings.ToLower(name)
	if endsInNumber(name) {
		return "", errors.New("a host name cannot end in a number")
	}
	return name, nil
}

func checkLabel(label string) error {
	switch {
	case label == "":
		return errors.New("a dot has no name before it; write example.com, or *.example.com for its subdomains")
	case len(label) > maxLabelLength:
		return fmt.Errorf("a part of a host name has at most %d characters", maxLabelLength)
	case label[0] == '-':
		return errors.New("no part of a host name begins with a hyphen")
	}
	for _, c := range label {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-', c == '_':
		case c == '*':
			return errors.New("* stands only alone or as the first label of a rule, as in *.example.com")
		case c == ',' || c == ' ':
			return fmt.Errorf("%q cannot be part of a host name; give each host separately", c)
		case c > 0x7f:
			return errors.New("host names are ASCII; write an international name in its xn-- form")
		default:
			return fmt.Errorf("%q cannot be part of a host name", c)
		}
	}
	return nil
}

// endsInNumber spots 127.1 and 0x7f000001, which some resolvers and proxies read as addresses.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(last, "0123456789") == ""
}

// IsLocalName reports whether a normalized name means the workspace itself.
func IsLocalName(name string) bool {
	return name == workspaceHostname || name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// ParseAddress accepts an IP address, with or without the brackets of IPv6.
func ParseAddress(s string) (netip.Addr, bool) {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	addr, err := netip.ParseAddr(s)
	return addr.Unmap(), err == nil
}
