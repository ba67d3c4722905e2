package complaint

import (
	"slices"
	"strings"
	"testing"
)

func TestComplaintsAreFoundInAnyChunking(t *testing.T) {
	want := []string{"error: could not write config file .git/config: Device or resource busy", "EROFS: read-only file system, open '.mcp.json'"}
	output := []byte("fine\n" + want[0] + "\r\n" + strings.Repeat("x", 3000) + "\n" + want[1])
	for size := 1; size <= len(output); size += 7 {
		var s Scanner
		for chunk := range slices.Chunk(output, size) {
			s.Scan(chunk)
		}
		if got := s.Take(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Fatalf("in pieces of %d: %q", size, got)
		}
	}
}

func TestTheEndOfAFloodIsSearched(t *testing.T) {
	var s Scanner
	for range 2000 {
		s.Scan([]byte(strings.Repeat("an ordinary line\n", 2000)))
	}
	s.Scan([]byte("cat: x: No such "))
	s.Scan([]byte("file or directory\n$ "))
	if got := s.Take(); !slices.Equal(got, []string{"cat: x: No such file or directory"}) || len(s.Take()) > 0 {
		t.Fatalf("got %q", got)
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(strings.Repeat("Read-only file system\n", 40)), 5)
	f.Fuzz(func(t *testing.T, output []byte, size int) {
		var s Scanner
		for chunk := range slices.Chunk(output, max(size, 1)) {
			s.Scan(chunk)
		}
		if lines := s.Take(); len(lines) > MaxLines || len(strings.Join(lines, "")) > MaxLines*maxLineSize {
			t.Fatalf("kept %d lines", len(lines))
		}
	})
}
