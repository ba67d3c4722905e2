package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// removeTree deletes files, none of them protected, beside one that is.
func removeTree(w *world) ([]row, error) {
	const dirs, filesInDir = 250, 40
	plant := func() (err error) {
		for d := range dirs {
			dir := fmt.Sprintf("%s/build/%d/%d", w.project, d/25, d%25)
			err = errors.Join(err, os.MkdirAll(dir, 0o755))
			for f := range filesInDir {
				err = errors.Join(err, os.WriteFile(fmt.Sprintf("%s/%d.o", dir, f), []byte("object\n"), 0o644))
			}
		}
		return err
	}
	if err := os.WriteFile(w.project+"/.gitignore", []byte("build/\n"), 0o644); err != nil {
		return nil, err
	}
	rows, err := w.besideHeldFile("`rm -rf`, 10,000 ignored files", 15, 1.1, plant, "rm", "-rf", "build")
	if err := errors.Join(err, os.Remove(w.project+"/.gitignore")); err != nil {
		return nil, err
	}
	// The history first has to save them, since they are new.
	more, err := w.besideHeldFile("`rm -rf`, 10,000 new files that undo brings back", 15, 1.1, plant, "rm", "-rf", "build")
	return append(rows, more...), err
}

// npmInstall unpacks local tarballs. Each side has its own cache.
func npmInstall(w *world) ([]row, error) {
	const packages, filesInPackage = 100, 40
	// env finds npm on the world's PATH, so both sides run the same one.
	if _, err := w.output("env", "npm", "--version"); err != nil {
		return nil, unavailable{err}
	}
	if err := os.Mkdir(w.project+"/vendor", 0o755); err != nil {
		return nil, err
	}
	dependencies := map[string]string{}
	for p := range packages {
		name := fmt.Sprintf("example-%d", p)
		dependencies[name] = "file:vendor/" + name + ".tgz"
		if err := writeNpmPackage(w.project+"/vendor/"+name+".tgz", name, filesInPackage); err != nil {
			return nil, err
		}
	}
	manifest, err := json.Marshal(map[string]any{"private": true, "dependencies": dependencies})
	if err := errors.Join(err, os.WriteFile(w.project+"/package.json", manifest, 0o644), os.WriteFile(w.project+"/.gitignore", []byte("node_modules/\n"), 0o644)); err != nil {
		return nil, err
	}
	uninstall := func() error { return os.RemoveAll(w.project + "/node_modules") }
	return w.besideHeldFile("`npm install`, offline, 4,000 files", 7, 1.05, uninstall,
		"env", "npm", "install", "--offline", "--no-audit", "--no-fund", "--no-update-notifier")
}

func writeNpmPackage(path, name string, files int) (err error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	add := func(file, content string) {
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(content))}))
		_, written := archive.Write([]byte(content))
		err = errors.Join(err, written)
	}
	add("package.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name))
	for f := range files - 1 {
		add(fmt.Sprintf("lib/%d/%d.js", f%4, f), strings.Repeat(fmt.Sprintf("exports.value = %d\n", f), 100))
	}
	return errors.Join(err, archive.Close(), zipped.Close(), os.WriteFile(path, packed.Bytes(), 0o644))
}

// besideHeldFile times a command inside and outside, in a project that tracks .mcp.json.
// prepare runs before each sample, off the clock.
func (w *world) besideHeldFile(measure string, rounds int, atMost float64, prepare func() error, argv ...string) ([]row, error) {
	if err := os.WriteFile(w.project+"/.mcp.json", []byte("{}\n"), 0o644); err != nil {
		return nil, err
	}
	for _, git := range [][]string{{"git", "add", ".mcp.json"}, {"git", "commit", "--allow-empty", "-qm", "servers"}} {
		if _, err := w.output(git...); err != nil {
			return nil, err
		}
	}
	var contenders []block
	for _, prefix := range [][]string{w.opty("run", "--"), nil} {
		sample := func() (float64, error) {
			if err := prepare(); err != nil {
				return 0, err
			}
			time.Sleep(rest)
			return w.timed(slices.Concat(prefix, argv)...)()
		}
		// The first run builds the workspace and fills the caches.
		if _, err := sample(); err != nil {
			return nil, err
		}
		contenders = append(contenders, single(sample))
	}
	rows, err := w.versusOutside(measure, rounds, contenders...)
	for i := range rows {
		rows[i].atMost = atMost
	}
	return rows, err
}
