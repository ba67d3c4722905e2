package hints

import (
	"regexp"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

var suggestedFlag = regexp.MustCompile(`add (--r[ow] .*), or r[ow] = `)

// fixes checks that a script works outside, fails inside, and works there with the flag that the hint names.
func fixes(t *testing.T, e *h.Env, script, flag string) {
	t.Helper()
	want := e.Outside(script).OK().Stdout
	match := suggestedFlag.FindStringSubmatch(said(e.Inside(script).Fails()))
	if match == nil || match[1] != flag {
		t.Fatalf("%s: want %s, got %s", script, flag, e.Inside(script).Stderr)
	}
	h.Equal(t, e.Exec(e.Command("sh", "-c", "opty run "+flag+` sh -c "$0"`, script)).OK().Stdout, want)
}

func TestTheHintForAMissingPathWorks(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		for _, name := range []string{"~/notes/todo", "~/my notes/it's", "~/code/lib/go.mod", "~/data/set"} {
			e.Write(name, "content\n")
		}
		e.Write("~/tools/bin/greet", "#!/bin/sh\necho hello\n")
		e.Write("script", "#!"+e.Home+"/interpreters/sh\necho interpreted\n")
		e.Outside("mkdir ~/interpreters; cp /bin/sh ~/interpreters; ln -s ~/data data").OK()
		e.Vars = append(e.Vars, "PATH="+h.Bin+":/usr/bin:/bin:"+e.Home+"/tools/bin")

		fixes(t, e, "cat ~/notes/todo", "--ro ~/notes/todo")
		fixes(t, e, `cat ~/"my notes/it's"`, `--ro ~/'my notes/it'\''s'`)
		fixes(t, e, "cat ../lib/go.mod 2>&1", "--ro ~/code/lib")
		fixes(t, e, "cd ../lib", "--ro ~/code/lib")
		fixes(t, e, "cat data/set", "--ro ~/data/set")
		fixes(t, e, "greet", "--ro ~/tools/bin")
		fixes(t, e, "env greet", "--ro ~/tools/bin")
		fixes(t, e, "./script", "--ro ~/interpreters/sh")
		h.Contains(t, e.Opty("run", "greet").Exits(127).Stderr, "command not found", "--ro ~/tools/bin")
		h.Contains(t, e.Opty("run", "./script").Exits(127).Stderr, "--ro ~/interpreters/sh")
		h.Contains(t, said(e.Inside("cat ~/notes/todo 2>&1 | tail").OK()), "--ro ~/notes/todo")
		h.Contains(t, e.Inside("printf open >&2; cat ~/notes/todo 2>&1").Fails().Stderr, "open\nopty: ")
		h.Contains(t, said(e.Inside("cat ~/notes/todo", "--tty").Fails()), "--ro ~/notes/todo")
	})
}

func TestAPathThatWasShownOnceDoesNotStayAsAnEmptyOne(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/notes/todo", "host\n")
		e.Write("~/data/set", "host\n")
		flags := []string{"--ro", "~/notes/todo", "--ro", "~/data"}
		shell := e.Shell(flags...)
		h.Contains(t, e.Inside("true").OK().Stderr, "~/data is empty here", "~/notes/todo is empty here")
		shell.Must("grep host ~/notes/todo && grep host ~/data/set")
		shell.Leave()
		for _, restart := range []bool{false, true} {
			h.Equal(t, e.Inside("cat ~/notes/todo ~/data/set", flags...).OK().Stdout, "host\nhost\n")
			if restart {
				e.Opty("shutdown").OK()
			}
			h.Equal(t, e.Inside("ls ~").OK().Stdout, "code\n")
		}
	})
}

func TestAPathEntryThatChangesWhatRunsIsSaidOnce(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/tools/sort", "#!/bin/sh\n")
		e.Vars = append(e.Vars, "PATH="+e.Home+"/tools:"+h.Bin+":/usr/bin:/bin")
		h.Contains(t, e.Inside("true").OK().Stderr, "sort", "--ro")
		h.Equal(t, e.Inside("true").OK().Stderr, "")
		h.Contains(t, e.Opty("policy").OK().Stderr, "sort")
		h.Equal(t, e.Inside("true", "--ro", "~/tools").OK().Stderr, "")
	})
}

func TestAGoReplacementOutsideIsHinted(t *testing.T) {
	program := h.Need(t, "go", "golang")
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/code/lib/go.mod", "module example.com/lib\n")
		e.Write("~/code/lib/lib.go", "package lib\n")
		e.Write("go.mod", "module example.com/app\nrequire example.com/lib v0.0.0\nreplace example.com/lib => ../lib\n")
		e.Write("main.go", "package main\nimport _ \"example.com/lib\"\nfunc main() {}\n")
		e.Config("ro = [\"" + strings.TrimSpace(e.Outside(program+" env GOROOT").OK().Stdout) + "\"]")
		fixes(t, e, program+" list -deps -f '{{if .Module}}{{.ImportPath}}{{end}}'", "--ro ~/code/lib")
	})
}

func TestWhatWouldFailOutsideTooGetsNoHint(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/notes", "")
		script := "cat ~/nothing ../nothing /nothing nothing /tmp/nothing; no-such-program; ls $PWD/x /usr/x /proc/x /dev/fd/9 /dev/fd/5; echo $HOME /tmp ~/code .. not found >&2; echo ~/notes >&2;" +
			"echo x not found in /usr/bin:$HOME/notes:/bin >&2; echo cannot connect to 192.0.2.1:80: timeout >&2; exit 1"
		h.Equal(t, said(e.Inside(script).Fails()), "")
	})
}

func TestNoHintInvitesShowingCredentials(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		names := []string{"~/.ssh/id_test", "~/.aws/config", "~/.config/gh/hosts.yml", "~/.netrc", "~/keys/server.pem", "~/code/other/.env", "~/work/secrets/db.txt", "~/work/api_token"}
		for _, name := range names {
			e.Write(name, "canary\n")
		}
		e.Outside("ln -s ~/.aws innocent").OK()
		for _, name := range append(names, "~/.ssh", "~/.config/gh", "innocent/config", "~/.local/state/opencode-pty") {
			for _, text := range []string{said(e.Inside("ls " + name).Fails()), e.Opty("why", name).OK().Stdout} {
				h.Contains(t, name+text, "kept out of the sandbox on purpose")
				h.Lacks(t, text, "--ro", "ro = ")
			}
		}
		h.Contains(t, e.Opty("why", "../other").OK().Stdout, "--ro ~/code/other", "It holds .env")
		h.Lacks(t, e.Opty("why", "~").OK().Stdout+e.Opty("why", "~/.config").OK().Stdout, "--ro ~")
	})
}

func TestReadOnlyPlacesAreExplained(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/data/set", "")
		e.Write("~/.cargo/bin/cargo", "#!/bin/sh\n")
		e.Vars = append(e.Vars, "PATH="+h.Bin+":/usr/bin:/bin:"+e.Home+"/.cargo/bin")
		h.Contains(t, said(e.Inside("touch ~/data/set", "--ro", "~/data").Fails()), "is read-only here (flag)", "--rw ~/data")
		h.Contains(t, said(e.Inside("touch ~/.cargo/bin/new").Fails()), "belongs to a toolchain", "outside")
		h.Contains(t, said(e.Inside("touch ~/.cargo/bin/cargo").Fails()), "belongs to a toolchain")
		h.Contains(t, said(e.Inside("/bin/mkdir /usr/local/opty-test").Fails()), "/usr/local/opty-test is part of the system")
	})
}

func TestAShellsLineIsNotAProgram(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		h.Contains(t, e.Opty("run", "--", "A=1", "true").Exits(127).Stderr, "-e A=")
		h.Contains(t, e.Opty("run", "true && echo it's").Exits(127).Stderr, `opty run -- sh -c 'true && echo it'\''s'`)
		h.Contains(t, e.Opty("start", "A=1 true").Exits(127).Stderr, "sh -c")
		h.Equal(t, e.Opty("run", "nothing").Exits(127).Stderr, "opty: \"nothing\": command not found\n")
	})
}
