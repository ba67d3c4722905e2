package netrule

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var shellSafeName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)

func testParser[T fmt.Stringer](t *testing.T, parse func(string) (T, error), accepted, refused map[string]string) {
	t.Helper()
	for text, want := range accepted {
		if got, err := parse(text); err != nil || got.String() != want {
			t.Errorf("%q parses as %v, %v; want %s", text, got, err, want)
		}
	}
	for text, hint := range refused {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), hint) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives the error %v, want one with %q and no secret", text, err, hint)
		}
	}
}

func TestParseRule(t *testing.T) {
	testParser(t, ParseRule, map[string]string{
		"Example.COM.":       "example.com",
		"example.com.:0022":  "example.com:22",
		"*.example.com:8443": "*.example.com:8443",
		"*":                  "*",
		"*:22":               "*:22",
		"build_cache":        "build_cache",
		"xn--bcher-kva.test": "xn--bcher-kva.test",
	}, map[string]string{
		"":                         "empty",
		".":                        "empty",
		"*.":                       "empty",
		":443":                     "empty",
		".example.com":             "*.example.com",
		"*example.com":             "first label",
		"a.*.example.com":          "first label",
		"https://example.com":      "not a URL",
		"example.com/path":         "not a URL",
		"192.0.2.1":                "--add-host",
		"192.0.2.1:80":             "--add-host",
		"192.0.2.0/24":             "--add-host",
		"2001:db8::1":              "--add-host",
		"[2001:db8::1]:80":         "--add-host",
		"127.1":                    "number",
		"0x7f000001":               "number",
		"localhost:5432":           "--host-port",
		"example.com:":             "1 to 65535",
		"example.com:0":            "1 to 65535",
		"example.com:65536":        "1 to 65535",
		"example.com:+80":          "1 to 65535",
		"a.test,b.test":            "separately",
		"bücher.test":              "xn--",
		"\u212a.test":              "xn--",
		"-a.test":                  "hyphen",
		"a\x1b.test":               `\x1b`,
		strings.Repeat("a", 64):    "63",
		strings.Repeat("ab.", 100): "253",
	})
}

func TestParseMapping(t *testing.T) {
	testParser(t, ParseMapping, map[string]string{
		"DB.test.:192.0.2.7":       "db.test:192.0.2.7",
		"db.test:::1":              "db.test:::1",
		"db.test:[2001:db8::1]":    "db.test:2001:db8::1",
		"db.test:::ffff:192.0.2.7": "db.test:192.0.2.7",
	}, map[string]string{
		"":                     "NAME:ADDRESS",
		"db.test:example.com":  "NAME:ADDRESS",
		"db.test:192.0.2.7:80": "no port",
		"db.test:0.0.0.0":      "127.0.0.1",
		"db.test:fe80::1%\x1b": "zone",
		":192.0.2.7":           "empty",
		"*.test:192.0.2.7":     "*",
		"localhost:192.0.2.7":  "loopback",
	})
}

func TestParseProxy(t *testing.T) {
	testParser(t, ParseProxy, map[string]string{
		"http://user:secret@Proxy.test:3128/": "http://proxy.test:3128",
		"https://secret@proxy.test":           "https://proxy.test:443",
		"socks5://[::1]":                      "socks5://[::1]:1080",
	}, map[string]string{
		"":                                "http://",
		"proxy.test:3128":                 "http://",
		"user:secret@proxy.test":          "http://",
		"http://user:secret/@proxy.test":  "percent-encoded",
		"ftp://user:secret@proxy.test":    "not supported",
		"http://user:secret@proxy.test:0": "65535",
	})
}

func FuzzParseRule(f *testing.F) {
	for _, seed := range []string{"Example.com.", "*.example.com:8443", "*", "[::1]:80", "http://a.test/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseRule(text)
		if err != nil {
			if rule != (Rule{}) {
				t.Fatalf("the refused %q gives the rule %v", text, rule)
			}
			return
		}
		if again, err := ParseRule(rule.String()); err != nil || again != rule {
			t.Fatalf("%v reads back as %v, %v", rule, again, err)
		}
		if rule.pattern != "*" && !shellSafeName.MatchString(strings.TrimPrefix(rule.pattern, "*.")) {
			t.Fatalf("%q is not normalized", rule)
		}
	})
}
