package tools

import (
	"encoding/json"
	"reflect"
	"testing"
)

// Respelling changes no value.
func FuzzPlainIntegers(f *testing.F) {
	f.Add([]byte(`{"a": 5.0, "b": -5e2, "c": 0.5, "d": "5.0", "e": 1e300, "f": [1.0]}`))
	f.Fuzz(func(t *testing.T, args []byte) {
		var before, after any
		respelled := plainIntegers(args)
		if json.Unmarshal(args, &before) == nil && (json.Unmarshal(respelled, &after) != nil || !reflect.DeepEqual(before, after)) {
			t.Fatalf("it became %s", respelled)
		}
	})
}
