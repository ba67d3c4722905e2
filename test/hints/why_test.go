package hints

import (
	"encoding/json"
	"path/filepath"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestWhyAgreesWithWhatASessionFinds(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		for _, name := range []string{"file", ".mcp.json", ".env", "~/notes", "~/data/set", "~/scratch/x", "~/code/other/x", "~/.npm/_cacache/x"} {
			e.Write(name, "host\n")
		}
		e.Outside("ln -s ~/notes link").OK()
		e.Config("hide = [\".env\"]\nro = [\"~/data\"]\nrw = [\"~/scratch\"]\n")
		// What a session can do: read the host's content, and write it.
		abilities := map[string]string{"writable": "rw", "held": "r", "read-only": "r", "private": "", "hidden": "", "absent": ""}
		for name, want := range map[string]struct{ access, fix string }{
			"file": {"writable", "hide"}, ".mcp.json": {"held", "unprotect"}, ".env": {"hidden", ""}, "~/notes": {"private", "--ro ~/notes"}, "link": {"absent", "--ro ~/notes"},
			"~/data/set": {"read-only", "--rw ~/data"}, "~/scratch/x": {"writable", ""}, "../other/x": {"absent", "--ro ~/code/other/x"},
		} {
			var answer struct{ Access, Reason, Fix string }
			h.Must(t, json.Unmarshal([]byte(e.Opty("why", "--json", name).OK().Stdout), &answer))
			h.Equal(t, name+" "+answer.Access, name+" "+want.access)
			h.Contains(t, answer.Fix, want.fix)
			can := e.Inside("grep -q host " + name + " && printf r; echo session >> " + name).Stdout
			if e.Outside("grep -q session "+name).Status == 0 {
				can += "w"
			}
			h.Equal(t, name+" "+can, name+" "+abilities[answer.Access])
		}
		h.Contains(t, e.Opty("why", "~/notes", "--ro", "~/notes").OK().Stdout, "read-only: ")
		h.Contains(t, e.Opty("why", "/usr/bin/env").OK().Stdout, "read-only: ", "part of the system")
		h.Contains(t, e.Opty("why", "/tmp/nothing").OK().Stdout, "private: ", "opty cp")
		h.Contains(t, e.Opty("why", "~/.npm/_cacache/x").OK().Stdout, "in a cache")
		h.Contains(t, e.Opty("why", "./\x1b[2J").OK().Stdout, `\x1b[2J`)
	})
}

func TestHideWinsOverWhatIsShownBeneathIt(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/vault/part/key.txt", "canary\n")
		h.Equal(t, e.Inside("cat ~/vault/part/*", "--ro", "~/vault/part").OK().Stdout, "canary\n")
		e.Config(`hide = ["~/vault", "**/*.secret"]`)
		for _, flag := range []string{"--ro", "--rw"} {
			result := e.Inside("cat ~/vault/part/*", flag, "~/vault/part").Fails()
			h.Contains(t, result.Stderr, "~/vault/part appears empty, since hide")
			h.Equal(t, result.Stdout, "")
		}
		for _, name := range []string{"~/vault/part/key.txt", "./new/a.secret"} {
			answer := e.Opty("why", name).OK().Stdout
			h.Contains(t, answer, "hidden: ")
			h.Lacks(t, answer, "--ro")
		}
	})
}

func TestWhyAnswersForHosts(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Config("allow = [\"*.example.com\"]\nhost_ports = [5432]\n")
		e.Opty("allow", "git.test:22").OK()
		for subject, want := range map[string][]string{
			"a.example.com": {"allowed: ", "*.example.com", "config.toml"}, "https://A.example.com/path": {"allowed: "}, "example.com": {"blocked: ", "opty allow example.com\n"},
			"a.example.com:22": {"blocked: ", "only on port 80, 443", "opty allow a.example.com:22"}, "git.test:22": {"allowed: ", "--revoke"}, "git.test": {"blocked: "},
			"localhost:5432": {"allowed: "}, "localhost:3000": {"local: ", "--host-port 3000"}, "127.0.0.1:3000": {"local: "}, "[::1]:3000": {"local: "},
			"git@git.test:a/b.git": {"allowed: "}, "postgres://a.example.com/db": {"opty allow a.example.com:5432"}, "http://[::1]:3000/": {"local: "},
			"192.0.2.1:25": {"blocked: ", "--add-host NAME:192.0.2.1 --allow NAME:25"},
		} {
			h.Contains(t, subject+" "+e.Opty("why", subject).OK().Stdout, want...)
		}
		for _, bad := range []string{"", "a.test:0", "a b", "a.test:x"} {
			e.Opty("why", bad).Exits(125)
		}
	})
}

func TestCpGetsFilesOut(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Inside(`printf '\211PNG\0' > /tmp/shot.png; ln -s /tmp/shot.png ~/.latest; mkdir -p ~/.logs/old/empty; echo log > ~/.logs/old/1; echo var > /var/tmp/x`).OK()
		e.Opty("cp", "/tmp/shot.png", ".").OK()
		e.Opty("cp", "~/.latest", e.Path("~/copy")).OK()
		e.Opty("cp", "/var/tmp/x", "x").OK()
		h.Equal(t, e.Read("shot.png")+e.Read("~/copy")+e.Read("x"), "\x89PNG\x00\x89PNG\x00var\n")

		e.Inside("umask 077; mkdir /tmp/own; echo > /tmp/own/file").OK()
		e.Opty("cp", "/tmp/own/.", ".").OK()
		h.Equal(t, e.Outside("stat -c %a own own/file").OK().Stdout, "700\n600\n")
		e.Opty("cp", "/tmp/own/file", "-").Exits(125)

		e.Opty("shutdown").OK()
		e.Opty("cp", e.Home+"/.logs", "logs").OK()
		h.Equal(t, e.Outside("cat logs/old/1; ls logs/old").OK().Stdout, "log\n1\nempty\n")
		h.Contains(t, e.Opty("cp", "/tmp/shot.png", ".").Exits(125).Stderr, "/tmp")
		h.Contains(t, e.Opty("cp", "~/.logs", ".", "--profile", "browser").Exits(125).Stderr, "no such file")
		h.Contains(t, e.Opty("cp", e.Path("x"), "y").Exits(125).Stderr, "use cp")
		e.Opty("cp", "shot.png", "y").Exits(125)
	})
}

func TestCpFollowsNoLinkOutside(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		canary := e.Write("~/private/canary", "canary\n")
		e.Inside(`cd /tmp; mkdir dir; echo ok > dir/ok; ln -s ` + canary + ` link; ln -s /etc/passwd system; ln -s /etc dir/etc; ln -s ../../../../../../../../../../etc up
			ln -s ../../../../../../private/canary relative; ln -s loop loop; mkfifo pipe dir/pipe; cd - && ln -s ` + canary + ` planted && ln -s ~/private planted-dir`).OK()
		for _, source := range []string{"/tmp/link", "/tmp/system", "/tmp/up/passwd", "/tmp/relative", "/tmp/loop", "/tmp/../etc/passwd", "/tmp/dir/etc/passwd", "~/private/canary"} {
			e.Opty("cp", source, "out").Exits(125)
		}
		e.Opty("cp", "/tmp/pipe", "out").Exits(1)
		h.Contains(t, e.Opty("cp", "/tmp/dir", "out").Exits(1).Stderr, "left out out/etc", "left out out/pipe")
		h.Equal(t, e.Outside("ls out").OK().Stdout, "ok\n")

		for _, dest := range []string{"planted", "planted-dir", "planted-dir/canary", e.Path("planted-dir"), "../" + filepath.Base(e.Path(".")) + "/planted-dir"} {
			h.Contains(t, e.Opty("cp", "/tmp/dir/ok", dest).Exits(125).Stderr, "symlink")
		}
		h.Equal(t, e.Outside("cat ~/private/*").OK().Stdout, "canary\n")
	})
}
