package compat

import (
	"os"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func goProxy(t *testing.T) registry {
	return newRegistry(t, func(string) files {
		served := files{}
		for _, module := range []string{"example.com/greet", "example.com/later"} {
			at, goMod := "/"+module+"/@v/", "module "+module+"\n"
			served[at+"list"] = "v1.0.0\nv1.1.0\n"
			for _, version := range []string{"v1.0.0", "v1.1.0"} {
				served[at+version+".info"] = `{"Version": "` + version + `"}`
				served[at+version+".mod"] = goMod
				served[at+version+".zip"] = zipped(t, module+"@"+version+"/", files{"go.mod": goMod, "a.go": "package greet\nconst Text = `hello`\n"})
			}
		}
		return served
	})
}

func TestGo(t *testing.T) {
	need(t, "go", "golang-go")
	root := asTester(t, "go env GOROOT")
	// Compiling the standard library for each scratch home would take most of the lane's time.
	cacheHome, err := os.UserCacheDir()
	harness.Must(t, err)
	seed := cacheHome + "/opty-test/go-build"
	asTester(t, `cd / && GOCACHE=$1 GOFLAGS= CGO_ENABLED=0 "$2/bin/go" build testing/internal/testdeps`, seed, root)

	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := goProxy(t)
		onPath(e, root+"/bin:"+e.Home+"/go/bin")
		asTester(t, `cp -r "$1" "$2"`, seed, e.Path("cache"))
		e.Own(e.Path("cache"))
		e.Vars = append(e.Vars, "GOCACHE="+e.Path("cache"))
		e.Config(`ro = ["` + root + `"]`) // wherever this machine keeps Go
		e.Write("~/.config/go/env", "GOPROXY="+r.URL+"\nGOSUMDB=off\nCGO_ENABLED=0\nGOTOOLCHAIN=local\n")

		// Inside there is no network: the module comes from what outside has cached.
		compare(e, files{
			"go.mod":       "module example.com/app\ngo 1.21\nrequire example.com/greet v1.0.0\n",
			"main.go":      "package main\nimport \"example.com/greet\"\nfunc main() { println(greet.Text) }\n",
			"main_test.go": "package main\nimport \"testing\"\nfunc TestMainRuns(t *testing.T) { t.TempDir(); main() }\n",
		}, "go mod tidy && go build && ./app 2>&1 && go test -vet=off | head -2 && go install && app 2>&1", "hello\nhello\nPASS\nhello\n")

		host := fingerprint(e, "~/go")
		const latest = "cd inside && go list -m example.com/greet@latest"
		harness.Equal(t, e.Inside(latest).OK().Stdout, "example.com/greet v1.0.0\n")
		harness.Equal(t, e.Inside(latest, "--host-port", r.port).OK().Stdout, "example.com/greet v1.1.0\n")

		const download = "cd inside && go mod download example.com/later@v1.0.0"
		e.Inside(download).Fails()
		e.Inside(download, "--host-port", r.port).OK()
		e.Inside(download).OK()
		e.Inside("cd inside && GOPRIVATE=example.com GOPROXY=off go build", "--private").OK()
		harness.Equal(t, fingerprint(e, "~/go"), host)

		// What the host downloads after a session has missed it is found too.
		const missed = "cd inside && go mod download example.com/later@v1.1.0"
		e.Inside(missed).Fails()
		e.Outside(missed).OK()
		e.Inside(missed).OK()
	})
}
