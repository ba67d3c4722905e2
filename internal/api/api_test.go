package api

import (
	"encoding/json"
	"slices"
	"testing"
)

func FuzzStrings(f *testing.F) {
	f.Add(`[ "YQ==" , "", "\/w==" ]`)
	f.Add(`["YQ\u003d\u003d", "\u002Bw=="]`)
	f.Add(`[["YQ=="]]`)
	f.Add(`"YQ=="`)
	f.Fuzz(func(t *testing.T, text string) {
		var got Strings
		var want [][]byte
		if err := json.Unmarshal([]byte(text), &got); err != nil {
			var texts []*string // the library also takes nulls, and arrays of numbers
			if json.Unmarshal([]byte(text), &want) == nil && json.Unmarshal([]byte(text), &texts) == nil && !slices.Contains(texts, nil) {
				t.Fatalf("%v; the library gives %q", err, want)
			}
			return
		}
		if err := json.Unmarshal([]byte(text), &want); err != nil || !slices.EqualFunc(got, want, func(a string, b []byte) bool { return a == string(b) }) {
			t.Fatalf("got %q; the library gives %q, %v", got, want, err)
		}
	})
}
