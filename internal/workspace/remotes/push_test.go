package remotes

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var zero, one = strings.Repeat("0", 40), strings.Repeat("1", 40)

func create(ref string) string { return packet(zero + " " + one + " " + ref) }

func trunk() (string, error) { return "refs/heads/trunk", nil }

var malformedPushes = []string{
	"", "00", "0001", "0004", "zzzz", "+004", "fff1", create("refs/heads/a"),
	packet("push-cert\x00 report-status") + flush,
	packet(one+" "+one+one[:24]+" refs/heads/a") + flush,
	create("refs/heads/a") + packet("shallow "+one) + flush,
	create("refs/heads/a") + create("refs/heads/b\x00 push-options") + flush,
	create("refs/heads/a\x00 report-status\x00push-options") + flush,
	create("refs/heads/a\n"+zero+" "+one+" refs/heads/main") + flush,
	create("refs/heads/../heads/main") + flush, create("refs/heads//main") + flush, create("refs/heads/./main") + flush,
	create("refs/heads/main ") + flush, create("refs/heads/main/") + flush, create("refs/heads/main\r") + flush, create("HEAD") + flush,
	create("refs/heads/"+strings.Repeat("a", maxRefName)) + flush,
}

func TestAMalformedPushIsRefused(t *testing.T) {
	for _, text := range malformedPushes {
		if _, err := readPush(strings.NewReader(text)); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}

// endless repeats a text.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestAPushWithoutEndIsRefused(t *testing.T) {
	for _, line := range []string{create("refs/heads/a"), packet("shallow " + one)} {
		in := &endless{text: line}
		if _, err := readPush(in); !errors.Is(err, errTooManyUpdates) || in.read > 2*maxUpdateBytes {
			t.Errorf("%q gave %v after %d bytes", line, err, in.read)
		}
	}
}

// FuzzPush checks what would go to the server without the parser's help.
func FuzzPush(f *testing.F) {
	for _, text := range malformedPushes {
		f.Add([]byte(text))
	}
	f.Add([]byte(packet("shallow "+one+"\n") + create("refs/heads/a\x00 report-status side-band-64k") + create("refs/heads/main\n") + create("refs/tags/v1") + flush + "PACK"))
	f.Add([]byte(create("refs/heads/trunk\x00 report-status-v2") + packet(one+" "+zero+" refs/heads/b") + create("refs/heads/c") + flush))
	f.Add([]byte(create("refs/heads/a\x00 report-status push-options") + flush + packet("ci.skip") + flush))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = newFetch().fromServer().Write(data)
		_, _ = newFetch().fromClient().Write(data)
		_, _ = askDefaultBranch(bytes.NewReader(data), func(string) (io.Reader, error) { return bytes.NewReader(data), nil })

		in := bytes.NewReader(data)
		p, err := readPush(in)
		if err != nil {
			return
		}
		if read := data[:len(data)-in.Len()]; !bytes.HasSuffix(read, []byte(flush)) {
			t.Fatalf("it has read %q", read)
		}
		if again, err := readPush(strings.NewReader(p.request())); err != nil || !reflect.DeepEqual(again.updates, p.updates) {
			t.Fatalf("%q reads differently: %v", p.request(), err)
		}
		p.keepToBranches(trunk)
		err = eachPacket(strings.NewReader(p.request()), func(data []byte) error {
			line, capabilities, _ := strings.Cut(string(data), "\x00")
			fields := strings.Split(line, " ")
			if fields[0] == "shallow" {
				return nil
			}
			branch, isBranch := strings.CutPrefix(fields[2], "refs/heads/")
			if len(fields) != 3 || !isBranch || slices.Contains([]string{"main", "master", "trunk"}, strings.TrimSpace(branch)) ||
				strings.Count(fields[1], "0") == len(fields[1]) || strings.Contains(capabilities, "push-options") {
				t.Fatalf("%q passes", data)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
