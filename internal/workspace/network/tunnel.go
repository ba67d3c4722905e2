package network

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"

	"opencode-pty-supervisor/internal/policy/netrule"

	"golang.org/x/net/proxy"
)

const maxProxyReply = 16 << 10

// A proxyClient speaks to an upstream proxy.
type proxyClient struct{ *netrule.Proxy }

// tunnel asks the proxy for a connection to e. The proxy's own address is not
// checked: the user chose it.
func (p proxyClient) tunnel(ctx context.Context, o outside, e endpoint) (stream, error) {
	tcp, err := p.dial(ctx, o)
	if err != nil {
		return nil, err
	}
	var conn stream = tcp
	if p.Scheme == "https" {
		conn = tls.Client(tcp, &tls.Config{ServerName: p.Host, RootCAs: o.proxyRoots})
	}
	handshake := p.requestConnect
	if p.Scheme == "socks5" || p.Scheme == "socks5h" {
		handshake = p.requestSOCKS
	}

	stop := context.AfterFunc(ctx, func() { reset(tcp) })
	err = handshake(conn, fmt.Sprintf("%s:%d", e.name, e.port))
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		reset(tcp)
		return nil, err
	}
	return conn, nil
}

func (p proxyClient) dial(ctx context.Context, o outside) (conn *net.TCPConn, err error) {
	addr, isAddress := netrule.ParseAddress(p.Host)
	addrs := []netip.Addr{addr}
	if !isAddress {
		if addrs, err = o.lookup(ctx, p.Host); err != nil {
			return nil, err
		}
	}
	conn, _, err = o.dial.first(ctx, addrs, p.Port)
	return conn, err
}

func (p proxyClient) requestConnect(conn net.Conn, target string) error {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", target)
	if p.User != nil {
		password, _ := p.User.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(p.User.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	reply, err := readReplyHead(conn)
	if err != nil {
		return err
	}
	fields := bytes.Fields(reply)
	if len(fields) < 2 || !bytes.HasPrefix(fields[0], []byte("HTTP/1.")) {
		return errors.New("its reply is not HTTP")
	}
	if status, _ := strconv.Atoi(string(fields[1])); status/100 != 2 {
		return fmt.Errorf("it answered with status %d", status)
	}
	return nil
}

// readReplyHead reads single bytes, since a server's greeting may follow at once.
func readReplyHead(r io.Reader) ([]byte, error) {
	var head []byte
	var next [1]byte
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		if len(head) == maxProxyReply {
			return nil, errors.New("its reply is too long")
		}
		if _, err := io.ReadFull(r, next[:]); err != nil {
			return nil, fmt.Errorf("reading its reply: %w", err)
		}
		head = append(head, next[0])
	}
	return head, nil
}

func (p proxyClient) requestSOCKS(conn net.Conn, target string) error {
	var auth *proxy.Auth
	if p.User != nil {
		password, _ := p.User.Password()
		auth = &proxy.Auth{User: p.User.Username(), Password: password}
	}
	socks, err := proxy.SOCKS5("tcp", p.Address(), auth, connected{conn})
	if err == nil {
		_, err = socks.Dial("tcp", target)
	}
	return err
}

// connected is a dialer that hands out a connection that already exists.
type connected struct{ conn net.Conn }

func (c connected) Dial(_, _ string) (net.Conn, error) { return c.conn, nil }
