#!/bin/bash
# Installs the package managers that this lane runs under a new prefix, which every user
# must be able to reach. The tests find it in OPTY_TEST_MANAGERS.
set -euo pipefail
prefix=${1:?usage: install.sh PREFIX}
mkdir -p "$prefix"
cp "$(dirname "$0")"/tools/{package.json,package-lock.json,.npmrc} "$prefix"
npm ci --silent --prefix "$prefix" &
micromamba create -q -y -p "$prefix/conda" -c conda-forge 'nodejs>=24' uv conda >/dev/null
wait $!
chmod -R a+rX "$prefix"
