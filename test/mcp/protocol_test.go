package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	h "opencode-pty-supervisor/test/harness"
)

func TestABadLineGetsAnErrorAndTheServerGoesOn(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	server := e.Spawn(e.Command("opty", "mcp"))
	ask := func(line string) string {
		_, err := fmt.Fprintln(server.Stdin, line)
		h.Must(t, err)
		return server.Line()
	}
	ask(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	spawned := ask(`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n\n" +
		` {"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"pty_spawn","arguments":{"command":"cat","timeoutSeconds":600.0}}} ` + "\r")
	id := regexp.MustCompile(`pty_[0-9a-f]{8}`).FindString(spawned)

	const notJSON, notAMessage = `"code":-32700`, `"code":-32600`
	for line, code := range map[string]string{
		"hello": notJSON, `{"jsonrpc":`: notJSON, "{} {}": notJSON, "\xff\x00": notJSON,
		"5": notAMessage, "null": notAMessage, "{}": notAMessage, "[]": notAMessage, "[1]": notAMessage,
		`{"jsonrpc":"2.0","id":{},"method":"ping"}`:   notAMessage,
		strings.Repeat("x", mcp.DefaultMaxLineLength): notAMessage,
	} {
		h.Contains(t, ask(line), code, `"id":null`)
	}
	h.Contains(t, ask(`[{"jsonrpc":"2.0","id":3,"method":"ping"}]`), `"id":3,"result"`)
	read := ask(`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"pty_read","arguments":{"id":"` + id + `","limit":5.0}}}`)
	h.Contains(t, read, `"status":"running"`)
	h.Must(t, server.Stdin.Close())
	h.Equal(t, server.Finish().OK().Stderr, "")
}

func TestALongWaitReportsProgress(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	reports := make(chan *mcp.ProgressNotificationParams, 100)
	a := connectTo(t, e.Command("opty", "mcp"), &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { reports <- r.Params },
	})
	id := a.sh("read line")
	wait := &mcp.CallToolParams{Name: "pty_read", Arguments: args{"id": id, "waitExit": true, "waitSeconds": 120}, Meta: mcp.Meta{"progressToken": "mine"}}
	replies := make(chan []byte)
	go func() {
		reply, _ := a.CallTool(t.Context(), wait)
		text, _ := json.Marshal(reply)
		replies <- text
	}()
	select {
	case report := <-reports:
		h.Equal(t, fmt.Sprint(report.ProgressToken, " ", report.Progress > 0), "mine true")
	case <-replies:
		t.Fatal("the wait ended without any progress")
	}
	a.call("pty_write", args{"id": id, "data": `\n`})
	h.Contains(t, string(<-replies), `"status":"exited"`)
}

func TestAReadIsBoundedInBytesAndLosesNoLine(t *testing.T) {
	t.Parallel()
	a := connect(t, h.New(t))
	id := a.sh(`seq -f "%01500g" 0 2999`)
	numbers := regexp.MustCompile(`(?m)^(\d+)\| 0`)
	read := func(with args) (lines []string, next int, text string) {
		with["id"] = id
		result := a.call("pty_read", with)
		if len(result.Text) > 50<<10 {
			t.Fatalf("%v gave %d bytes", with, len(result.Text))
		}
		for _, match := range numbers.FindAllStringSubmatch(result.Text, -1) {
			lines = append(lines, match[1])
		}
		return lines, *result.NextOffset, result.Text
	}
	for _, with := range []args{{"waitExit": true, "waitSeconds": 120}, {"tail": 500}, {"tail": 500, "pattern": "9$"}} {
		lines, next, text := read(with)
		h.Equal(t, fmt.Sprint(lines[len(lines)-1], " ", next), "2999 3000")
		h.Contains(t, text, "no room for the earlier lines: read them from offset")
	}
	_, next, text := read(args{})
	h.Contains(t, text, fmt.Sprintf("read on with offset %d.", next))

	for pattern, step := range map[string]int{"": 1, "0$": 10} {
		want := 2400
		for offset := want; offset < 3000; {
			var lines []string
			lines, offset, _ = read(args{"offset": offset, "limit": 2000, "pattern": pattern})
			for _, line := range lines {
				h.Equal(t, line, fmt.Sprint(want))
				want += step
			}
		}
		h.Equal(t, want, 3000)
	}
	for _, with := range []args{{"command": "true", "workdir": strings.Repeat("x", 1<<20)}, {strings.Repeat("x", 1<<20): 1}} {
		result, failed := a.try("pty_spawn", with)
		h.Equal(t, failed && len(result.Text) < 50<<10, true)
	}
}
