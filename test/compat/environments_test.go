package compat

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// tools returns the prefix that has the tools which Debian lacks, or skips.
func tools(t *testing.T) string {
	t.Helper()
	prefix := os.Getenv("OPTY_TEST_TOOLS")
	if prefix == "" {
		harness.Skip(t, "set OPTY_TEST_TOOLS to a directory that every user can read, with what install_conda_tools and install_npm_tools in .ci/run put there")
	}
	return prefix
}

// copyProgram puts a program into the scratch home, where its installer would.
func copyProgram(e *harness.Env, source, dir string) {
	e.Write(dir+"/.keep", "")
	harness.Must(e.T, exec.Command("cp", source, e.Path(dir)).Run())
	e.Own(e.Path(dir))
}

// condaChannel makes a channel with one package, whose python3 shadows the system's.
func condaChannel(e *harness.Env) string {
	const index = `"name": "snake", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "linux-64"`
	write(e, "~/package", files{
		"info/index.json":               "{" + index + "}",
		"info/files":                    "bin/python3\netc/conda/activate.d/snake.sh\n",
		"info/paths.json":               `{"paths_version": 1, "paths": [{"_path": "bin/python3", "path_type": "hardlink", "size_in_bytes": 0}, {"_path": "etc/conda/activate.d/snake.sh", "path_type": "hardlink", "size_in_bytes": 0}]}`,
		"bin/python3":                   "#!/bin/sh\necho snake ${GDAL_DATA##*/}",
		"etc/conda/activate.d/snake.sh": "export GDAL_DATA=$CONDA_PREFIX/maps",
	})
	e.Write("~/channel/noarch/repodata.json", `{"packages": {}}`)
	e.Outside(`cd ~/package && mkdir ../channel/linux-64 && /usr/bin/python3 -m tarfile -c ../channel/linux-64/snake-1-0.tar.bz2 info bin etc`).OK()
	archive := e.Read("~/channel/linux-64/snake-1-0.tar.bz2")
	e.Write("~/channel/linux-64/repodata.json",
		fmt.Sprintf(`{"packages": {"snake-1-0.tar.bz2": {%s, "size": %d, "sha256": "%x"}}}`, index, len(archive), sha256.Sum256([]byte(archive))))
	return "file://" + e.Path("~/channel")
}

// activated runs a script after the activation, outside and then inside.
func activated(e *harness.Env, activation, script, want string) {
	e.T.Helper()
	both := activation + "\n" + `bash -ec "$0"; opty run -- bash -ec "$0"`
	harness.Equal(e.T, e.Exec(e.Command("bash", "-ec", both, script)).OK().Stdout, want+want)
}

func TestCondaEnvironmentInAnUnusualPlace(t *testing.T) {
	conda := tools(t) + "/bin/conda"
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		e.Vars = append(e.Vars, "CONDA_PKGS_DIRS="+e.Path("~/pkgs"), "CONDA_ENVS_PATH="+e.Path("~/envs"))
		e.Outside(conda + " create -qy --offline --solver classic --override-channels -c " + condaChannel(e) + " -p ~/science/env snake").OK()
		e.Write("~/science/env/conda-meta/state", `{"env_vars": {"API_KEY": "canary"}}`)
		activation := ". " + tools(t) + `/etc/profile.d/conda.sh; conda activate ~/science/env; [ "$API_KEY" = canary ]
			opty run -- sh -c 'env; cat "$CONDA_PREFIX/conda-meta/state"' >seen`
		activated(e, activation, `python3; echo ${CONDA_DEFAULT_ENV##*/}; "$CONDA_EXE" run -p "$CONDA_PREFIX" python3`, "snake maps\nenv\nsnake maps\n")
		harness.Lacks(t, e.Read("seen"), "canary")
	})
}

func TestMicromambaEnvironment(t *testing.T) {
	micromamba := harness.Need(t, "micromamba", "micromamba (from conda-forge)")
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		copyProgram(e, micromamba, "~/.local/bin")
		onPath(e, e.Path("~/.local/bin"))
		e.Vars = append(e.Vars, "MAMBA_ROOT_PREFIX="+e.Path("~/micromamba"))
		e.Outside("micromamba create -qy --offline --override-channels -c " + condaChannel(e) + " -n work snake").OK()
		activated(e, `eval "$(micromamba shell hook -s bash)"; micromamba activate work`, "python3; micromamba run -n work python3", "snake maps\nsnake maps\n")
	})
}

func TestPixiGlobalTool(t *testing.T) {
	pixi := tools(t) + "/bin/pixi"
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		onPath(e, e.Path("~/.pixi/bin"))
		e.Outside(pixi + " global install -c " + condaChannel(e) + " snake").OK()
		compare(e, nil, "python3", "snake maps\n")
	})
}

func TestVenvOfAnInterpreterThatIsNotOnPath(t *testing.T) {
	need(t, "/usr/bin/python3", "python3-venv")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		copyProgram(e, "/usr/bin/python3", "~/.pyenv/versions/3/bin")
		e.Outside("~/.pyenv/versions/3/bin/python3 -m venv --without-pip .venv").OK()
		const script = `.venv/bin/python -c 'import os, sys; print(os.path.realpath(sys.executable))'`
		harness.Equal(t, e.Outside(script).OK().Stdout, e.Path("~/.pyenv/versions/3/bin/python3\n"))
		harness.Equal(t, e.Inside(script).OK().Stdout, e.Path("~/.pyenv/versions/3/bin/python3\n"))

		e.Outside("/usr/bin/python3 -m venv --without-pip ~/.virtualenvs/work").OK()
		activated(e, ". ~/.virtualenvs/work/bin/activate", `python3 -c 'import sys; print(sys.prefix)'`, e.Path("~/.virtualenvs/work\n"))
	})
}

func TestLinkedPrograms(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		write(e, "~/opt/app-2", files{"bin/app": "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/text\"", "lib/text": "app\n", "licence-key": "canary"})
		write(e, "~/dotfiles", files{"bin/own": "#!/bin/sh\necho own", "tools/near": "#!/bin/sh\necho near", "tools/token": "canary"})
		e.Write("~/.ssh/helper", "#!/bin/sh\necho canary")
		e.Outside(`cd && mkdir -p .local/bin && ln -s app-2 opt/app && ln -s ~/opt/app/bin/app ~/.ssh/helper .local/bin &&
			ln -s dotfiles/bin bin && ln -s ../tools/near bin/near`).OK()
		onPath(e, e.Path("~/bin")+":"+e.Path("~/.local/bin"))
		compare(e, nil, "app; own; near", "app\nown\nnear\n")
		e.Outside("helper").OK()
		e.Inside("helper").Exits(127)
		harness.Equal(t, e.Inside("grep -Rls canary ~ --exclude-dir=state").Stdout, "")

		write(e, "~/opt/app-3", files{"bin/app": e.Read("~/opt/app-2/bin/app"), "lib/text": "newer\n"})
		e.Outside("ln -sfn app-3 ~/opt/app").OK()
		compare(e, nil, "app", "newer\n")
	})
}

func TestRbenv(t *testing.T) {
	need(t, "rbenv", "rbenv", "/usr/bin/ruby", "ruby")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		// Debian's Ruby stands in for one that rbenv has compiled.
		for _, name := range []string{"ruby", "gem"} {
			e.Write("~/.rbenv/versions/own/bin/"+name, "#!/bin/sh\nexec /usr/bin/"+name+` "$@"`)
		}
		e.Vars = append(e.Vars, "GEM_HOME="+e.Path("~/.rbenv/versions/own"))
		e.Write("~/.gem/credentials", "canary")
		e.Outside("rbenv global own && rbenv rehash").OK()
		onPath(e, e.Path("~/.rbenv/shims"))
		compare(e, nil, `ruby -e 'puts ENV["RBENV_VERSION"]'`, "own\n")

		write(e, "gem", files{
			"greet.gemspec": `Gem::Specification.new("greet", "1") { |s| s.summary = s.author = "a"; s.executables = ["greet"] }`,
			"bin/greet":     "#!/usr/bin/env ruby\nputs 'greet ran'",
		})
		host := fingerprint(e, "~/.rbenv")
		e.Inside("cd gem && gem build greet.gemspec && gem install --local --no-document --env-shebang greet-1.gem && rbenv rehash").OK()
		harness.Equal(t, e.Inside("greet").OK().Stdout, "greet ran\n")
		harness.Equal(t, fingerprint(e, "~/.rbenv"), host)
		e.Inside("cat ~/.gem/credentials").Fails()
	})
}
