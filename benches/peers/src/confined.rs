//! Both ends of a store that is opened by a process of its own, in a memory cgroup.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use naydb_bench::confined::{self, Gets};
use naydb_bench::values::Values;

use crate::args::{Args, Row};
use crate::play::{Batches, play};
use crate::store::{Engine, Setup, Tuning, compresses};

/// With uniform keys, what a block cache holds only doubles what the page cache does.
const MEMORY_OVER_BLOCK_CACHE: usize = 16;

/// The command that starts this program again, to [`serve`] the store in `dir` for `row`.
pub fn server(
    args: &Args,
    row: Row,
    values: &Values,
    engine: Engine,
    dir: &Path,
    memory_bytes: u64,
) -> Result<Command> {
    // It needs to know only whether the values compress, and has no memory for a file of them.
    let values = match compresses(values) {
        true => Values::Compressible,
        false => Values::Random,
    };
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["--stores", &name(engine), "--rows", &name(row)])
        .args(["--values", &values.to_string()])
        .args(["--row-cache-percent", &args.row_cache_percent.to_string()])
        .args(["--confined", &memory_bytes.to_string(), "--dir"])
        .arg(dir);
    Ok(command)
}

fn name(value: impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("none is hidden");
    value.get_name().into()
}

/// The confined process's whole work.
pub fn serve(args: &Args, memory_bytes: usize) -> Result<()> {
    let row_cache_bytes = memory_bytes / 100 * usize::from(args.row_cache_percent);
    let setup = Setup {
        tuning: match args.wants(Row::Skewed) {
            true => Tuning::Skewed { row_cache_bytes },
            false => Tuning::Lookups,
        },
        cache_bytes: memory_bytes / MEMORY_OVER_BLOCK_CACHE,
        compresses: compresses(&args.values[0]),
    };
    let dir = args.dir.as_ref().expect("--confined requires --dir");
    confined::serve(
        || args.engines(Engine::ALL)[0].open(dir, setup),
        |store, gets: &Gets| {
            if !gets.is_batched {
                return play(&gets.script(), &**store);
            }
            let mut batches = Batches::default();
            for (key, expected) in &gets.each {
                batches.get(key, *expected);
            }
            Ok(batches.play_for(&**store, Duration::MAX)?.elapsed)
        },
    )
}
