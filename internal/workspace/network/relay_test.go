package network

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

func TestHalfCloseFromInside(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:7000", func(conn *net.TCPConn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})
	f, address := newLocalFixture(t)
	conn := connect(t, f.inside, address)
	sent := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	_, err := conn.Write(sent)
	check(t, err)
	check(t, conn.CloseWrite())

	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes, %v; want the %d sent", len(got), err, len(sent))
	}
}

func TestHalfCloseFromOutside(t *testing.T) {
	received := make(chan []byte, 1)
	startServer(t, onHost, "127.0.0.1:7000", func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		all, _ := io.ReadAll(conn)
		received <- all
	})
	f, address := newLocalFixture(t)
	conn := connect(t, f.inside, address)
	_, err := io.ReadAll(conn)
	check(t, err)
	_, err = io.WriteString(conn, "late")
	check(t, err)
	check(t, conn.Close())

	if got := <-received; string(got) != "late" {
		t.Errorf("the server got %q", got)
	}
}

func TestResetIsPassedOnAfterTheData(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:7000", func(conn *net.TCPConn) {
		_, _ = io.CopyN(conn, conn, 4)
		reset(conn)
	})
	f, address := newLocalFixture(t)
	conn := connect(t, f.inside, address)
	wantEcho(t, conn)
	wantCut(t, conn)
}

func BenchmarkRelay(b *testing.B) {
	startServer(b, onHost, "127.0.0.1:7000", func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	f, address := newLocalFixture(b)
	conn := connect(b, f.inside, address)
	chunk := make([]byte, 1<<20)
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		_, err := conn.Write(chunk)
		check(b, err)
	}
}
