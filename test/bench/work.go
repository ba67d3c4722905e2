package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const program = `package main

import (
	_ "encoding/json"
	_ "encoding/xml"
	_ "go/format"
	_ "go/types"
	_ "text/template"
)

func main() {}
`

// goBuild compiles the standard library's go/... and encoding/... packages anew
// each time, and links. Each side has its own cache for the rest.
func goBuild(w *world) ([]row, error) {
	output, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, unavailable{err}
	}
	root := strings.TrimSpace(string(output))
	inside := w.opty("run", "--")
	if !strings.HasPrefix(root, "/usr/") && !strings.HasPrefix(root, "/opt/") {
		inside = w.opty("run", "--ro", root, "--")
	}
	if err := errors.Join(os.WriteFile(w.project+"/main.go", []byte(program), 0o644), os.WriteFile(w.project+"/go.mod", []byte("module example.com/app\n"), 0o644)); err != nil {
		return nil, err
	}
	builds := 0
	var contenders []block
	for _, prefix := range [][]string{inside, nil} {
		build := func() (float64, error) {
			builds++
			// -D changes nothing here but the cache key.
			_ = os.Remove(w.project + "/app")
			return w.timed(append(prefix, root+"/bin/go", "build", fmt.Sprintf("-gcflags=go/...=-D=/%d", builds), fmt.Sprintf("-gcflags=encoding/...=-D=/%d", builds))...)()
		}
		if _, err := w.output(append(prefix, root+"/bin/go", "telemetry", "off")...); err != nil {
			return nil, err
		}
		if _, err := build(); err != nil {
			return nil, err
		}
		contenders = append(contenders, single(build))
	}
	return w.versusOutside("`go build`", 7, contenders...)
}

// gitStatus uses one tree for both sides, as a person and an agent would.
func gitStatus(w *world) ([]row, error) {
	const dirs, filesInDir = 2000, 40
	// Git reads a file again that is as new as its index.
	old := time.Now().Add(-time.Hour)
	for d := range dirs {
		dir := fmt.Sprintf("%s/src/%d/%d", w.project, d/50, d%50)
		err := os.MkdirAll(dir, 0o755)
		for f := range filesInDir {
			name := fmt.Sprintf("%s/%d.c", dir, f)
			err = errors.Join(err, os.WriteFile(name, []byte("int x;\n"), 0o644), os.Chtimes(name, old, old))
		}
		if err != nil {
			return nil, err
		}
	}
	inside := w.opty("run", "--", "git", "status")
	for _, argv := range [][]string{{"git", "add", "."}, {"git", "commit", "-qm", "files"}, inside} {
		if _, err := w.output(argv...); err != nil {
			return nil, err
		}
	}
	return w.versusOutside("`git status`, 80,000 files", 21, single(w.timed(inside...)), single(w.timed("git", "status")))
}

func (w *world) versusOutside(measure string, rounds int, contenders ...block) ([]row, error) {
	m, err := w.interleave(rounds, contenders...)
	if err != nil {
		return nil, err
	}
	return []row{{measure: measure, unit: "ms", figure: m[0], against: "outside", baseline: m[1], atMost: 1.05}}, nil
}
