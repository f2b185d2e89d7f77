//! Loads that LSM stores tend to fall off a cliff on, each beside the figure that it should reach:
//! `cargo bench --bench cliffs -- [SCALE] [ROW]...`. The scale multiplies each load's size, and a
//! cost should grow with it by no more than a deeper tree explains.
//!
//! It needs Linux, and 700 MB for each unit of scale in the temporary directory.

mod measure;
mod space;
mod time;

use std::env;

use anyhow::{Result, bail};

/// One line of the table.
struct Figure {
    what: String,
    measured: String,
    right: &'static str,
}

impl Figure {
    fn new(what: impl Into<String>, measured: String, right: &'static str) -> Self {
        Self {
            what: what.into(),
            measured,
            right,
        }
    }
}

/// Runs a load at the given scale.
type Row = fn(u64) -> Result<Vec<Figure>>;

/// `counters` is first, since memory that other rows have freed would hide what it takes.
const ROWS: &[(&str, Row)] = &[
    ("counters", space::counters),
    ("queue", time::queue),
    ("reclaim", space::reclaim),
    ("ascending", space::ascending),
    ("random", space::random_load),
    ("mixed", space::mixed_sizes),
    ("retention", space::retention),
    ("compact-writer", time::writer_beside_compact),
    ("compact-room", space::room_for_compact),
    ("processes", space::processes),
    ("first-scan", time::first_scan),
    ("versions", time::versions),
    ("cache", time::cache_misses),
    ("collisions", time::collisions),
    ("keyspaces", time::keyspaces),
    ("large-value", time::large_value),
];

fn main() -> Result<()> {
    if let Some(store) = env::var_os(space::CHILD_STORE) {
        return space::put_and_exit(store.as_ref());
    }
    let (mut scale, mut rows) = (1, Vec::new());
    // Cargo adds `--bench`.
    for argument in env::args().skip(1).filter(|it| it != "--bench") {
        if let Ok(number @ 1..) = argument.parse() {
            scale = number;
        } else if let Some(row) = ROWS.iter().find(|(name, _)| *name == argument) {
            rows.push(row);
        } else {
            let names: Vec<_> = ROWS.iter().map(|(name, _)| *name).collect();
            bail!("{argument:?} is neither a scale nor one of {names:?}");
        }
    }
    if rows.is_empty() {
        rows.extend(ROWS);
    }

    println!("| Row | Figure | At scale {scale} | Right |\n|---|---|--:|---|");
    for (name, row) in rows {
        for it in row(scale)? {
            println!("| {name} | {} | {} | {} |", it.what, it.measured, it.right);
        }
    }
    Ok(())
}
