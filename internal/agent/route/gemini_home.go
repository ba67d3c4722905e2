package route

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/rewrite"
)

// A mirror is the home that Gemini CLI gets, since it takes no settings on its command line, and system
// settings only from root. It has a symlink to each of the user's files, and some files of opty's.
type mirror struct {
	// top stands for home, the directory that holds the user's .gemini.
	top, home string
	// links are those that were made, relative to top.
	links []string
	// original are the user's settings, and extended those in the mirror.
	original, extended []byte
}

const (
	geminiSettings = "/.gemini/settings.json"
	// geminiExtension has the hook too. In a folder that is not trusted, only extensions' hooks run.
	geminiExtension = "/.gemini/extensions/" + hookName
)

var mirroredDirs = []string{"", "/.gemini", "/.gemini/extensions"}

// mirrorGeminiHome returns the mirror's top.
func (r *run) mirrorGeminiHome() (top string, err error) {
	m := &mirror{top: r.registration.dir + "/home", home: filepath.Dir(r.home)}
	if m.original, err = readFile(m.home + geminiSettings); err != nil {
		return "", err
	}
	if m.extended, err = withOptySettings(m.original); err != nil {
		return "", fmt.Errorf("%s: %w", m.home+geminiSettings, err)
	}
	hooks := settings{}
	for _, event := range geminiEvents {
		hooks[event] = []any{hookEntry()}
	}
	hooksFile, _ := json.Marshal(settings{"hooks": hooks})
	if err := cmp.Or(
		// Conversations are saved in these two, and so must not wait for our exit.
		os.MkdirAll(r.home+"/tmp", 0o700),
		os.MkdirAll(r.home+"/history", 0o700),
		os.MkdirAll(m.top+geminiExtension+"/hooks", 0o700),
		os.WriteFile(m.top+geminiExtension+"/gemini-extension.json", []byte(`{"name": "`+hookName+`", "version": "1.0.0"}`), 0o600),
		os.WriteFile(m.top+geminiExtension+"/hooks/hooks.json", hooksFile, 0o600),
		os.WriteFile(m.top+geminiSettings, m.extended, 0o600),
		m.link(),
	); err != nil {
		return "", err
	}
	r.onExit(func() {
		if err := errors.Join(m.saveSettings(), m.saveFiles(), m.saveRemovals()); err != nil {
			say("not all that Gemini CLI changed in its own files was saved: %v", err)
		}
	})
	return m.top, nil
}

// link adds the names that the mirror lacks.
func (m *mirror) link() error {
	for _, dir := range mirroredDirs {
		entries, _ := os.ReadDir(m.home + dir)
		for _, entry := range entries {
			name := dir + "/" + entry.Name()
			if err := os.Symlink(m.home+name, m.top+name); err == nil {
				m.links = append(m.links, name)
			} else if !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

// saveFiles copies what Gemini CLI has made in the mirror, such as a first login.
func (m *mirror) saveFiles() error {
	return filepath.WalkDir(m.top, func(path string, entry fs.DirEntry, err error) error {
		name := path[len(m.top):]
		switch {
		case err != nil:
			return err
		case name == geminiExtension:
			return fs.SkipDir
		case entry.IsDir() || name == geminiSettings || filepath.Ext(name) == ".tmp":
			return nil
		case entry.Type().IsRegular():
			info, err := entry.Info()
			if err != nil {
				return err
			}
			return cmp.Or(rewrite.File(m.home+name, func([]byte) ([]byte, error) { return os.ReadFile(path) }), addExecute(m.home+name, info))
		}
		if target, err := os.Readlink(path); err == nil && target != m.home+name {
			return cmp.Or(os.MkdirAll(filepath.Dir(m.home+name), 0o700), os.Symlink(target, m.home+name))
		}
		return nil
	})
}

func addExecute(path string, like fs.FileInfo) error {
	if like.Mode()&0o100 == 0 {
		return nil
	}
	return os.Chmod(path, like.Mode().Perm())
}

// saveRemovals completes a sign-out. It deletes nothing else, since the link may have gone for another reason.
func (m *mirror) saveRemovals() (err error) {
	for _, name := range m.links {
		if _, absent := os.Lstat(m.top + name); absent == nil {
			continue
		}
		if isFile(m.top+geminiSettings) && slices.Contains(geminiLogins, strings.TrimPrefix(name, "/.gemini/")) {
			err = cmp.Or(err, os.Remove(m.home+name))
		} else {
			err = cmp.Or(err, fmt.Errorf("%s was removed only for this run", m.home+name))
		}
	}
	return err
}

var geminiLogins = []string{"oauth_creds.json", "gemini-credentials.json", "mcp-oauth-tokens.json"}

// saveSettings keeps what the user has changed in Gemini CLI's own dialogs.
func (m *mirror) saveSettings() error {
	now, err := readFile(m.top + geminiSettings)
	if err != nil || now == nil || bytes.Equal(now, m.extended) {
		return err
	}
	return rewrite.File(m.home+geminiSettings, func(current []byte) ([]byte, error) {
		if !bytes.Equal(bytes.TrimPrefix(current, byteOrderMark), m.original) {
			return nil, fmt.Errorf("%s has been changed meanwhile, and was left as it is", m.home+geminiSettings)
		}
		return withoutOptySettings(now, m.original)
	})
}
