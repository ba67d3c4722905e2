package remotes

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/policy/gitremote"
)

// This file follows the user's http.* settings and their variables, as git-config(1) describes them.

const connectTimeout = 30 * time.Second

// webSettings has the values of each http.* key that apply to a URL, in order.
type webSettings map[string][]string

// webSettingsFor passes over a value if an earlier one fits the URL better.
func webSettingsFor(entries []gitconfig.Entry, web *url.URL) webSettings {
	settings, best := webSettings{}, map[string][]int{}
	for _, e := range entries {
		section, pattern, name := e.Split()
		if fit, ok := fitOf(pattern, web); section == "http" && ok && slices.Compare(fit, best[name]) >= 0 {
			settings[name], best[name] = append(settings[name], e.Value), fit
		}
	}
	return settings
}

// fitOf ranks a pattern by the length of its host, then of its path, and then by whether it has a user.
func fitOf(text string, web *url.URL) (fit []int, ok bool) {
	if text == "" {
		return nil, true
	}
	pattern, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil {
		return nil, false
	}
	labels := func(u *url.URL) string { return strings.ReplaceAll(strings.ToLower(u.Hostname()), ".", "/") }
	sameHost, _ := path.Match(labels(pattern), labels(web))
	return []int{len(pattern.Host), len(pattern.Path), len(pattern.User.Username())},
		sameHost && pattern.Scheme == web.Scheme && gitremote.Port(pattern) == gitremote.Port(web) &&
			strings.HasPrefix(web.Path+"/", pattern.Path+"/") && (pattern.User == nil || pattern.User.Username() == web.User.Username())
}

func (s webSettings) get(name string) string {
	if len(s[name]) == 0 {
		return ""
	}
	return s[name][len(s[name])-1]
}

func (s webSettings) isFalse(name string) bool {
	return s[name] != nil && !gitconfig.IsTrue(s.get(name)) && s.get(name) != "initial"
}

// list starts anew after an empty value.
func (s webSettings) list(name string) (values []string) {
	for _, value := range s[name] {
		if values = append(values, value); value == "" {
			values = nil
		}
	}
	return values
}

func (c *webClient) transport() (*http.Transport, error) {
	proxy, err := c.proxy()
	if err != nil {
		return nil, err
	}
	config, err := c.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("your settings for TLS cannot be used: %w", err)
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		for _, entry := range c.settings.list("curloptresolve") {
			if given, ok := strings.CutPrefix(strings.TrimPrefix(entry, "+"), address+":"); ok {
				first, _, _ := strings.Cut(given, ",")
				_, port, _ := net.SplitHostPort(address)
				address = net.JoinHostPort(strings.Trim(first, "[]"), port)
			}
		}
		return (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	}
	return &http.Transport{Proxy: http.ProxyURL(proxy), DialContext: dial, TLSClientConfig: config, TLSHandshakeTimeout: connectTimeout}, nil
}

// proxy follows curl, which unlike Go sends loopback through a proxy too.
func (c *webClient) proxy() (*url.URL, error) {
	text := c.getenv("http_proxy")
	if c.url.Web.Scheme == "https" {
		text = cmp.Or(c.getenv("https_proxy"), c.getenv("HTTPS_PROXY"))
	}
	if text = cmp.Or(text, c.getenv("all_proxy"), c.getenv("ALL_PROXY")); c.settings["proxy"] != nil {
		text = c.settings.get("proxy")
	}
	if text == "" || isExempt(c.url.Web.Hostname(), cmp.Or(c.getenv("no_proxy"), c.getenv("NO_PROXY"))) {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return nil, errors.New("your proxy for git is not an http, https or socks5 URL") // its text may have a password
	}
	if proxy.Port() == "" && proxy.Scheme != "https" {
		proxy.Host += ":1080"
	}
	password, _ := proxy.User.Password()
	c.secrets = append(c.secrets, password)
	return proxy, nil
}

func isExempt(hostname, list string) bool {
	addr, _ := netip.ParseAddr(hostname)
	return slices.ContainsFunc(strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " ")), func(entry string) bool {
		network, _ := netip.ParsePrefix(entry)
		return entry == "*" || network.Contains(addr) || strings.HasSuffix("."+strings.ToLower(hostname), "."+strings.Trim(entry, ".[]"))
	})
}

func (c *webClient) tlsConfig() (*tls.Config, error) {
	setting := func(variable, name string) string { return cmp.Or(c.getenv(variable), c.settings.get(name)) }
	if c.settings.get("pinnedpubkey") != "" {
		return nil, errors.New("opty cannot check http.pinnedPubkey; fetch and push outside")
	}
	_, noVerify := gitconfig.Lookup(c.environ, "GIT_SSL_NO_VERIFY")
	config := &tls.Config{InsecureSkipVerify: noVerify || c.settings.isFalse("sslverify")}
	if file := setting("GIT_SSL_CERT", "sslcert"); file != "" {
		certificate, err := c.readFile(file)
		key, keyErr := c.readFile(cmp.Or(setting("GIT_SSL_KEY", "sslkey"), file))
		pair, pairErr := tls.X509KeyPair(certificate, key)
		if err = cmp.Or(err, keyErr, pairErr); err != nil {
			return nil, fmt.Errorf("http.sslCert must be in PEM, with a key that needs no passphrase: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}

	// Git's own file replaces the system's authorities. All else adds to them.
	config.RootCAs = x509.NewCertPool()
	if file := setting("GIT_SSL_CAINFO", "sslcainfo"); file != "" {
		certificates, err := c.readFile(file)
		if err != nil {
			return nil, err
		}
		config.RootCAs.AppendCertsFromPEM(certificates)
	} else if system, err := x509.SystemCertPool(); err == nil {
		config.RootCAs = system
	}
	files := []string{c.getenv("SSL_CERT_FILE"), c.getenv("CURL_CA_BUNDLE")}
	for _, dir := range append(strings.Split(c.getenv("SSL_CERT_DIR"), ":"), setting("GIT_SSL_CAPATH", "sslcapath")) {
		if dir != "" {
			entries, _ := os.ReadDir(c.absolute(dir))
			for _, entry := range entries {
				files = append(files, dir+"/"+entry.Name())
			}
		}
	}
	for _, file := range files {
		certificates, _ := c.readFile(file)
		config.RootCAs.AppendCertsFromPEM(certificates)
	}
	return config, nil
}
