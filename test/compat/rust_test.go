package compat

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// copyRustup returns a directory with the tester's rustup and the part of its
// toolchain that builds, which other users can read. Without rustup it returns "".
func copyRustup(t *testing.T) string {
	if _, err := exec.LookPath("rustup"); err != nil {
		need(t, "cargo", "cargo")
		return ""
	}
	dir := publicDir(t)
	asTester(t, `
		from=$(rustc --print sysroot) host=$(rustc -vV | sed -n 's/^host: //p')
		to=$1/toolchains/copy
		mkdir -p "$1/bin" "$to/bin" "$to/lib/rustlib"
		cp "$(command -v rustup)" "$1/bin"
		ln -s rustup "$1/bin/cargo"; ln -s rustup "$1/bin/rustc"
		cp "$from/bin/cargo" "$from/bin/rustc" "$to/bin"
		cp -P "$from"/lib/*.so* "$to/lib"
		cp -r "$from/lib/rustlib/$host" "$to/lib/rustlib"
		chmod -R a+rX "$1"`, dir)
	return dir
}

func TestCargo(t *testing.T) {
	rustup := copyRustup(t)
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := newRegistry(t, func(url string) files {
			crate := tarball(t, "greet-1.0.0/", files{
				"Cargo.toml": "[package]\nname = \"greet\"\nversion = \"1.0.0\"\n",
				"src/lib.rs": `pub const TEXT: &str = "hello";`,
			})
			return files{
				"/config.json":             `{"dl": "` + url + `/dl"}`,
				"/gr/ee/greet":             fmt.Sprintf(`{"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
				"/dl/greet/1.0.0/download": crate,
			}
		})
		e.Write("~/.cargo/config.toml", fmt.Sprintf(`
			source.crates-io.replace-with = "mirror"
			source.mirror.registry = "sparse+%s/"
			registry.token = "canary"`, r.URL))
		e.Write("~/.cargo/credentials.toml", `registry.token = "canary"`)
		if rustup != "" {
			e.Write("~/.rustup/settings.toml", "version = \"12\"\ndefault_toolchain = \"copy\"\n")
			e.Outside("ln -s " + rustup + "/bin ~/.cargo && ln -s " + rustup + "/toolchains ~/.rustup").OK()
		}
		onPath(e, e.Home+"/.cargo/bin")

		app := files{
			"Cargo.toml":  "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\ngreet = \"1\"\n",
			"src/main.rs": `fn main() { println!("{}", greet::TEXT) } #[test] fn runs() { main() }`,
		}
		write(e, "fetch", app)
		e.Outside("cd fetch && cargo fetch").OK()
		r.Close()
		compare(e, app, "cargo run -q --offline && cargo test -q --offline | grep -o '1 passed'", "hello\n1 passed\n")

		host := fingerprint(e, "~/.cargo/registry")
		e.Inside("cd inside && cargo install --offline --debug --path .").OK()
		harness.Equal(t, e.Inside("app").OK().Stdout, "hello\n")
		harness.Equal(t, fingerprint(e, "~/.cargo/registry"), host)

		const search = "grep -l canary ~/.cargo/*.toml"
		e.Outside(search).OK()
		e.Inside(search).Exits(1)
	})
}
