package remotes

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"opencode-pty-supervisor/internal/client/gitssh"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitremote"
	h "opencode-pty-supervisor/test/harness"
)

// What git asks for is read as git meant it, and the server's shell gets the path as one word.
func FuzzSSHArguments(f *testing.F) {
	f.Add("git@a.test", "22", "team/app.git")
	f.Add("-p", "", `it's '\!' $(x) !`)
	f.Fuzz(func(t *testing.T, host, port, path string) {
		command := receivePack + " '" + quote.Replace(path) + "'"
		askedOf(gitssh.Request{Args: strings.Fields(path)})
		asked, service := askedOf(gitssh.Request{Args: []string{"-o", "SendEnv=GIT_PROTOCOL", "-p", port, host, command}})
		if port != "-p" && (service != receivePack || !asked.Same(gitremote.URL{Host: host, Port: port, Path: path})) {
			t.Fatalf("it is read as %s of %+v", service, asked)
		}
		if u, ok := gitremote.Parse("a.test:" + path); ok && u.Path == path {
			if words := new(outside).words(command); !slices.Equal(words, []string{receivePack, path}) {
				t.Fatalf("a shell reads %q", words)
			}
		}
	})
}

// A request for a service is one of git's two, for exactly the repository that is checked against the pins.
func FuzzWebRequest(f *testing.F) {
	f.Add("GET", "http://a.test/app.git/info/refs?service=git-upload-pack", "")
	f.Add("POST", "/app.git/../other.git/git-receive-pack", "a.test:443")
	f.Add("POST", "/app.git/info/lfs/git-receive-pack", "a.test:8443")
	f.Fuzz(func(t *testing.T, method, target, tunnel string) {
		parsed, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		asked, service, kind := (&webVisit{tunnel: tunnel}).askedOf(&http.Request{Method: method, URL: parsed})
		h.Equal(t, asked.Web.Scheme == "https", tunnel != "")
		if service == uploadPack || service == receivePack {
			h.Equal(t, method+" "+parsed.Path, map[string]string{"advertisement": "GET " + asked.Web.Path + "/info/refs", "result": "POST " + asked.Web.Path + "/" + service}[kind])
		}
	})
}

// The default branch is one that the server has named, and the log does not depend on how a stream is cut.
func FuzzAdvertisement(f *testing.F) {
	f.Add([]byte(packet("# service=git-upload-pack\n")+flush+packet(one+" HEAD\x00symref=HEAD:refs/heads/trunk\n")+packet("want "+one+"\n")+flush), uint8(3))
	f.Add([]byte(packet("version 2\n")+packet("ls-refs=unborn\n")+flush+packet("unborn HEAD symref-target:refs/heads/a\n")+flush), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		in := bytes.NewReader(data)
		ref, err := askDefaultBranch(in, func(string) (io.Reader, error) { return in, nil })
		if isNamed := bytes.Contains(data, []byte("symref=HEAD:"+ref)) || bytes.Contains(data, []byte("symref-target:"+ref)); err == nil && (!isNamed || ref == "") {
			t.Fatalf("the default branch is %q", ref)
		}
		logged := func(size int) []string {
			f := newFetch()
			both := io.MultiWriter(f.fromServer(), f.fromClient())
			for part := range slices.Chunk(data, size) {
				_, _ = both.Write(part)
			}
			return f.take()
		}
		if whole, cut := logged(len(data)+1), logged(int(step)+1); !slices.Equal(whole, cut) {
			t.Fatalf("%q differs from %q", whole, cut)
		}
	})
}

// Whatever the server answers, git gets whole packets that end with opty's refusal.
func FuzzReport(f *testing.F) {
	report := packet("unpack ok\n") + packet("ok refs/heads/a\n") + flush
	f.Add([]byte(report), false)
	f.Add([]byte(packet("\x02progress")+packet("\x01"+report[:9])+packet("\x01"+report[9:])+flush), true)
	f.Add([]byte(packet("\x03the hook has died")+flush), true)
	f.Add([]byte(packet("\x01"+packet("unpack ok\n"))+flush), true)
	f.Fuzz(func(t *testing.T, answer []byte, hasBands bool) {
		capabilities := map[bool]string{true: " side-band-64k"}[hasBands]
		p, err := readPush(strings.NewReader(create("refs/heads/a\x00 report-status"+capabilities) + create("refs/heads/main") + flush))
		h.Must(t, err)
		p.keepToBranches(trunk)
		var out, inner bytes.Buffer
		if (&use{policy: new(policy.Policy)}).relayReport(p, bytes.NewReader(answer), &out) != nil {
			return
		}
		if hasBands {
			h.Must(t, eachPacket(&out, func(data []byte) error {
				if data[0] == dataBand {
					inner.Write(data[1:])
				}
				return nil
			}))
			out = inner
		}
		var last string
		h.Must(t, eachPacket(&out, func(data []byte) error { last = string(data); return nil }))
		h.Contains(t, last, "ng refs/heads/main opty: ")
	})
}

// No trace of ssh's reaches a session, however its output is cut.
func FuzzSSHMessages(f *testing.F) {
	f.Add([]byte("debug1: identity file\nPermission denied\n++ cat key"), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		var out bytes.Buffer
		messages := &sshMessages{out: &out}
		for part := range slices.Chunk(data[:min(len(data), maxPacket)], int(step)+1) {
			_, _ = messages.Write(part)
		}
		messages.flush()
		want := slices.DeleteFunc(slices.Collect(bytes.Lines(data[:min(len(data), maxPacket)])), traceLine.Match)
		h.Equal(t, out.String(), string(bytes.Join(want, nil)))
	})
}

// A path that sessions could have written is found in a command of the user's, however a shell quotes it.
func FuzzCommandNames(f *testing.F) {
	f.Add("ssh -v", "my key")
	f.Add("X=${Y:-<(a)} ssh $((1/0)) {a,b}", "it's")
	f.Fuzz(func(t *testing.T, command, name string) {
		o, path := &outside{home: "/home/me"}, "/project/"+name
		o.words(command)
		quoted, err := syntax.Quote("-i"+path, syntax.LangPOSIX)
		if err == nil && !slices.ContainsFunc(o.words("ssh "+quoted), func(word string) bool {
			return slices.ContainsFunc(o.pathsIn(word), func(found string) bool { return strings.HasPrefix(found, "/project/") })
		}) {
			t.Fatalf("%s is not found", quoted)
		}
	})
}

// A host gets only its own login from ~/.netrc, and the server's words do not show it to the session.
func FuzzLogins(f *testing.F) {
	f.Add("machine b.test login them password theirs", "secret")
	f.Add("# ours follows\nmachine b.test\n\tlogin machine", "default")
	home := f.TempDir()
	web, _ := gitremote.Parse("https://a.test/app")
	f.Fuzz(func(t *testing.T, others, password string) {
		if strings.Contains(others, "default") || strings.Contains(strings.ToLower(others), "a.test") || !slices.Equal(strings.Fields(password), []string{password}) || strings.ContainsAny(password, `"*`) {
			return
		}
		c := &webClient{outside: &outside{home: home, trusted: map[string]bool{home + "/.netrc": true}}, url: web}
		for text, want := range map[string]string{others: "", "machine a.test login me password " + password + "\nmachine b.test " + others: password} {
			h.Must(t, os.WriteFile(home+"/.netrc", []byte(text), 0o600))
			_, got := c.fromNetrc()
			h.Equal(t, got, want)
		}
		c.useLogin("me", password)
		h.Lacks(t, c.withoutSecrets(others+password+c.authorization), password, strings.TrimPrefix(c.authorization, "Basic "))
	})
}
