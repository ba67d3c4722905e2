package compat

import (
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func pipIndex(t *testing.T, e *harness.Env) registry {
	need(t, "/usr/bin/python3", "python3-venv", "/usr/bin/pip3", "python3-pip")
	r := newRegistry(t, func(string) files {
		served := files{}
		for _, name := range []string{"greet", "later"} {
			wheel, info := "/"+name+"-1.0-py3-none-any.whl", name+"-1.0.dist-info/"
			served["/simple/"+name+"/"] = `<!DOCTYPE html><a href="` + wheel + `">` + wheel[1:] + `</a>`
			served[wheel] = zipped(t, "", files{
				name + ".py":              "def main(): print('" + name + " ran')",
				info + "METADATA":         "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
				info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
				info + "entry_points.txt": "[console_scripts]\n" + name + " = " + name + ":main\n",
				info + "RECORD":           "",
			})
		}
		return served
	})
	e.Write("~/.config/pip/pip.conf", "[global]\nindex-url = http://user:canary@"+r.Listener.Addr().String()+
		"/simple\ndisable-pip-version-check = true\nbreak-system-packages = true\n")
	onPath(e, "/usr/bin")
	return r
}

func TestPythonVenvAndMultiprocessing(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := pipIndex(t, e)
		compare(e, files{"work.py": `
import asyncio, multiprocessing
from multiprocessing import shared_memory

async def child():
    return await (await asyncio.create_subprocess_exec("true")).wait()

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(abs, [-1, -2])))
    shared_memory.SharedMemory(create=True, size=4096).unlink()
    print(asyncio.run(child()))
`}, "python3 -m venv venv && . venv/bin/activate && pip install -q greet && greet && python work.py", "greet ran\n3\n3\n3\n0\n", "--host-port", r.port)

		harness.Contains(t, e.Outside("pip3 config list").OK().Stdout, "canary")
		harness.Lacks(t, e.Inside("pip3 config list").OK().Stdout, "canary")
	})
}

func TestPipInstallsForTheUser(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := pipIndex(t, e)
		onPath(e, e.Home+"/.local/bin")
		e.Outside("pip3 install --user greet").OK()
		host := fingerprint(e, "~/.local/bin ~/.local/lib")
		e.Inside("pip3 install --user later", "--host-port", r.port).OK()
		harness.Equal(t, e.Inside("greet && later").OK().Stdout, "greet ran\nlater ran\n")
		harness.Equal(t, fingerprint(e, "~/.local/bin ~/.local/lib"), host)
	})
}
