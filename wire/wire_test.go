package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func pair(t interface{ Fatal(...any) }) (a, b *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	return os.NewFile(uintptr(fds[0]), "a"), os.NewFile(uintptr(fds[1]), "b")
}

// written returns the bytes that send puts on a socket.
func written(t interface{ Fatal(...any) }, send func(*Conn)) []byte {
	a, b := pair(t)
	defer b.Close()
	go func() {
		defer a.Close()
		send(NewConn(a))
	}()
	data, _ := io.ReadAll(b)
	return data
}

// readAll delivers data in pieces of that size, and returns the frames and the error that ended them.
func readAll(t interface{ Fatal(...any) }, data []byte, piece int) (frames []Frame, err error) {
	a, b := pair(t)
	defer b.Close()
	go func() {
		defer a.Close()
		for chunk := range slices.Chunk(data, piece) {
			_, _ = a.Write(chunk)
		}
	}()
	for conn := NewConn(b); ; {
		frame, err := conn.Read()
		if err != nil {
			return frames, err
		}
		frames = append(frames, Frame{Type: frame.Type, Payload: bytes.Clone(frame.Payload)})
	}
}

func unhex(s string) []byte {
	b, _ := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	return b
}

func TestStartByteForByte(t *testing.T) {
	payload, err := Start{Device: 0x0102, Inode: 0x030405, RuntimeSeconds: 3600, Argv: []string{"sh", ""}}.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	got := written(t, func(c *Conn) { _ = c.Write(TypeStart, payload) })
	want := unhex("4f505459 01 01 0000 00000020  0000000000000102 0000000000030405 00000e10 0002 00000002 7368 00000000")
	if !bytes.Equal(got, want) {
		t.Fatalf("got  %x\nwant %x", got, want)
	}
}

func TestMalformedFrames(t *testing.T) {
	for name, frame := range map[string]string{
		"magic":                "4f505458 01 02 0000 00000000",
		"version":              "4f505459 02 02 0000 00000000",
		"type 0":               "4f505459 01 00 0000 00000000",
		"unknown type":         "4f505459 01 63 0000 00000000",
		"unknown flag":         "4f505459 01 06 0002 00000000",
		"a Start in parts":     "4f505459 01 01 0001 00000000",
		"frame too long":       "4f505459 01 01 0000 0000fff5",
		"Input too long":       "4f505459 01 02 0000 00008001",
		"Exit too long":        "4f505459 01 04 0000 00001001",
		"short header":         "4f505459 01",
		"short payload":        "4f505459 01 02 0000 00000002 61",
		"no last part":         "4f505459 01 06 0001 00000001 61",
		"parts of mixed types": "4f505459 01 06 0001 00000000 4f505459 01 02 0000 00000000",
	} {
		if frames, err := readAll(t, unhex(frame), 64); len(frames) > 0 || !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v, %v", name, frames, err)
		}
	}
}

func TestStartLimits(t *testing.T) {
	long := func(n int) string { return strings.Repeat("x", n) }
	for name, c := range map[string]struct{ fits, breaks Start }{
		"empty":     {Start{Argv: []string{"x"}}, Start{Argv: []string{""}}},
		"none":      {Start{Argv: []string{"x"}}, Start{}},
		"command":   {Start{Argv: []string{long(4096)}}, Start{Argv: []string{long(4097)}}},
		"UTF-8":     {Start{Argv: []string{"é", "\xff"}}, Start{Argv: []string{"\xff"}}},
		"count":     {Start{Argv: slices.Repeat([]string{"x"}, 129)}, Start{Argv: slices.Repeat([]string{"x"}, 130)}},
		"argument":  {Start{Argv: []string{"x", long(16384)}}, Start{Argv: []string{"x", long(16385)}}},
		"NUL":       {Start{Argv: []string{"x", "\x01"}}, Start{Argv: []string{"x", "\x00"}}},
		"runtime":   {Start{Argv: []string{"x"}, RuntimeSeconds: 3600}, Start{Argv: []string{"x"}, RuntimeSeconds: 3601}},
		"one frame": {Start{Argv: []string{"x", long(16384), long(16384), long(16384), long(16329)}}, Start{Argv: []string{"x", long(16384), long(16384), long(16384), long(16330)}}},
	} {
		if fits, breaks := c.fits.Validate(), c.breaks.Validate(); fits != nil || breaks == nil {
			t.Errorf("%s: at the limit %v, beyond it %v", name, fits, breaks)
		}
	}
}

func TestStartSurvivesOnlyWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := Start{
			Device: rapid.Uint64().Draw(t, "device"), Inode: rapid.Uint64().Draw(t, "inode"), RuntimeSeconds: rapid.Uint32Max(3600).Draw(t, "runtime"),
			Argv: append([]string{"x"}, rapid.SliceOfN(rapid.StringMatching(`[^\x00]*`), 0, 128).Draw(t, "args")...),
		}
		payload, err := start.MarshalBinary()
		var got Start
		if err != nil || got.UnmarshalBinary(payload) != nil || !slices.Equal(got.Argv, start.Argv) || got.Inode != start.Inode {
			t.Fatalf("got %v, %v", got, err)
		}
		cut := rapid.IntRange(0, len(payload)-1).Draw(t, "cut")
		if got.UnmarshalBinary(payload[:cut]) == nil || got.UnmarshalBinary(append(payload, 0)) == nil {
			t.Fatal("missing or trailing bytes were accepted")
		}
	})
}

func TestMessagesSurviveAnyChunking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 100, maxPayload, maxPayload + 1, 2 * maxPayload}), 1, 3).Draw(t, "sizes")
		data := written(t, func(c *Conn) {
			for i, size := range sizes {
				_ = c.Write(TypeReply, bytes.Repeat([]byte{byte(i)}, size))
			}
		})
		frames, err := readAll(t, data, rapid.IntRange(len(data)/500+1, len(data)).Draw(t, "piece"))
		if len(frames) != len(sizes) || !errors.Is(err, io.EOF) {
			t.Fatalf("got %d frames, %v", len(frames), err)
		}
		for i, frame := range frames {
			if !bytes.Equal(frame.Payload, bytes.Repeat([]byte{byte(i)}, sizes[i])) {
				t.Fatalf("message %d changed", i)
			}
		}
	})
}

func TestDescriptorsStayWithTheirFrame(t *testing.T) {
	a, b := pair(t)
	dir, _ := os.Open(".")
	for _, files := range [][]*os.File{nil, {dir}, nil, {dir, dir}} {
		if err := NewConn(a).Write(TypeInput, []byte("x"), files...); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []int{0, 1, 0, 2} {
		frame, err := NewConn(b).Read()
		if err != nil || len(frame.Files) != want {
			t.Fatalf("got %d descriptors, %v; want %d", len(frame.Files), err, want)
		}
		for _, file := range frame.Files {
			if flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFD, 0); flags != unix.FD_CLOEXEC {
				t.Error("a descriptor is not close-on-exec")
			}
		}
	}
}

func TestLastFramesAlwaysFit(t *testing.T) {
	frames, _ := readAll(t, written(t, func(c *Conn) { _ = c.WriteError("\xff" + strings.Repeat("é", 4000)) }), 1<<16)
	if text := frames[0].Payload; len(text) != 4095 || !utf8.Valid(text) {
		t.Errorf("the error has %d bytes, valid: %v", len(text), utf8.Valid(text))
	}

	payload, _ := Exit{Result: ResultStopped, ExecMainCode: 2, ExecMainStatus: 15, Notices: slices.Repeat([]string{strings.Repeat("x", 1000)}, 9)}.MarshalBinary()
	var exit Exit
	if err := exit.UnmarshalBinary(payload); err != nil || len(payload) > 4096 || !strings.HasPrefix(exit.Notices[3], "6 more") {
		t.Errorf("got %d bytes, %v", len(payload), err)
	}
	if !bytes.HasPrefix(payload, []byte(`{"result":"stopped","execMainCode":2,"execMainStatus":15,`)) || bytes.Contains(payload, []byte("cpuMs")) {
		t.Errorf("got %.100s", payload)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(unhex("4f505459 01 06 0001 00000001 61 4f505459 01 06 0000 00000003 207b7d"))
	f.Add(unhex("4f505459 01 08 0000 00000004 00500018"))
	f.Fuzz(func(t *testing.T, data []byte) {
		frames, err := readAll(t, data, 1<<16)
		if !errors.Is(err, io.EOF) && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		for _, frame := range frames {
			if len(frame.Payload) > types[frame.Type].limit {
				t.Fatalf("%v has %d bytes", frame.Type, len(frame.Payload))
			}
		}
	})
}

// FuzzMessages checks that a payload which parses has only one spelling.
func FuzzMessages(f *testing.F) {
	f.Add(unhex("0000000000000102 0000000000030405 00000e10 0002 00000002 7368 00000000"))
	f.Add([]byte(`list {}`))
	f.Add([]byte(`{"result":"success","execMainCode":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = new(Exit).UnmarshalBinary(data)
		for _, message := range []interface {
			UnmarshalBinary([]byte) error
			MarshalBinary() ([]byte, error)
		}{new(Start), new(Request), new(Resize)} {
			if message.UnmarshalBinary(data) != nil {
				continue
			}
			if again, err := message.MarshalBinary(); err != nil || !bytes.Equal(again, data) {
				t.Fatalf("%T became %x, %v", message, again, err)
			}
		}
	})
}
