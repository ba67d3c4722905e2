package mcpserver

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"opencode-pty-supervisor/internal/printable"
)

const maxLine = mcp.DefaultMaxLineLength

// Lines is the stdio transport, for a client that makes mistakes. The SDK's own ends the
// connection, and so every PTY, at the first line that is not a message. This one answers
// such a line with an error, and goes on.
type Lines struct {
	In  io.Reader
	Out io.Writer
}

// Connect implements mcp.Transport.
func (l Lines) Connect(ctx context.Context) (mcp.Connection, error) {
	out := &output{to: l.Out}
	valid, to := io.Pipe()
	go func() {
		passJSON(l.In, to, out)
		_ = to.Close()
	}()
	conn, err := (&mcp.IOTransport{Reader: valid, Writer: out, MaxLineLength: -1}).Connect(ctx)
	return forgiving{conn, out}, err
}

// passJSON passes on the lines that are one JSON value each, until either side ends.
func passJSON(from io.Reader, to io.Writer, out *output) {
	reader := bufio.NewReader(from)
	for {
		line, size, err := readLine(reader)
		switch line = bytes.TrimSpace(line); {
		case size > maxLine:
			out.refuse(jsonrpc.CodeInvalidRequest, fmt.Sprintf("the line is longer than the limit of %d bytes", maxLine))
		case json.Valid(line):
			if _, err := to.Write(append(line, '\n')); err != nil {
				return
			}
		case len(line) > 0:
			out.refuse(jsonrpc.CodeParseError, "the line is not JSON; send each message on one line")
		}
		if err != nil {
			return
		}
	}
}

// readLine reads a whole line, and keeps only as much as maxLine allows.
func readLine(reader *bufio.Reader) (line []byte, size int, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = reader.ReadSlice('\n')
		if size += len(part); size <= maxLine {
			line = append(line, part...)
		}
	}
	return line, size, err
}

// forgiving answers JSON that is not a JSON-RPC message.
type forgiving struct {
	mcp.Connection
	out *output
}

func (f forgiving) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := f.Connection.Read(ctx)
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) || ctx.Err() != nil {
			return message, err
		}
		f.out.refuse(jsonrpc.CodeInvalidRequest, "the line is not a JSON-RPC message: "+printable.Clip(err.Error(), 200))
	}
}

// An output keeps our lines and the SDK's apart. The SDK writes each in one call.
type output struct {
	mu sync.Mutex
	to io.Writer
}

func (o *output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.to.Write(line)
}

func (*output) Close() error { return nil }

func (o *output) refuse(code int64, reason string) {
	// If the client has gone, its input ends too.
	_ = json.NewEncoder(o).Encode(map[string]any{"jsonrpc": "2.0", "id": nil, "error": jsonrpc.Error{Code: code, Message: reason}})
}
