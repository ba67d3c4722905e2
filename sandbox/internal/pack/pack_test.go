package pack

import (
	"bytes"
	"reflect"
	"testing"
)

type message struct {
	Text  string
	Count int
	Kind  uint8
	Set   bool
	Items []struct{ Names []string }
}

var sample = message{"\xff\x00é", -5, 200, true, []struct{ Names []string }{{[]string{"a", ""}}, {}}}

func TestOnlyAWholeMessageDecodes(t *testing.T) {
	data := Marshal(sample)
	var got message
	if err := Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, sample) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for size := range len(data) {
		if Unmarshal(data[:size], new(message)) == nil {
			t.Errorf("the first %d bytes decoded", size)
		}
	}
	if Unmarshal(append(data, 0), new(message)) == nil {
		t.Error("a trailing byte was accepted")
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(Marshal(sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second message
		if Unmarshal(data, &first) != nil {
			return
		}
		if err := Unmarshal(Marshal(first), &second); err != nil || !bytes.Equal(Marshal(first), Marshal(second)) {
			t.Fatalf("%+v became %+v, %v", first, second, err)
		}
	})
}
