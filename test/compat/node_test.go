package compat

import (
	"fmt"
	"testing"

	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

func npmRegistry(t *testing.T, e *harness.Env) registry {
	r := newRegistry(t, func(url string) files {
		served := files{}
		for _, name := range []string{"greet", "later"} {
			manifest := fmt.Sprintf(`"name": %q, "version": "1.0.0", "bin": {%[1]q: "cli.js"}`, name)
			served["/"+name+".tgz"] = tarball(t, "package/", files{
				"package.json": "{" + manifest + "}",
				"index.js":     "module.exports = 'hello'",
				"cli.js":       "#!/usr/bin/env node\nconsole.log('" + name + " ran')",
			})
			served["/"+name] = fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": "1.0.0"},
				"versions": {"1.0.0": {%s, "dist": {"tarball": "%s/%[1]s.tgz"}}}}`, name, manifest, url)
		}
		return served
	})
	e.Write("~/.npmrc", fmt.Sprintf("registry=%s/\n//%s/:_authToken=canary\naudit=false\nupdate-notifier=false\n", r.URL, r.Listener.Addr()))
	return r
}

func TestNpm(t *testing.T) {
	need(t, "npm", "npm")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := npmRegistry(t, e)
		app := files{
			"package.json": `{"dependencies": {"greet": "1.0.0"}, "scripts": {"test": "node test.js && greet"}}`,
			"test.js":      "console.log(require('greet'))",
		}
		compare(e, app, "npm install -s && npm test -s", "hello\ngreet ran\n", "--host-port", r.port)

		host := fingerprint(e, "~/.npm")
		write(e, "offline", app)
		harness.Equal(t, e.Inside("cd offline && npm install -s --offline && npm test -s", "--private").OK().Stdout, "hello\ngreet ran\n")
		e.Inside("npm install -g later", "--host-port", r.port).OK()
		harness.Equal(t, e.Inside("later && cd offline && npm install -s --offline later").OK().Stdout, "later ran\n")
		harness.Equal(t, fingerprint(e, "~/.npm"), host)

		const search = "grep -rl _authToken=canary ~ --include='*npmrc' --exclude-dir=state"
		e.Outside(search).OK()
		e.Inside(search).Exits(1)
	})
}

func TestWatcherSeesAnEditOnTheHost(t *testing.T) {
	need(t, "node", "nodejs")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		e.Write("watch.js", `require("fs").watch("src", (_, name) => name == "app.js" && console.log(name)); console.log("ready")`)
		e.Write("src/app.js", "")
		for _, argv := range [][]string{{"node", "watch.js"}, {"opty", "run", "node", "watch.js"}} {
			for _, edit := range []string{"echo 1 >>src/app.js", "echo 2 >new && mv new src/app.js"} {
				watcher := e.Spawn(e.Command(argv...))
				harness.Equal(t, watcher.Line(), "ready")
				e.Outside(edit).OK()
				harness.Equal(t, watcher.Line(), "app.js")
			}
		}
	})
}

func TestDevServer(t *testing.T) {
	need(t, "npm", "npm")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		port := loopback.FreePort(t)
		e.Write("package.json", `{"scripts": {"dev": "node server.js"}}`)
		e.Write("server.js", `require("http").createServer((_, res) => res.end("page")).listen(`+port+`, "localhost", () => console.log("ready"))`)
		id := e.Start("npm run dev", "--publish", port)
		e.Opty("wait", id, "--for", "ready").OK()
		compare(e, nil, `node -e 'fetch("http://localhost:`+port+`").then(r => r.text()).then(console.log)'`, "page\n")
	})
}

// Node asks only for the address families that it finds configured.
func TestNodeReachesLocalhostOnEitherFamily(t *testing.T) {
	need(t, "node", "nodejs")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		e.Write("both.js", `require("http").createServer((_, res) => res.end("page")).listen(3000, process.argv[2], async () => {
			console.log(await (await fetch("http://localhost:3000")).text())
			process.exit()
		})`)
		harness.Equal(t, e.Inside("node both.js 127.0.0.1 && node both.js ::1").OK().Stdout, "page\npage\n")
	})
}
