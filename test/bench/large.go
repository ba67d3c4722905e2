package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// These scripts fill a project with 1,000 copies of what git itself has made.
const (
	makeLibrary = `git init -q ../lib; git -C ../lib commit -q --allow-empty -m first
`
	makeSubmodules = makeLibrary + `git -c protocol.file.allow=always submodule -q add ../lib m0
for i in $(seq 999); do
	cp -r .git/modules/m0 .git/modules/m$i; sed -i s/m0/m$i/ .git/modules/m$i/config
	mkdir m$i; echo "gitdir: ../.git/modules/m$i" >m$i/.git
	printf '[submodule "m%s"]\n\tpath = m%s\n\turl = ../lib\n' $i $i >>.gitmodules
	printf '[submodule "m%s"]\n\turl = ../lib\n\tactive = true\n' $i >>.git/config
done`
	makeRepositories = makeLibrary + `rm -rf .git; for i in $(seq 1000); do cp -r ../lib r$i; done`
)

func submodules(w *world) ([]row, error) {
	return w.manyRepositories("1,000 submodules", makeSubmodules)
}

func repositories(w *world) ([]row, error) {
	return w.manyRepositories("1,000 repositories", makeRepositories)
}

func (w *world) manyRepositories(name, script string) ([]row, error) {
	if err := w.run(w.command("sh", "-ec", script)); err != nil {
		return nil, err
	}
	// These are made for each trial, since the project moves.
	command := func(flags ...string) trial {
		return func() (float64, error) {
			return w.timed(w.opty(slices.Concat([]string{"run"}, flags, []string{"--", noOp})...)...)()
		}
	}
	baseline := func() (float64, error) { return w.bubblewrap()() }
	underNewName := func() (float64, error) {
		if err := w.run(w.command(w.opty("clean")...)); err != nil { // ends its workspace
			return 0, err
		}
		old := w.project
		w.project += "+"
		if err := os.Rename(old, w.project); err != nil {
			return 0, err
		}
		time.Sleep(apart)
		return command("--no-history")()
	}
	first, err := w.versusBubblewrap(row{measure: "first command, " + name + ", with `--no-history`", atMost: 100}, 5, series(2, apart, underNewName), series(5, apart, baseline))
	if err != nil {
		return nil, err
	}
	later, err := w.versusBubblewrap(row{measure: "later commands, " + name, atMost: 10}, 5, series(10, apart, command()), series(10, apart, baseline))
	return append(first, later...), err
}

func deepDirectory(w *world) ([]row, error) {
	const depth = 300
	deep, err := w.output("sh", "-ec", fmt.Sprintf("for i in $(seq %d); do mkdir d; cd d; done; pwd", depth))
	if err != nil {
		return nil, err
	}
	inNewDirectory := func() (_ float64, err error) {
		cmd := w.command(w.opty("run", "--", noOp)...)
		if cmd.Dir, err = os.MkdirTemp(deep, ""); err != nil {
			return 0, err
		}
		return w.clock(cmd)
	}
	return w.versusBubblewrap(row{measure: fmt.Sprintf("first command in a directory %d deep", depth)}, 5, series(5, apart, inNewDirectory), series(5, apart, w.bubblewrap()))
}

func wideHide(w *world) ([]row, error) {
	const script = `mkdir -p ~/.config/opencode-pty; echo 'hide = ["*/.env.*"]' >~/.config/opencode-pty/config.toml
for i in $(seq 200); do mkdir d$i; (cd d$i; seq 999 | xargs touch .env.local); done`
	if err := w.run(w.command("sh", "-ec", script)); err != nil {
		return nil, err
	}
	afterChange := func() (float64, error) {
		if _, err := os.MkdirTemp(w.project+"/d1", ""); err != nil {
			return 0, err
		}
		return w.timed(w.opty("run", "--", noOp)...)()
	}
	return w.versusBubblewrap(row{measure: "a command after a change, with `hide` over 200,000 files"}, 5, series(5, apart, afterChange), series(5, apart, w.bubblewrap()))
}
