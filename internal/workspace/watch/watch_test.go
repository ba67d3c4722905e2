package watch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A diary needs no lock: one goroutine writes it, and Flush waits for that.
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
			err = errors.Join(os.Mkdir("dir", 0o700), write("dir/file"), set.Add([]string{top + "/dir", top + "/dir/file"}))
			w.mu.Lock() // all of it happens before the handler is done
			err = errors.Join(err, c.act())
			w.mu.Unlock()
			if set.Flush(); err != nil || !slices.Equal(got, c.want) {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
			if set.Close(); len(w.dirs) > 0 {
				t.Errorf("%d watches are left", len(w.dirs))
			}
		})
	}
}

// A stuckHandler says that it was called, and returns when its channel is closed.
type stuckHandler chan struct{}

func (h stuckHandler) Replaced([]string)  { h <- struct{}{}; <-h }
func (stuckHandler) Settled(string, bool) {}

func TestAStuckHandlerDelaysNoOtherSet(t *testing.T) {
	w, err := New()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	path, stuck := t.TempDir()+"/file", make(stuckHandler)
	defer close(stuck)
	var got diary
	other := w.NewSet(&got)
	if err := errors.Join(w.NewSet(stuck).Add([]string{path}), other.Add([]string{path}), os.Mkdir(path, 0o700)); err != nil {
		t.Fatal(err)
	}
	<-stuck
	if other.Flush(); !slices.Equal(got, []string{"replaced file", "file written=true"}) {
		t.Errorf("got %q", got)
	}
}
