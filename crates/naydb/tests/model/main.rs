//! The store's own lock-free source under `loom`, which tries the interleavings and stale reads
//! that the memory model allows. An emulator or an x86 CPU shows few of those.
//!
//! The layers up to `read` are compiled here again, with [`sync`] in place of `src/sync.rs`.

#[path = "../../src"]
#[allow(dead_code, unused_imports, clippy::all)]
mod layers {
    pub mod base;
    pub mod fs;
    pub mod memtable;
    pub mod read;
    pub mod structures;
    pub mod table;
    pub mod tree;
    pub mod wal;
}
mod hazards;
mod reads;
mod sync;

use std::env;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::layers::{base, fs, memtable, read, structures, table, tree, wal};

macro_rules! named {
    ($($check:path),* $(,)?) => { [$((stringify!($check), $check as fn())),*] };
}

fn main() {
    let checks = named![
        hazards::a_value_is_whole_when_read_and_outlives_its_reader,
        hazards::a_read_has_ended_once_its_threads_next_read_shows,
        hazards::a_value_outlives_its_reader_and_is_freed_when_the_barrier_is_denied,
        hazards::a_read_has_ended_once_its_thread_closes_its_hazard,
        hazards::without_the_barrier_an_idle_thread_keeps_only_earlier_values_until_it_reads,
        hazards::a_slot_passes_from_thread_to_thread_with_what_it_holds,
        reads::a_lookup_beside_a_write_meets_only_whole_nodes_and_versions,
        reads::a_scan_beside_a_write_meets_only_whole_nodes,
        reads::a_sequence_number_shows_its_whole_batch,
        reads::a_snapshot_finds_its_writes_in_a_new_view,
        reads::a_compaction_never_drops_the_version_that_a_reader_needs,
        reads::a_snapshot_from_before_a_clear_has_its_rows_until_the_keyspace_is_dropped,
    ];
    let (flags, filters): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|it| it.starts_with('-'));
    let has_flag = |flag| flags.iter().any(|it| it == flag);
    for (name, check) in checks {
        let is_named = filters.is_empty() || filters.iter().any(|it| name.contains(it));
        if !is_named || has_flag("--ignored") {
            continue;
        }
        if has_flag("--list") {
            println!("{name}: test");
        } else {
            println!("test {name}");
            println!("  ok in {} executions", explore(check));
        }
    }
}

fn explore(check: fn()) -> u64 {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(3);
    checker.max_branches = 10_000;
    let executions = Arc::new(AtomicU64::new(0));
    let count = executions.clone();
    checker.check(move || {
        count.fetch_add(1, Relaxed);
        sync::execute(check);
    });
    executions.load(Relaxed)
}
