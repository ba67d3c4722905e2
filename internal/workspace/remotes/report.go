package remotes

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/printable"
)

// This file judges a push, and tells git of the refused refs as a server's hook would.

// maxReport bounds the server's answer to a push, where that has to be kept.
const maxReport = 2 * maxUpdateBytes

// screen reads a push, decides on each update, and logs them. It leaves the pack unread.
func (u *use) screen(in *bufio.Reader, defaultBranch func() (string, error)) (*push, error) {
	p, err := readPush(in)
	if err == nil && u.level < gitremote.All {
		// A server that expects options unasked would find them here.
		if p.keepToBranches(defaultBranch); p.passesAny() {
			if start, _ := in.Peek(4); string(start) != "PACK" {
				err = errMalformed
			}
		}
	}
	if err != nil {
		u.log(nil, err)
		return nil, err
	}
	var passed []string
	refused := map[string][]string{}
	for _, update := range p.updates {
		if update.refusal == "" {
			passed = append(passed, update.ref+" "+update.old+".."+update.new)
		} else {
			refused[update.refusal] = append(refused[update.refusal], update.ref)
		}
	}
	for reason, refs := range refused {
		u.log(refs, errors.New(reason))
	}
	if len(passed) > 0 || len(refused) == 0 {
		u.log(passed, nil)
	}
	return p, nil
}

// answerAlone refuses a push of which nothing passes. Git sends its whole pack before it listens.
func (u *use) answerAlone(p *push, in io.Reader, out io.Writer) error {
	if p.hasPack() {
		if _, err := io.Copy(io.Discard, in); err != nil {
			return err
		}
	}
	if !p.wantsReport() {
		return errors.New(p.updates[0].refusal)
	}
	return u.writeReport(p, out, packet("unpack ok\n"))
}

// relayReport passes on the server's answer, with the refused refs added.
func (u *use) relayReport(p *push, server io.Reader, out io.Writer) error {
	if !p.refusesAny() {
		_, err := io.Copy(out, server)
		return err
	}
	var report bytes.Buffer
	err := eachPacket(server, func(data []byte) (err error) {
		switch {
		case report.Len() > maxReport || len(data) == 0:
			return errMalformed
		case !p.has("side-band-64k"):
			report.WriteString(packet(string(data)))
		case data[0] == dataBand:
			report.Write(data[1:])
		default:
			_, err = io.WriteString(out, packet(string(data)))
		}
		return err
	})
	if err != nil {
		return err
	}
	if p.has("side-band-64k") && report.Len() > 0 { // it then has a flush of its own, which must come after our lines
		rest := bytes.NewReader(report.Bytes())
		if eachPacket(rest, func([]byte) error { return nil }) != nil {
			return errMalformed
		}
		report.Truncate(report.Len() - rest.Len() - len(flush))
	}
	return u.writeReport(p, out, report.String())
}

func (u *use) writeReport(p *push, out io.Writer, start string) error {
	var report strings.Builder
	report.WriteString(start)
	for _, update := range p.updates {
		if update.refusal != "" {
			report.WriteString(packet("ng " + update.ref + " opty: " + printable.Text(printable.Clip(update.refusal, maxRefName)) + "\n"))
		}
	}
	report.WriteString(flush)
	if !p.has("side-band-64k") {
		_, err := io.WriteString(out, report.String())
		return err
	}
	advice := "opty: this session may only create and update branches other than the default one. " + howToGrant(u.policy, gitremote.All)
	_, adviceErr := io.WriteString(newBand(out, progressBand), printable.Text(advice)+"\n")
	_, reportErr := io.WriteString(newBand(out, dataBand), report.String())
	_, err := io.WriteString(out, flush)
	return errors.Join(adviceErr, reportErr, err)
}
