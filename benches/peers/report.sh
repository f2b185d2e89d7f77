#!/usr/bin/env bash
# Prints every table of docs/benchmarks.md. Loaded stores are kept in DIR for the next run.
set -euo pipefail
dir=${1:?usage: report.sh DIR}

peers() {
    cargo run --quiet --release --manifest-path "$(dirname "$0")/Cargo.toml" -- --dir "$dir" "$@"
    echo
}
lookups=(--shapes random --rows absent,present)

peers
OHBF_PATH=avx2 peers "${lookups[@]}" --stores naydb,rocksdb,fjall
OHBF_PATH=portable peers "${lookups[@]}" --stores naydb,rocksdb,fjall
peers "${lookups[@]}" --keys 500000
peers "${lookups[@]}" --keys 50000000 --stores naydb,rocksdb
