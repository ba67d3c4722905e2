package compat

import (
	"strconv"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// useTools puts the programs of the tools' prefix last on PATH, inside and outside.
func useTools(t *testing.T, e *harness.Env) {
	e.Config("ro = [" + strconv.Quote(tools(t)) + "]")
	e.Vars = append(e.Vars, "PATH="+e.Outside(`printf %s "$PATH"`).OK().Stdout+":"+tools(t)+"/bin")
}

func TestHookManagersWorkFromTheirCaches(t *testing.T) {
	need(t, "pre-commit", "pre-commit", "node", "nodejs")
	for name, variables := range map[string]string{"usual": "", "moved": "XDG_CACHE_HOME"} {
		for _, manager := range []string{"pre-commit", "prek"} {
			t.Run(manager+"/"+name, func(t *testing.T) {
				harness.EachRepo(t, func(t *testing.T, e *harness.Env) {
					useTools(t, e)
					cache := e.Path("~/.cache")
					if variables != "" {
						cache = e.Dir + "/cache"
						e.Vars = append(e.Vars, variables+"="+cache)
					}
					useHook := func(id, dir string) {
						write(e, dir, files{
							".pre-commit-hooks.yaml": "- {id: mark, name: mark, language: script, entry: mark.sh, always_run: true}",
							"mark.sh":                "#!/bin/sh\necho " + id + " >ran",
						})
						rev := e.At(dir).Outside("git init -q && git add . && git commit -qm hook && git rev-parse HEAD").OK().Stdout
						e.Write(".pre-commit-config.yaml", "repos:\n- repo: "+e.Path(dir)+"\n  hooks: [{id: mark}]\n  rev: "+rev)
						e.Outside("git add .pre-commit-config.yaml && echo canary >>file").OK()
					}
					run := "rm -f ran; " + manager + " run >&2 && cat ran"
					for _, id := range []string{"first", "second"} { // sessions cannot see where these come from
						useHook(id, "~/hooks/"+id)
						harness.Equal(t, e.Outside(run).OK().Stdout, id+"\n")
						if search := "grep -rl canary " + cache; id == "first" {
							e.Outside(search).OK()
							harness.Equal(t, e.Inside(search+" ~/.cache ~/.opty").Stdout, "")
						}
						host := fingerprint(e, cache)
						harness.Equal(t, e.Inside(run).OK().Stdout, id+"\n")
						harness.Equal(t, fingerprint(e, cache), host)
					}
					useHook("new", "new")
					harness.Equal(t, e.Inside(run).OK().Stdout, "new\n")
				})
			})
		}
	}
}

func TestPoetryFindsItsEnvironmentAndCache(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := pipIndex(t, e)
		useTools(t, e)
		e.Vars = append(e.Vars, "XDG_CACHE_HOME="+e.Path("~/caches"))
		e.Write("~/.config/pypoetry/config.toml", "[keyring]\nenabled = false\n[virtualenvs.options]\nno-pip = true\n[http-basic.own]\npassword = 'canary'\n")
		e.Write("pyproject.toml", "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '^3'\ngreet = '1.0'\n"+
			"[[tool.poetry.source]]\nname = 'fixture'\nurl = '"+r.URL+"/simple/'\n")
		copyProgram(e, "/usr/bin/python3", "~/.pyenv/versions/3/bin")
		e.Outside("poetry env use ~/.pyenv/versions/3/bin/python3 && poetry install").OK()
		const script = "poetry run greet && poetry env info --path"
		harness.Equal(t, e.Inside(script).OK().Stdout, e.Outside(script).OK().Stdout)
		harness.Lacks(t, e.Inside("cat ~/.config/pypoetry/*").OK().Stdout, "canary")
	})
}

func TestYarnBerryWithItsDataMoved(t *testing.T) {
	need(t, "node", "nodejs")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := npmRegistry(t, e)
		useTools(t, e)
		e.Vars = append(e.Vars, "XDG_DATA_HOME="+e.Path("~/data"))
		write(e, ".", files{
			"package.json": `{"dependencies": {"greet": "1.0.0"}}`,
			"yarn.lock":    "",
			".yarnrc.yml":  "enableTelemetry: false\nnpmMinimalAgeGate: 0\nunsafeHttpWhitelist: [127.0.0.1]\nnpmRegistryServer: " + r.URL,
		})
		yarn := tools(t) + "/bin/yarn"
		e.Outside(yarn + " install").OK()
		loader := e.Read(".pnp.cjs")
		for _, script := range []string{yarn + " greet", "rm -r .pnp.cjs .yarn && " + yarn + " install --immutable >&2 && " + yarn + " greet"} {
			harness.Equal(t, e.Inside(script).OK().Stdout, "greet ran\n")
		}
		harness.Equal(t, e.Read(".pnp.cjs") == loader, true)
	})
}

func TestMavenCacheFilledThroughAMirror(t *testing.T) {
	need(t, "mvn", "maven")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		const parent = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
		r := newRegistry(t, func(string) files {
			return files{"/test/parent/1/parent-1.pom": "<project><modelVersion>4.0.0</modelVersion>" + parent + "<packaging>pom</packaging></project>"}
		})
		e.Write("~/.m2/settings.xml", "<settings><servers><server><id>corp</id><username>me</username><password>canary</password></server></servers>"+
			"<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>"+r.URL+"</url></mirror></mirrors><profiles><profile><id>p</id></profile></profiles></settings>")
		e.Write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+parent+"</parent><artifactId>app</artifactId></project>")
		// Java takes the home from the account, which is not the scratch home.
		e.Outside("MAVEN_OPTS=-Duser.home=$HOME mvn -B validate").OK()
		harness.Lacks(t, e.Inside("mvn -B --offline validate").OK().Stdout, "WARNING")
		harness.Lacks(t, e.Inside("cat ~/.m2/settings.xml").OK().Stdout, "canary")
	})
}
