package remotes

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/client/gitssh"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/printable"
)

// sshFailed is the status with which ssh says that it has failed itself.
const sshFailed = 255

var (
	// remoteCommand is a service and a path, which git puts in single quotes, and git-lfs does not.
	remoteCommand = regexp.MustCompile(`(?s)^(.*?) (?:'(.*)'|(\S+).*)$`)
	unquote       = strings.NewReplacer(`'\''`, "'", `'\!'`, "!")
	quote         = strings.NewReplacer("'", `'\''`, "!", `'\!'`)
)

// serveSSH answers the shim, as package gitssh describes.
func (v visit) serveSSH(ctx context.Context, conn bufferedConn) {
	out := newBand(conn, gitssh.Stdout)
	var request gitssh.Request
	line, err := conn.in.ReadSlice('\n')
	if err != nil || json.Unmarshal(line, &request) != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	status, err := v.relaySSH(ctx, request, conn.in, out)
	if _, isForeign := errors.AsType[foreignError](err); isForeign {
		_, _ = io.WriteString(out.other(gitssh.NotOurs), printable.Text(err.Error()))
		return
	}
	if err != nil {
		status = cmp.Or(status, sshFailed)
		_, _ = fmt.Fprintln(out.other(gitssh.Stderr), "opty:", printable.Text(err.Error()))
	}
	_, _ = out.other(gitssh.Exit).Write([]byte{byte(status)})
}

func (v visit) relaySSH(ctx context.Context, request gitssh.Request, in *bufio.Reader, out band) (status int, err error) {
	asked, service := askedOf(request)
	u, err := v.authorize(asked, service)
	if err != nil {
		return 0, err
	}
	o := u.outside()
	argv, err := o.sshCommand(ctx, u.url)
	if err != nil {
		u.log(nil, err)
		return 0, err
	}
	ssh, fetched, logged := sshClient{o, argv, u.url.Path}, newFetch(), false
	if service == uploadPack {
		status, err = ssh.connect(ctx, uploadPack, versionOf(request.Protocol), out.other(gitssh.Stderr), func(server io.WriteCloser, answer io.Reader) error {
			go feed(server, io.TeeReader(in, fetched.fromClient()))
			_, err := io.Copy(out, io.TeeReader(answer, fetched.fromServer()))
			return err
		})
	} else {
		status, err = ssh.connect(ctx, receivePack, "", out.other(gitssh.Stderr), func(server io.WriteCloser, answer io.Reader) error {
			defer server.Close()
			if !relayGreeting(answer, out) {
				return nil // ssh or the server says why
			}
			logged = true
			return u.relayPush(in, out, server, answer, func() (string, error) { return ssh.defaultBranch(ctx) })
		})
	}
	if err == nil && status == sshFailed {
		err = errors.New(o.withIgnored("ssh ran outside the sandbox, where it cannot ask you anything. If it needs a passphrase, or does not know the host, " +
			"add your key with ssh-add, and run once outside: " + printable.Command([]string{"git", "ls-remote", u.url.Text})))
	}
	if !logged {
		u.log(fetched.take(), err)
	}
	return status, err
}

// askedOf reads git's arguments for ssh. The result only ever selects one of the pinned URLs.
func askedOf(request gitssh.Request) (asked gitremote.URL, service string) {
	args := append([]string{"", ""}, request.Args...)
	asked.Host, service = args[len(args)-2], args[len(args)-1]
	for i, arg := range args[:len(args)-2] {
		if arg == "-p" {
			asked.Port = args[i+1]
		}
	}
	if match := remoteCommand.FindStringSubmatch(service); match != nil {
		service, asked.Path = match[1], unquote.Replace(match[2])+match[3]
	}
	if asked.Text = asked.Host + ":" + asked.Path; asked.Port != "" {
		asked.Text = "ssh://" + asked.Host + ":" + asked.Port + "/" + strings.TrimPrefix(asked.Path, "/")
	}
	return asked, service
}

// versionOf returns one of our own constants for the client's GIT_PROTOCOL.
func versionOf(protocol string) string {
	for _, version := range []string{"version=2", "version=1"} {
		if strings.Contains(protocol, version) {
			return version
		}
	}
	return ""
}

// feed ends when the client does, at the latest when its connection is closed.
func feed(server io.WriteCloser, client io.Reader) {
	_, _ = io.Copy(server, client)
	_ = server.Close()
}

// relayGreeting passes on the server's refs, or whatever it says instead.
func relayGreeting(answer io.Reader, out io.Writer) bool {
	buffered := bufio.NewWriterSize(out, maxPacket)
	err := eachPacket(io.TeeReader(answer, buffered), func([]byte) error { return nil })
	return buffered.Flush() == nil && err == nil
}

func (u *use) relayPush(in *bufio.Reader, out io.Writer, server io.WriteCloser, answer io.Reader, defaultBranch func() (string, error)) error {
	if _, err := in.Peek(1); err != nil { // git has given up, and says why
		u.log(nil, nil)
		_, _ = io.WriteString(server, flush)
		return nil
	}
	p, err := u.screen(in, defaultBranch)
	if err != nil {
		return err
	}
	if !p.passesAny() {
		_, _ = io.WriteString(server, flush)
		if len(p.updates) == 0 {
			return nil
		}
		return u.answerAlone(p, in, out)
	}
	go feed(server, io.MultiReader(strings.NewReader(p.request()), in))
	return u.relayReport(p, answer, out)
}

// An sshClient runs services on one repository.
type sshClient struct {
	*outside
	argv []string
	path string
}

// connect runs ssh while talk does, and returns its status. If talk fails, ssh is killed.
func (c sshClient) connect(ctx context.Context, service, version string, stderr io.Writer, talk func(io.WriteCloser, io.Reader) error) (status int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var variables []string
	if version != "" {
		variables = []string{"GIT_PROTOCOL=" + version}
	}
	cmd := c.command(ctx, append(c.argv[:len(c.argv):len(c.argv)], service+" '"+quote.Replace(c.path)+"'"), variables...)
	messages := &sshMessages{out: stderr}
	defer messages.flush()
	cmd.Stderr = messages
	server, inErr := cmd.StdinPipe()
	answer, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return 0, err
	}
	defer context.AfterFunc(ctx, func() { _ = answer.Close() })() // a child of ssh may have left its group
	ended := run(cmd, func() {
		if err = talk(server, bufio.NewReaderSize(answer, maxPacket)); err != nil {
			cancel()
		}
	})
	if exit, ok := errors.AsType[*exec.ExitError](ended); ok && err == nil {
		return exit.ExitCode() & sshFailed, nil
	}
	if errors.Is(ended, exec.ErrWaitDelay) {
		return 0, err
	}
	return 0, cmp.Or(err, ended)
}

// defaultBranch takes a second connection, since the receive service does not name it.
func (c sshClient) defaultBranch(ctx context.Context) (ref string, err error) {
	_, connectErr := c.connect(ctx, uploadPack, "version=2", io.Discard, func(server io.WriteCloser, answer io.Reader) error {
		ref, err = askDefaultBranch(answer, func(request string) (io.Reader, error) {
			_, err := io.WriteString(server, request)
			return answer, err
		})
		_, _ = io.WriteString(server, flush)
		_ = server.Close()
		_, _ = io.Copy(io.Discard, answer)
		return nil
	})
	if err = cmp.Or(err, connectErr); err != nil && !errors.Is(err, errNoDefault) {
		err = errors.New("asking the server for it has failed")
	}
	return ref, err
}

// sshMessages passes on the lines of ssh's stderr. It drops the traces of ssh and of a shell, which
// show commands and files of the user's.
type sshMessages struct {
	out     io.Writer
	pending []byte
}

var traceLine = regexp.MustCompile(`^(debug\d: |\++ )`)

func (m *sshMessages) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		if m.pending = append(m.pending, line[:min(len(line), maxPacket-len(m.pending))]...); line[len(line)-1] == '\n' {
			m.flush()
		}
	}
	return len(data), nil
}

func (m *sshMessages) flush() {
	if !traceLine.Match(m.pending) {
		_, _ = m.out.Write(m.pending)
	}
	m.pending = m.pending[:0]
}
