package placeholder

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// recordHeader begins a record, and a gob follows it. The released format is version 1: the
// path, the exclude file and the work tree, with a NUL between them.
const recordHeader = "opty placeholder 2\n"

// What version 1 put in a file, and took for litter in its one directory.
const releasedContent = "{\"$schema\": \"https://opencode.ai/config.json\"}\n"

var releasedLitter = Litter{[]string{".gitignore", "package.json", "package-lock.json", "bun.lock", "node_modules"}, "@opencode"}

// A record says that what is at a place is ours. Its file is empty otherwise.
type record struct {
	Place Place
	// Listed is where the placeholder has been hidden from git.
	Listed exclusion
	// Content is set for a regular file that version 1 made.
	Content string
}

// load returns nil for an empty record.
func load(file *os.File) (*record, error) {
	data, err := readRegular(file)
	if err != nil || len(data) == 0 {
		return nil, err
	}
	r := &record{}
	if encoded, isCurrent := bytes.CutPrefix(data, []byte(recordHeader)); isCurrent {
		if gob.NewDecoder(bytes.NewReader(encoded)).Decode(r) != nil {
			return nil, nil // a crash cut it short, and the placeholder was to come after it
		}
		return r, nil
	}
	fields := strings.Split(string(data), "\x00")
	if len(fields) != 3 || !filepath.IsAbs(fields[0]) {
		return nil, fmt.Errorf("%s is in a format that this version of opty does not know; upgrade opty, or remove that file", file.Name())
	}
	r.Place.Path, r.Listed = fields[0], exclusion{fields[1], fields[2]}
	if r.Place.Dir = filepath.Base(r.Place.Path) == ".opencode"; r.Place.Dir {
		r.Place.Litter = releasedLitter
	} else {
		r.Content = releasedContent
	}
	return r, nil
}

func (r *record) save(file *os.File) error {
	data := bytes.NewBufferString(recordHeader)
	if err := gob.NewEncoder(data).Encode(r); err != nil {
		return err
	}
	_, err := file.WriteAt(data.Bytes(), 0)
	return errors.Join(err, file.Truncate(int64(data.Len())))
}
