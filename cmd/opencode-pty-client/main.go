// Command opencode-pty-client speaks to the supervisor for a program that cannot
// pass descriptors. It inherits the connected socket as descriptor 3 and a
// directory as 4, so the supervisor sees the program that connected.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/client/gitssh"
	"opencode-pty-supervisor/internal/client/relay"
	"opencode-pty-supervisor/internal/version"
	"opencode-pty-supervisor/wire"
)

const socketFD, dirFD = 3, 4

const usage = `usage: opencode-pty-client [options] RUNTIME_SECONDS COMMAND [ARG...]
       opencode-pty-client --relay
with a connected socket as descriptor 3, and the directory as descriptor 4`

func main() {
	if len(os.Args) > 1 && os.Args[1] == gitssh.Flag {
		os.Exit(gitssh.Main(os.Args[2:]))
	}
	status, err := run(os.Args[1:])
	if errors.Is(err, unix.EPIPE) {
		status = 128 + int(unix.SIGPIPE)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "opty:", err)
		if status = 125; errors.Is(err, client.ErrStalled) {
			status = 124
		}
	}
	os.Exit(status)
}

func run(args []string) (int, error) {
	var launch api.Launch
	flags := flag.NewFlagSet("opencode-pty-client", flag.ContinueOnError)
	flags.StringVar(&launch.Project, "project", "", "make `DIR` the project, and descriptor 4 only the working directory")
	flags.StringVar(&launch.Owner, "owner", "", "label the session with an owner's `NAME`")
	flags.StringVar(&launch.Title, "title", "", "label the session with `TEXT`")
	relaying := flags.Bool("relay", false, "send each line of stdin as a Request, and print each Reply as a line")
	showVersion := flags.Bool("version", false, "print the version")
	flags.Usage = func() { fmt.Fprintln(os.Stderr, usage); flags.PrintDefaults() }
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if *showVersion {
		_, err := fmt.Println(flags.Name(), "version", version.Version)
		return 0, err
	}
	if *relaying != (flags.NArg() == 0) || flags.NArg() == 1 {
		return 0, errors.New(usage)
	}

	// Before anything is opened, which could get the number of a missing one.
	var dir *os.File
	var stat unix.Stat_t
	if unix.Fstat(dirFD, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		dir = os.NewFile(dirFD, "directory")
	} else if !*relaying {
		return 0, errors.New("descriptor 4 is not a directory")
	}
	conn, err := client.Adopt(socketFD)
	if err != nil {
		return 0, err
	}
	if *relaying {
		return 0, relayRequests(conn, dir)
	}

	seconds, err := strconv.ParseUint(flags.Arg(0), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("RUNTIME_SECONDS must be a whole number, not %q", flags.Arg(0))
	}
	start := wire.Start{Device: stat.Dev, Inode: stat.Ino, RuntimeSeconds: uint32(seconds), Argv: flags.Args()[1:]}
	exit, err := runSession(conn, dir, start, launch)
	if err != nil {
		return 0, err
	}
	record, err := exit.MarshalBinary()
	if err == nil {
		err = relay.WriteAll(2, append(record, '\n'))
	}
	return exit.Status(), err
}

func runSession(conn *client.Conn, dir *os.File, start wire.Start, options api.Launch) (wire.Exit, error) {
	payload, err := start.MarshalBinary()
	if err != nil {
		return wire.Exit{}, err
	}
	var started api.Started
	limit := time.Duration(start.RuntimeSeconds) * time.Second
	if options.Project+options.Owner+options.Title == "" {
		conn.WatchLimit(limit)
		err = conn.Send(wire.TypeStart, payload, dir)
	} else {
		options.Argv, options.TimeoutMs = start.Argv, limit.Milliseconds()
		options.Environ, options.FixedEnv = os.Environ(), true
		if options.Project == "" {
			options.Project, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(dirFD))
		}
		_, err = conn.Do(client.Request{Op: api.OpRun, Params: options, Dir: dir, Limit: limit}, &started)
	}
	if _ = dir.Close(); err != nil {
		return wire.Exit{}, err
	}
	if started.ExecStatus != 0 {
		return wire.Exit{Result: wire.ResultExitCode, ExecMainCode: wire.CodeExited, ExecMainStatus: started.ExecStatus, Notices: started.Notices}, nil
	}

	go stopWithCaller(conn)
	go func() {
		defer conn.HangUp()
		buffer := make([]byte, wire.MaxData)
		for input := relay.ReadSome(0, buffer); len(input) > 0 && conn.Write(wire.TypeInput, input) == nil; {
			input = relay.ReadSome(0, buffer)
		}
	}()
	exit, err := conn.Stream(func(output []byte) error { return relay.WriteAll(1, output) })
	exit.Notices = append(exit.Notices, started.Notices...)
	return exit, err
}

// stopWithCaller stops the session on a signal, and when stdin has ended behind
// input that the command does not read.
func stopWithCaller(conn *client.Conn) {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		for n := 0; n <= 0; {
			n, _ = unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLRDHUP}}, -1)
		}
		time.AfterFunc(time.Second, conn.HangUp)
	}()
	<-stop
	conn.HangUp()
}
