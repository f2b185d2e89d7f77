#!/usr/bin/env bash
# Prints the tables of docs/benchmarks.md. The peers' loaded stores are kept in DIR for the next run.
set -euo pipefail
dir=${1:?usage: report.sh DIR [FLAGS]}
shift
here=$(dirname "$0")

cargo run --quiet --release --manifest-path "$here/Cargo.toml" -- \
    --dir "$dir" --reload naydb,naydb-none,naydb-lz4 "$@"
