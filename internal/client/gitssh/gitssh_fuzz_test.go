package gitssh

import (
	"bytes"
	"fmt"
	"testing"
)

// A packet has data, which the status needs, and is read to its last byte and no further.
func FuzzPacket(f *testing.F) {
	for _, seed := range []string{"0006\x03\x000007", "0005\x03", "FFFF\x01a", "+006\x01a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		in := bytes.NewReader(stream)
		band, data, err := readPacket(in)
		if err != nil {
			return
		}
		read := stream[:len(stream)-in.Len()]
		if len(data) == 0 || !bytes.EqualFold(read[:4], fmt.Appendf(nil, "%04x", len(read))) || !bytes.Equal(read[4:], append([]byte{band}, data...)) {
			t.Fatalf("%q is read as band %d with %q", read, band, data)
		}
	})
}
