package obstacle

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
		if got := s.Lines(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Fatalf("in pieces of %d: %q", size, got)
		}
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(strings.Repeat("Read-only file system\n", 40)), 5)
	f.Fuzz(func(t *testing.T, output []byte, size int) {
		var s Scanner
		for chunk := range slices.Chunk(output, max(size, 1)) {
			s.Scan(chunk)
		}
		if lines := s.Lines(); len(lines) > maxLines || len(strings.Join(lines, "")) > 2*maxLines*maxLineSize {
			t.Fatalf("kept %d lines", len(lines))
		}
	})
}
