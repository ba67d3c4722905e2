package remotes

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// This file keeps the user's commands from running or reading what a session could have written.
// The commands are the user's own, so it looks for honest mentions, and errs towards refusing.

// maxNesting bounds interpreters of interpreters, and includes of includes.
const maxNesting = 16

var (
	wordBreaks  = regexp.MustCompile("[\\s=:,;&|<>()`'\"]+")
	shortOption = regexp.MustCompile(`^-[A-Za-z]([/~])`)
	// ownProcess matches what a program has under /proc about itself. The shell's $$ expands to nothing here.
	ownProcess = regexp.MustCompile(`^/dev/(std\w+|fd/\d+)$|^/proc/(self|\d*|\$+)(/\w*|/fd/\d+)?$`)
)

func (o *outside) trusts(path string) bool {
	trusted, known := o.trusted[path]
	if !known {
		trusted = ownProcess.MatchString(path) || o.policy.Trusts(path)
		o.trusted[path] = trusted
	}
	return trusted
}

// pathsIn returns all that could be a path in a text, for a program that runs in the root directory.
func (o *outside) pathsIn(text string) (paths []string) {
	_, value, _ := strings.Cut(text, "=")
	for _, word := range append(append(wordBreaks.Split(text, -1), strings.Split(text, ":")...), value) {
		if word = shortOption.ReplaceAllString(word, "$1"); strings.Contains(word, "/") {
			paths = append(paths, o.absolute(word))
		}
	}
	return paths
}

func (o *outside) absolute(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return o.home + "/" + rest
	}
	return "/" + strings.TrimPrefix(path, "/")
}

// words returns those of a line for the shell, expanded as far as that takes no program.
func (o *outside) words(line string) (words []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return strings.Fields(line)
	}
	environ := append([]string{"HOME=" + o.home}, o.environ...)
	slices.Reverse(environ) // here the last of a name counts
	config := &expand.Config{Env: expand.ListEnviron(environ...), ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", nil }}
	for node := range syntax.Preorder(file) {
		if word, ok := node.(*syntax.Word); ok {
			if fields, err := expand.Fields(config, word); err == nil {
				words = append(words, fields...)
			}
		}
	}
	return words
}

// checkCommand refuses a line for the shell that names such a file or program.
func (o *outside) checkCommand(line string, depth int) error {
	for _, word := range append(o.words(line), line) {
		word = os.Expand(word, o.getenv) // for a line within the line, as after sh -c
		paths := o.pathsIn(word)
		for _, name := range wordBreaks.Split(word, -1) {
			if found := o.onPath(name); len(found) > 0 {
				paths = append(paths, found[0])
			}
		}
		for _, path := range paths {
			if err := o.checkFile(path, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFile also checks a script's interpreter.
func (o *outside) checkFile(path string, depth int) error {
	if !o.trusts(path) {
		return fmt.Errorf("it names %s, which sessions could have written", path)
	}
	if depth == maxNesting || !isProgram(path) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil // an interpreter could not read it either
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	if interpreter, ok := strings.CutPrefix(string(line), "#!"); ok && !o.trusted["#!"+path] {
		o.trusted["#!"+path] = true // a script may be named after its interpreter
		err = o.checkCommand(interpreter, depth+1)
		o.trusted["#!"+path] = err == nil
	}
	return err
}

func (o *outside) onPath(name string) (found []string) {
	for _, dir := range filepath.SplitList(o.path) {
		if name != "" && !strings.Contains(name, "/") && isProgram(dir+"/"+name) {
			found = append(found, dir+"/"+name)
		}
	}
	return found
}

// findProgram passes over those that sessions could have written, such as a symlink into a project.
func (o *outside) findProgram(name string) (string, error) {
	for _, path := range o.onPath(name) {
		if o.checkFile(path, 0) == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on your PATH, apart from the places that sessions could have written", name)
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}

// readFile reads one that a setting names.
func (o *outside) readFile(path string) ([]byte, error) {
	if path = o.absolute(path); !o.trusts(path) {
		return nil, fmt.Errorf("sessions could have written %s; keep it outside your projects", path)
	}
	return os.ReadFile(path)
}
