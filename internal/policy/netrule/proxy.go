package netrule

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

var defaultProxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// A Proxy is an upstream proxy that carries the connections to allowed hosts.
type Proxy struct {
	Scheme string
	Host   string
	Port   uint16
	User   *url.Userinfo // nil without credentials
}

// ParseProxy reads SCHEME://[USER:PASSWORD@]HOST[:PORT], where SCHEME is http,
// https or socks5. Its errors never quote s, which may hold a password.
func ParseProxy(s string) (*Proxy, error) {
	u, err := url.Parse(s)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("write the proxy as http://[USER:PASSWORD@]HOST:PORT, with punctuation in the password percent-encoded")
	}
	port, known := defaultProxyPorts[u.Scheme]
	if !known {
		return nil, fmt.Errorf("a proxy of type %q is not supported; use http://, https:// or socks5://", u.Scheme)
	}
	if u.Port() != "" {
		port = u.Port()
	}
	number, err := ParsePort(port)
	if err != nil {
		return nil, errors.New("the proxy's port must be from 1 to 65535")
	}
	host := u.Hostname()
	if _, isAddress := ParseAddress(host); !isAddress {
		if host, err = NormalizeName(host); err != nil {
			return nil, fmt.Errorf("the proxy's host: %w", err)
		}
	}
	return &Proxy{Scheme: u.Scheme, Host: host, Port: number, User: u.User}, nil
}

// String returns the proxy's URL without the credentials: the user name may be a token too.
func (p Proxy) String() string {
	return p.Scheme + "://" + p.Address()
}

// Address returns HOST:PORT.
func (p Proxy) Address() string {
	return net.JoinHostPort(p.Host, strconv.Itoa(int(p.Port)))
}
