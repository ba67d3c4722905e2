// Package gitssh is what git runs in place of ssh, in a session that may use the project's remotes.
// It holds nothing and decides nothing: the supervisor runs the real ssh outside.
//
// It connects to the supervisor's port on loopback, and sends a Request as one line and then its
// stdin. The answer is in git's packets, each of which begins with the number of a band.
package gitssh

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Flag and the port come before git's arguments.
const Flag = "--git-ssh"

// The bands. Exit has one byte, the status. NotOurs says why the supervisor does not serve that host.
const (
	Stdout = iota + 1
	Stderr
	Exit
	NotOurs
)

// failed is ssh's status for a failure of its own.
const failed = 255

// A Request has git's arguments for ssh, and its GIT_PROTOCOL.
type Request struct {
	Args     []string `json:"args"`
	Protocol string   `json:"protocol"`
}

// Main takes the arguments after Flag, and returns the exit status.
func Main(args []string) int {
	status, err := relay(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, "opty: the supervisor does not relay this connection; it may have been revoked, or there are too many:", err)
		return failed
	}
	return status
}

func relay(args []string) (int, error) {
	if len(args) == 0 {
		return 0, errors.New("no port is given")
	}
	port, _ := strconv.Atoi(args[0])
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
		err = unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	}
	if err != nil {
		return 0, err
	}
	conn := os.NewFile(uintptr(fd), "the supervisor")
	if err := json.NewEncoder(conn).Encode(Request{Args: args[1:], Protocol: os.Getenv("GIT_PROTOCOL")}); err != nil {
		return 0, err
	}
	// The server speaks first. Until it has, stdin stays untouched for an ssh that may take our place.
	for in, feeding := bufio.NewReaderSize(conn, 1<<16), false; ; {
		band, data, err := readPacket(in)
		switch {
		case err != nil:
		case band == Stdout:
			if !feeding {
				feeding = true
				go feed(conn, fd)
			}
			_, err = os.Stdout.Write(data)
		case band == Stderr:
			_, _ = os.Stderr.Write(data)
		case band == Exit:
			return int(data[0]), nil
		default:
			return ownSSH(args[1:], string(data)), nil
		}
		if err != nil {
			return 0, err
		}
	}
}

func feed(conn *os.File, fd int) {
	_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{os.Stdin}) // no splice, which would keep git's pipe locked while it waits
	_ = unix.Shutdown(fd, unix.SHUT_WR)
}

func readPacket(in io.Reader) (band byte, data []byte, err error) {
	var header [5]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return 0, nil, err
	}
	size, err := strconv.ParseUint(string(header[:4]), 16, 16)
	if err != nil || size <= 5 {
		return 0, nil, errors.New("its answer is malformed")
	}
	data = make([]byte, size-5)
	_, err = io.ReadFull(in, data)
	return header[4], data, err
}

// ownCommand runs what git would, if there were no grant. Only OpenSSH is sure to know SendEnv.
const ownCommand = `own=$(git config --get-all core.sshCommand | grep -v -e ' ` + Flag + ` ' | tail -n 1)
[ -n "$own$GIT_SSH" ] || exec ssh "$@"
[ "$1" != -o ] || shift 2
[ -n "$own" ] || exec "$GIT_SSH" "$@"
eval "$own"' "$@"'`

// ownSSH runs the session's ssh, which may have a way of its own to that host. If not, it says why we have none.
func ownSSH(args []string, refusal string) int {
	const notFound = 127
	status := failed
	process, err := os.StartProcess("/bin/sh", append([]string{"sh", "-c", ownCommand, "sh"}, args...), &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err == nil {
		if state, err := process.Wait(); err == nil && state.Exited() {
			status = state.ExitCode()
		}
	}
	if status == failed || status == notFound {
		fmt.Fprintln(os.Stderr, "opty:", refusal)
	}
	return status
}
