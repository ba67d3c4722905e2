package pathname

import "testing"

func TestWithinGoesByWholeNames(t *testing.T) {
	for dir, want := range map[string]bool{"/": true, "/a": true, "/a/": true, "/a/bc": true, "/a/bc/": true, "/a/b": false, "/a/bc/d": false} {
		if got := Within("/a/bc", dir); got != want {
			t.Errorf("Within(/a/bc, %s) = %v", dir, got)
		}
	}
}
