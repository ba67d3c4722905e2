package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
)

const (
	uploadSize = 2 << 30
	// senderRole, as the first argument, makes this program the client of an upload.
	senderRole = "send-to"
)

// upload sends to a server on the host's loopback, from a session and from outside.
func upload(w *world) ([]row, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			receive(conn)
		}
	}()
	name := "upload.test:" + strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	inside := w.opty("run", "--ro", self, "--add-host", "upload.test:127.0.0.1", "--allow", name, "--", self, senderRole, name)
	m, err := w.interleave(9, rate(uploadSize, w.timed(inside...)), rate(uploadSize, w.timed(self, senderRole, listener.Addr().String())))
	if err != nil {
		return nil, err
	}
	return []row{{measure: "upload through an allowed host", unit: "MB/s", figure: m[0], against: "direct, on loopback", baseline: m[1], atLeast: 0.8}}, nil
}

// receive answers with the number of bytes that it has read.
func receive(conn net.Conn) {
	defer conn.Close()
	buffer, total := make([]byte, 1<<20), 0
	for n, err := 0, error(nil); err == nil; total += n {
		n, err = conn.Read(buffer)
	}
	_, _ = fmt.Fprint(conn, total)
}

func send(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	buffer := make([]byte, 1<<20)
	_, _ = rand.Read(buffer) // so that its pages are real ones
	for sent := 0; sent < uploadSize && err == nil; sent += len(buffer) {
		_, err = conn.Write(buffer)
	}
	if err := errors.Join(err, conn.(*net.TCPConn).CloseWrite()); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	received, _ := strconv.Atoi(string(answer))
	return errors.Join(err, checkSize(received, uploadSize))
}
