#!/bin/sh
# Runs the plugin's tests, from plugin/, in a network namespace that has only loopback. Arguments go to node --test.
set -eu

missing() {
	echo "test-plugin needs $1" >&2
	[ -z "${CI:-}" ]
	exit
}

for tool in unshare setpriv ip git curl bash rg tmux; do
	command -v $tool >/dev/null || missing "$tool; run: apt-get install util-linux iproute2 git curl bash ripgrep tmux"
done
arch=$(node -p process.arch)
export OPENCODE_V1="$PWD/node_modules/opencode-linux-$arch/bin/opencode"
export OPENCODE_V2="$PWD/node_modules/@opencode/cli-linux-$arch/bin/opencode"
for host in "$OPENCODE_V1" "$OPENCODE_V2"; do
	[ -x "$host" ] || missing "both OpenCode builds for $arch; run, in plugin/: npm ci --include=optional"
done

isolate="unshare --net"
[ "$(id -u)" = 0 ] || isolate="$isolate --map-current-user --keep-caps"
$isolate true || missing "a network namespace; run it as root"

# Go may have modules to fetch, so this comes before the network goes. Without history, release.test.ts skips.
OPTY_TEST_RELEASES=$(../test/release/build.sh) || [ $? = 3 ]
export OPTY_TEST_RELEASES

rm -rf .build
npx esbuild test/*.test.ts test/driver.ts --bundle --platform=node --format=esm --sourcemap=inline --log-level=warning --outdir=.build
exec $isolate sh -c 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh \
	node --enable-source-maps --test --test-concurrency=2 --test-reporter=spec "$@" .build/*.test.js
