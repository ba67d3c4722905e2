package compat

import (
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestHeadlessChromium(t *testing.T) {
	need(t, "chromium", "chromium")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		r := newRegistry(t, func(string) files {
			return files{"/": `<html><body><script>document.write("sum " + (2 + 3))</script>`}
		})
		// Chromium's own sandbox stays on, except for a real root, who cannot have it.
		compare(e, nil, `
			[ "$(id -u)" != 0 ] || unconfined=--no-sandbox
			chromium --headless $unconfined --disable-gpu --disable-quic --no-first-run --disable-background-networking \
				--disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
				--user-data-dir="$PWD/profile" --dump-dom `+r.URL+` | grep -o 'sum 5'`,
			"sum 5\n", "--profile", "browser", "--host-port", r.port)
	})
}
