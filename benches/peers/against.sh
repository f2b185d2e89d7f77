#!/usr/bin/env bash
# Measures the working tree's naydb beside that of an earlier commit, in interleaved rounds.
# `--stores` adds other stores. With ROCKSDB_LIB_DIR set, RocksDB and lkv are built too.
set -euo pipefail
name=${1:?usage: against.sh COMMIT [FLAGS]}
shift
here=$(cd "$(dirname "$0")" && pwd)
commit=$(git -C "$here" rev-parse --quiet --short --verify "$name^{commit}") || {
    echo "$name is not a commit in this clone's history" >&2
    exit 1
}
source=$here/earlier/source
harness=$here/earlier/harness

# Cargo links two packages of one name only if their versions differ, so these get the commit's hash.
rm -rf "$source"
mkdir -p "$source" "$harness"
git -C "$here/../.." archive "$commit" crates/naydb crates/ohbf | tar -x -C "$source"
git -C "$here" show "$commit:Cargo.toml" |
    sed "s/^version = \"\(.*\)\"/version = \"\1+$commit\"/" >"$source/Cargo.toml"

# The commit has dependencies of its own, which would change the lock file. So the harness is built
# from copies of its manifest and lock file. Both naydbs get the same features.
ln -sf "$here/src" "$here/build.rs" "$harness"
cp "$here/Cargo.lock" "$harness"
sed 's|"\.\./\.\./crates/|"../../../../crates/|' "$here/Cargo.toml" - >"$harness/Cargo.toml" <<TOML

[dependencies.earlier]
package = "naydb"
path = "../source/crates/naydb"
features = ["serde", "unstable", "zstd"]
optional = true
TOML

features=earlier,zstd${ROCKSDB_LIB_DIR:+,lkv,rocksdb}
export EARLIER_COMMIT=$commit CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$here/target}
cargo run --quiet --profile "${PROFILE:-release}" --manifest-path "$harness/Cargo.toml" \
    --no-default-features --features "$features" -- \
    --stores naydb,earlier --reload naydb,naydb-none,naydb-lz4,earlier "$@"
