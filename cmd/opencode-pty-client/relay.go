package main

import (
	"bufio"
	"bytes"
	"errors"
	"os"

	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/client/relay"
	"opencode-pty-supervisor/wire"
)

// relayRequests sends the lines of stdin as Requests, the first with dir, and
// prints the Replies until the supervisor ends the connection.
func relayRequests(conn *client.Conn, dir *os.File) error {
	go func() {
		defer conn.HangUp()
		for lines := bufio.NewReader(os.Stdin); ; dir = nil {
			line, err := lines.ReadBytes('\n')
			var files []*os.File
			if dir != nil {
				files = append(files, dir)
			}
			if err != nil || conn.Write(wire.TypeRequest, bytes.TrimSpace(line), files...) != nil {
				return
			}
			_ = dir.Close()
		}
	}()
	for replied := false; ; replied = true {
		frame, err := conn.Next()
		if errors.Is(err, client.ErrLost) && replied {
			return nil
		}
		if err == nil {
			err = relay.WriteAll(1, append(frame.Payload, '\n'))
		}
		if err != nil {
			return err
		}
	}
}
