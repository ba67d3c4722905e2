package route

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tailscale/hujson"
	"golang.org/x/sys/unix"
)

const maxSettingsBytes = 4 << 20

var byteOrderMark = []byte("\ufeff")

// settings are an agent's, as JSON or TOML decodes them.
type settings map[string]any

// at returns the value beneath some keys, or nil.
func (s settings) at(keys ...string) any {
	var value any = map[string]any(s)
	for _, key := range keys {
		table, _ := value.(map[string]any)
		value = table[key]
	}
	return value
}

// table returns the table beneath some keys, and makes it if need be.
func (s settings) table(keys ...string) map[string]any {
	table := map[string]any(s)
	for _, key := range keys {
		inner, isTable := table[key].(map[string]any)
		if !isTable {
			inner = map[string]any{}
			table[key] = inner
		}
		table = inner
	}
	return table
}

// readFile returns nothing for a file that does not exist, and drops a byte-order mark.
func readFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSettingsBytes+1))
	if len(data) > maxSettingsBytes {
		return nil, fmt.Errorf("%q is larger than 4 MiB", path)
	}
	return bytes.TrimPrefix(data, byteOrderMark), err
}

func readJSON(path string) (settings, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parseJSON(data, path)
}

// parseJSON takes comments and trailing commas.
func parseJSON(data []byte, source string) (settings, error) {
	s := settings{}
	if len(bytes.TrimSpace(data)) == 0 {
		return s, nil
	}
	data, err := hujson.Standardize(append(bytes.Clone(data), '\n'))
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err == nil && s == nil {
		err = errors.New("it is null")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a JSON object, so opty cannot check it: %w", source, err)
	}
	return s, nil
}

// projectFiles returns a name at each level from the agent's directory up to the project's top.
func (r *run) projectFiles(name string) (paths []string) {
	for dir := r.dir; ; dir = filepath.Dir(dir) {
		if paths = append(paths, filepath.Join(dir, name)); len(dir) <= len(r.registration.project) {
			return paths
		}
	}
}
