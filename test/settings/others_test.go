package settings

import (
	"archive/zip"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func pythonIndex(t *testing.T) registry {
	const wheel = "greet-1.0-py3-none-any.whl"
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, wheel) {
			w.Header().Set("Content-Type", "text/html")
			_, _ = fmt.Fprintf(w, `<!DOCTYPE html><a href="/%s">%[1]s</a>`, wheel)
			return
		}
		archive := zip.NewWriter(w)
		for _, file := range [][2]string{
			{"METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n"}, {"WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}, {"RECORD", ""},
		} {
			content, _ := archive.Create("greet-1.0.dist-info/" + file[0])
			_, _ = content.Write([]byte(file[1]))
		}
		_ = archive.Close()
	})
}

func TestPipRequiresHashes(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		use(e, "pip", "conda/bin/pip")
		r := pythonIndex(t)
		e.Write("~/.config/pip/pip.conf", "[global]\n  index-url = http://user:canary@"+r.Address+"/simple\n  disable-pip-version-check = yes\n[download]\nrequire_hashes = true\n")
		compare(e, nil, `pip download greet==1.0 2>&1 | grep -c 'Hashes are required'; pip install --target lib greet >&2; ls lib`, "1\ngreet-1.0.dist-info\n", r.flags...)
	})
}

func TestUvRequiresHashes(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		use(e, "uv", "conda/bin/uv")
		r := pythonIndex(t)
		e.Write("~/.config/uv/uv.toml", "python-downloads = 'never'\n[[index]]\nurl = 'http://user:canary@"+r.Address+"/simple'\ndefault = true\n[pip]\nrequire-hashes = true\n")
		compare(e, nil, `uv pip install --target lib greet==1.0 2>&1 | grep -c 'must have a hash'
			uv pip install --no-require-hashes --target lib greet; ls lib`, "1\ngreet-1.0.dist-info\n", r.flags...)
	})
}

func TestCondaMergesItsFilesAsOutside(t *testing.T) {
	h.EachUser(t, func(_ *testing.T, e *h.Env) {
		use(e, "conda", "conda/bin/conda")
		e.Write("~/.config/conda/condarc.d/corp.yml", "channels: [second]\nchannel_priority: disabled\nproxy_servers: {https: 'http://user:canary@proxy.test'}\n")
		e.Write("~/.condarc", "channels:\n  - https://conda.test/first\nchannel_priority: strict\noffline: yes\n")
		e.Vars = append(e.Vars, "CONDA_DENYLIST_CHANNELS=defaults")
		compare(e, nil, "conda config --show channels channel_priority offline denylist_channels | grep -v conda-forge",
			"channel_priority: strict\nchannels:\n  - https://conda.test/first\n  - second\ndenylist_channels:\n  - defaults\noffline: True\n")
	})
}

func TestCargoKeepsItsSource(t *testing.T) {
	h.Need(t, "cargo", "cargo-web")
	sysroot, err := exec.Command("rustc", "--print", "sysroot").Output()
	h.Must(t, err)
	e := h.New(t) // another user may not be able to reach rustup's toolchain
	bin := filepath.Join(strings.TrimSpace(string(sysroot)), "bin")
	e.Vars = append(e.Vars, "PATH="+h.Bin+":"+bin+":/usr/bin:/bin", "CARGO_NET_OFFLINE=true")
	e.Config(fmt.Sprintf("ro = [%q, '~/vendor']", filepath.Dir(bin)))
	e.Write("~/vendor/greet/Cargo.toml", "[package]\nname = 'greet'\nversion = '1.2.3'\n")
	e.Write("~/vendor/greet/src/lib.rs", "")
	e.Write("~/vendor/greet/.cargo-checksum.json", `{"files": {}}`)
	e.Write("~/.cargo/config.toml", fmt.Sprintf("\ufeff[source.vendored]\ndirectory = %q\n[registry]\ntoken = 'canary'\n", e.Path("~/vendor")))
	e.Write("~/code/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'vendored'\n")
	crate := map[string]string{"Cargo.toml": "[package]\nname = 'app'\nversion = '0.1.0'\n[dependencies]\ngreet = '1'\n", "src/lib.rs": ""}
	compare(e, crate, "cargo generate-lockfile; grep -c 1.2.3 Cargo.lock", "1\n")
}
