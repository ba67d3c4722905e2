package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/test/census"
)

const filesInSourceDir = 20

func sourceFile(i int) string {
	dir := i / filesInSourceDir
	return fmt.Sprintf("/src/%d/%d/%d.go", dir/50, dir%50, i%filesInSourceDir)
}

// plantSources writes files that all differ, of 0.2 to 8 kB, and about as compressible as code.
func (w *world) plantSources(files int) (err error) {
	random, old := rand.New(rand.NewPCG(1, 2)), time.Now().Add(-time.Hour)
	words := strings.Fields("if err != nil { return err } func for range := value name index result append len string int , . ( ) \n\t \n")
	for i := range files {
		path, text := w.project+sourceFile(i), []byte(nil)
		for size := 200 + random.IntN(7800); len(text) < size; {
			text = fmt.Appendf(text, "%s %s v%d\n", words[random.IntN(len(words))], words[random.IntN(len(words))], random.IntN(100))
		}
		if i%filesInSourceDir == 0 {
			err = errors.Join(err, os.MkdirAll(path[:strings.LastIndexByte(path, '/')], 0o755))
		}
		err = errors.Join(err, os.WriteFile(path, text, 0o644), os.Chtimes(path, old, old))
	}
	return err
}

func smallHistory(w *world) ([]row, error) { return w.history(8_000, "8,000") }
func largeHistory(w *world) ([]row, error) { return w.history(80_000, "80,000") }

func (w *world) history(files int, size string) (rows []row, err error) {
	if err := w.plantSources(files); err != nil {
		return nil, err
	}
	for _, measure := range []func(int) ([]row, error){w.firstCheckpoint, w.historyMemory, w.noChange, w.tenEdits} {
		more, err := measure(files)
		if err != nil {
			return nil, err
		}
		for _, r := range more {
			r.measure += ", " + size + " files"
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// shadowGit saves the project as other tools do, in a repository of its own.
func (w *world) shadowGit() trial {
	return w.timed("sh", "-c", `export GIT_DIR="$0" GIT_WORK_TREE=. && git add -A && git write-tree`, w.dir+"/shadow")
}

// saveAll returns once the checkpoint is complete, even if the command has not waited for that.
func (w *world) saveAll() error {
	_, err := w.output(w.opty("run", "--", noOp)...)
	for progress := (api.Progress{Busy: true}); err == nil && progress.Busy; time.Sleep(time.Millisecond) {
		err = w.ask(api.OpProgress, api.Scope{}, &progress)
	}
	return err
}

func (w *world) ask(op string, params, reply any) error {
	dir, err := client.OpenDir(w.project)
	if err != nil {
		return err
	}
	defer dir.Close()
	conn, err := w.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Do(client.Request{Op: op, Params: params, Dir: dir}, reply)
	return err
}

func (w *world) firstCheckpoint(int) ([]row, error) {
	ours := func() (float64, error) {
		if _, err := w.output(w.opty("clean", "--history")...); err != nil {
			return 0, err
		}
		start := time.Now()
		err := w.saveAll()
		return millisecondsSince(start), err
	}
	gits := func() (float64, error) {
		if err := errors.Join(os.RemoveAll(w.dir+"/shadow"), w.run(w.command("git", "init", "-q", "--bare", w.dir+"/shadow"))); err != nil {
			return 0, err
		}
		return w.shadowGit()()
	}
	m, err := w.interleave(3, single(ours), single(gits))
	if err != nil {
		return nil, err
	}
	return []row{{measure: "the first checkpoint", unit: "ms", figure: m[0], against: "a new git repository", baseline: m[1], atMost: 0.33}}, nil
}

// historyMemory compares two new supervisors, of which one has saved the project from nothing.
func (w *world) historyMemory(files int) ([]row, error) {
	var pss [2]int64
	for i, flags := range [][]string{{"--no-history"}, nil} {
		_, _ = w.output(w.opty("clean", "--history")...)
		_, _ = w.output(w.opty("shutdown")...)
		err := errors.Join(w.supervisor.Wait(), w.supervise())
		if err == nil {
			_, err = w.output(w.opty(slices.Concat([]string{"run"}, flags, []string{noOp})...)...)
		}
		if err == nil && flags == nil {
			err = w.saveAll()
		}
		time.Sleep(4 * time.Second) // the supervisor trims its heap after a quiet spell
		if err == nil {
			pss[i], err = census.Tree(w.supervisor.Process.Pid)[0].Memory("Pss")
		}
		if err != nil {
			return nil, err
		}
	}
	_, start, startErr := w.usage(0)
	_, end, err := w.usage(idleWindow)
	return []row{
		{measure: "the supervisor's memory for each file", unit: "B", figure: float64(pss[1]-pss[0]) / float64(files), atMost: 400},
		{measure: "CPU of an idle supervisor", unit: "ms/s", figure: (end - start).Seconds() * 1000 / idleWindow.Seconds(), atMost: 0.1},
	}, errors.Join(startErr, err)
}

func (w *world) noChange(int) ([]row, error) {
	m, err := w.interleave(20, series(10, apart, w.timed(w.opty("run", noOp)...)), series(10, apart, w.timed(w.opty("run", "--no-history", noOp)...)))
	if err != nil {
		return nil, err
	}
	return []row{{measure: "a command after no change", unit: "ms", figure: m[0], against: "`--no-history`", baseline: m[1], atMost: 1.05}}, nil
}

func (w *world) tenEdits(files int) ([]row, error) {
	random := rand.New(rand.NewPCG(3, 4))
	// Each side has first caught up with the other's edits.
	afterEdits := func(t trial) block {
		return series(3, apart, func() (float64, error) {
			for range 10 {
				file, err := os.OpenFile(w.project+sourceFile(random.IntN(files)), os.O_WRONLY|os.O_APPEND, 0)
				if err != nil {
					return 0, err
				}
				if _, err := fmt.Fprintln(file, "// edit", random.Int()); errors.Join(err, file.Close()) != nil {
					return 0, err
				}
			}
			return t()
		})
	}
	m, err := w.interleave(7, afterEdits(w.timed(w.opty("run", "--", noOp)...)), afterEdits(w.shadowGit()))
	if err != nil {
		return nil, err
	}
	r := row{measure: "a command after ten edited files", unit: "ms", figure: m[0], against: "`git add -A` and `write-tree`", baseline: m[1]}
	if files == 80_000 {
		r.atMost = 0.1
	}
	return []row{r}, nil
}
