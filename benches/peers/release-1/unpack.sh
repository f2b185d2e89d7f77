#!/usr/bin/env bash
# Unpacks release 1 from the repository's history, for the two manifests beside this script.
set -euo pipefail
cd "$(dirname "$0")"
commit=def13eee084c1c290c591a75467aab42b6f7c9b4

if ! git cat-file -e "$commit" 2>/dev/null; then
    echo "release 1 is not in this copy's history; use a full clone, or run: git fetch --unshallow" >&2
    exit 1
fi
mkdir -p source
git -C ../../.. archive "$commit:crates" naydb/src ohbf/src ohbf/README.md | tar -x -C source
