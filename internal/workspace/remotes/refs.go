package remotes

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// This file reads what the upload service says about refs.

// maxKnownRefs bounds the names that are kept of a server's refs, and maxWanted those of one request.
const maxKnownRefs, maxWanted = 10_000, 1000

var errNoDefault = errors.New("the server names none")

// askDefaultBranch reads the greeting of the upload service. In version 2, that names no
// refs, and ask must send a request and return the answer.
func askDefaultBranch(greeting io.Reader, ask func(request string) (io.Reader, error)) (string, error) {
	data, err := readPacket(greeting)
	if strings.HasPrefix(string(data), "# service=") {
		if _, err = readPacket(greeting); err == nil {
			data, err = readPacket(greeting)
		}
	}
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(string(data)) != "version 2" {
		_, capabilities, _ := strings.Cut(string(data), "\x00")
		return valueOf(capabilities, "symref=HEAD:")
	}

	var format, unborn string
	err = eachPacket(greeting, func(data []byte) error {
		if line := string(data); strings.HasPrefix(line, "object-format=") {
			format = packet(line)
		} else if features, ok := strings.CutPrefix(line, "ls-refs="); ok && slices.Contains(strings.Fields(features), "unborn") {
			unborn = packet("unborn\n")
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	answer, err := ask(packet("command=ls-refs\n") + format + "0001" + packet("symrefs\n") + unborn + packet("ref-prefix HEAD\n") + flush)
	if err != nil {
		return "", err
	}
	head := ""
	err = eachPacket(answer, func(data []byte) error {
		if fields := strings.Fields(string(data)); len(fields) > 1 && fields[1] == "HEAD" {
			head = string(data)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return valueOf(head, "symref-target:")
}

func valueOf(line, prefix string) (string, error) {
	for field := range strings.FieldsFuncSeq(line, func(r rune) bool { return r == ' ' || r == '\n' }) {
		if ref, ok := strings.CutPrefix(field, prefix); ok && strings.HasPrefix(ref, "refs/") {
			return ref, nil
		}
	}
	return "", errNoDefault
}

// A fetch follows both sides of the upload service, to name for the log the refs that were
// fetched. A client asks for them by their object IDs.
type fetch struct {
	mu     sync.Mutex
	names  map[string][]string
	known  int
	wanted map[string]bool
}

func newFetch() *fetch { return &fetch{names: map[string][]string{}, wanted: map[string]bool{}} }

// fromServer and fromClient return a writer for a copy of one stream.
func (f *fetch) fromServer() io.Writer {
	return &tap{visit: func(line string) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		line, _, _ = strings.Cut(line, "\x00")
		if fields := strings.SplitN(line, " ", 3); len(fields) > 1 && len(fields[1]) <= maxRefName && objectID.MatchString(fields[0]) {
			f.names[fields[0]] = append(f.names[fields[0]], fields[1])
			f.known++
		}
		return f.known < maxKnownRefs && line != "packfile" && line != "NAK" && !strings.HasPrefix(line, "ACK ")
	}}
}

func (f *fetch) fromClient() io.Writer {
	return &tap{visit: func(line string) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		if fields := strings.SplitN(line, " ", 3); len(fields) > 1 && (fields[0] == "want" || fields[0] == "want-ref") {
			f.wanted[fields[1][:min(len(fields[1]), maxRefName)]] = true
		}
		return len(f.wanted) < maxWanted
	}}
}

// take returns the refs that were asked for since the last call.
func (f *fetch) take() (refs []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(f.wanted)) {
		if refs = append(refs, f.names[id]...); f.names[id] == nil {
			refs = append(refs, id)
		}
	}
	clear(f.wanted)
	slices.Sort(refs)
	return slices.Compact(refs)
}

// A tap gives each packet of a stream to visit, until that returns false or the packets end. It never fails.
type tap struct {
	visit   func(line string) bool
	pending []byte
}

func (t *tap) Write(data []byte) (int, error) {
	if t.visit == nil {
		return len(data), nil
	}
	for t.pending = append(t.pending, data...); len(t.pending) >= 4; {
		size, err := strconv.ParseUint(string(t.pending[:4]), 16, 16)
		if size = max(size, 4); err == nil && len(t.pending) < int(size) {
			break
		}
		if err != nil || !t.visit(strings.TrimSuffix(string(t.pending[4:size]), "\n")) {
			*t = tap{}
			break
		}
		t.pending = t.pending[size:]
	}
	return len(data), nil
}
