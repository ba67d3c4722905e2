#!/bin/sh
# Builds each commit of releases.txt, unless an earlier run did, and prints its directory: the sources, with the
# programs in bin/. The status is 3 if git does not have a commit.
set -eu
cd "$(dirname "$0")/../.."
cache=$PWD/.tools/releases

grep '^[^#]' test/release/releases.txt | while read -r commit _; do
	if [ ! -d "$cache/$commit" ]; then
		if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
			echo "the released commit $commit is missing; use a git clone, and if it is shallow run: git fetch --unshallow" >&2
			exit 3
		fi
		mkdir -p "$cache"
		draft=$(mktemp -d "$cache/draft-XXXXXX")
		trap 'rm -rf "$draft"' EXIT
		git archive "$commit" | tar -x -C "$draft"
		MAKEFLAGS='' make --silent -C "$draft" build VERSION="released-$commit" >&2
		# Another run may have finished first.
		mv -T "$draft" "$cache/$commit" 2>/dev/null || rm -rf "$draft"
	fi
	echo "$cache/$commit"
done
