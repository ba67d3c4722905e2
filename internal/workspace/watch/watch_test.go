package watch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A diary needs no lock: the watcher calls handlers under one that Flush takes.
type diary []string

func (d *diary) Replaced(paths []string) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		*d = append(*d, "replaced "+filepath.Base(path))
	}
}

func (d *diary) Settled(path string, written bool) {
	*d = append(*d, fmt.Sprint(filepath.Base(path), " written=", written))
}

func TestWhatCountsAsWritten(t *testing.T) {
	write := func(name string) error { return os.WriteFile(name, nil, 0o600) }
	replace := func() error { return errors.Join(write("dir/new"), os.Rename("dir/new", "dir/file")) }
	for name, c := range map[string]struct {
		act  func() error
		want []string
	}{
		"an edit in place":     {func() error { return write("dir/file") }, nil},
		"a neighbour":          {func() error { return write("dir/other") }, nil},
		"one rename":           {replace, []string{"replaced file", "file written=false"}},
		"two renames":          {func() error { return errors.Join(replace(), replace()) }, []string{"replaced file", "file written=true"}},
		"a rename and a write": {func() error { return errors.Join(replace(), write("dir/file")) }, []string{"replaced file", "file written=true"}},
		"a removal":            {func() error { return os.Remove("dir/file") }, []string{"replaced file"}},
		"a return":             {func() error { return errors.Join(os.Remove("dir/file"), replace()) }, []string{"replaced file", "file written=true"}},
		"the directory": {
			func() error { return errors.Join(os.Rename("dir", "old"), os.Mkdir("dir", 0o700)) },
			[]string{"replaced dir", "replaced file", "dir written=true"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			t.Chdir(top)
			w, err := New()
			if err != nil {
				t.Fatal(err)
			}
			defer w.Close()
			var got diary
			set := w.NewSet(&got)
			w.handling.Lock() // all of it happens before the handlers are done
			err = errors.Join(os.Mkdir("dir", 0o700), write("dir/file"), set.Add([]string{top + "/dir", top + "/dir/file"}), c.act())
			w.handling.Unlock()
			if w.Flush(); err != nil || !slices.Equal(got, c.want) {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
			if set.Close(); len(w.dirs) > 0 {
				t.Errorf("%d watches are left", len(w.dirs))
			}
		})
	}
}
