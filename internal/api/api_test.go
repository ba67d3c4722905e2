package api

import (
	"encoding/json"
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func TestALaunchEncodesAsTheLibraryWould(t *testing.T) {
	type plain Launch // without the method
	rapid.Check(t, func(t *rapid.T) {
		launch := rapid.Make[Launch]().Draw(t, "launch")
		got, err := launch.MarshalJSON()
		if want, _ := json.Marshal(plain(launch)); err != nil || string(got) != string(want) {
			t.Fatalf("got  %s, %v\nwant %s", got, err, want)
		}
	})
}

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
