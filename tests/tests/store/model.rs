//! One history of calls, played under many sets of options, must always answer as a `BTreeMap` does.
//!
//! A failure names its seed and call. `NAYDB_SEEDS=17..18` repeats one; `NAYDB_SEEDS=0..500` is a
//! long run.

mod dice;
mod garbage;
mod history;
mod player;
mod reads;
mod transactions;
mod writes;

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use naydb::unstable::{ManualClock, with_clock};
use naydb::{
    Compression, Db, Durability, FilterBits, FilterKind, KeyspaceOptions, Options, ReadMode,
};

use self::history::Call;
use self::player::Player;
use crate::support::{open_unsynced, sized};

const CALLS: usize = 6000;

struct Setup {
    store: Options,
    /// Keyspaces take these in turn.
    keyspaces: Vec<KeyspaceOptions>,
    /// The committed store to start from, if not from an empty one.
    fixture: Option<&'static str>,
    has_long_values: bool,
}

impl Setup {
    fn open(&self, dir: &Path, clock: &ManualClock) -> Db {
        open_unsynced(with_clock(self.store.clone(), clock), dir)
    }

    fn keyspace(&self, turn: usize) -> KeyspaceOptions {
        self.keyspaces[turn % self.keyspaces.len()].clone()
    }
}

fn seeds() -> std::ops::Range<u64> {
    let Ok(seeds) = std::env::var("NAYDB_SEEDS") else {
        return 0..2;
    };
    let (start, end) = seeds
        .split_once("..")
        .expect("NAYDB_SEEDS is a range such as 0..500");
    start.parse().unwrap()..end.parse().unwrap()
}

fn matches_the_model(store: Options, keyspaces: impl Into<Vec<KeyspaceOptions>>) {
    play(&Setup {
        store,
        keyspaces: keyspaces.into(),
        fixture: None,
        has_long_values: false,
    });
}

fn play(setup: &Setup) {
    for seed in seeds() {
        let mut player = Player::new(setup);
        let ending = [
            Call::Checkpoint,
            Call::Backup,
            Call::Reopen {
                read_only_first: true,
            },
            Call::Checkpoint,
            Call::Backup,
        ];
        play_all(
            &mut player,
            seed,
            dice::generate(seed, CALLS, setup.has_long_values)
                .iter()
                .chain(&ending),
        );
        player.assert_was_eventful();
    }
}

fn play_all<'a>(player: &mut Player<'_>, seed: u64, calls: impl Iterator<Item = &'a Call>) {
    for (index, call) in calls.enumerate() {
        let played = panic::catch_unwind(AssertUnwindSafe(|| player.play(call)));
        assert!(
            played.is_ok(),
            "seed {seed}, call {index}: {:.600}",
            format!("{call:?}")
        );
    }
}

fn plain() -> KeyspaceOptions {
    KeyspaceOptions::new()
}

#[test]
fn with_the_defaults() {
    matches_the_model(Options::new(), [plain()]);
}

fn matches_the_model_with_dictionaries(store: Options, keyspaces: impl Into<Vec<KeyspaceOptions>>) {
    play(&Setup {
        store,
        keyspaces: keyspaces.into(),
        fixture: None,
        has_long_values: true,
    });
}

#[test]
fn with_dictionaries_in_mapped_tables() {
    matches_the_model_with_dictionaries(Options::new().table_bytes(128 << 10), [plain()]);
}

#[test]
fn with_dictionaries_behind_a_small_cache_and_filters_that_mostly_say_maybe() {
    let store = Options::new()
        .read_mode(ReadMode::Pread)
        .cache_bytes(128 << 10);
    let keyspace = plain().filter_bits(FilterBits::Uniform(1.0));
    matches_the_model_with_dictionaries(store, [keyspace.prefix_delimiter(b'/')]);
}

#[test]
fn with_no_compression_and_delimited_prefixes() {
    let keyspace = plain().compression(Compression::None);
    matches_the_model(sized(16 << 10), [keyspace.prefix_delimiter(0xFF)]);
}

#[test]
fn with_the_smallest_memtables_and_tables() {
    matches_the_model(sized(1 << 10), [plain()]);
}

#[test]
fn with_tables_of_many_blocks_and_prefix_filters() {
    matches_the_model(
        sized(16 << 10).table_bytes(1 << 20),
        [plain().prefix_len(4)],
    );
}

#[test]
fn with_runs_of_many_tables_and_no_filter() {
    matches_the_model(
        sized(32 << 10).table_bytes(1 << 10),
        [plain().filter(FilterKind::None)],
    );
}

#[test]
fn with_pread_no_cache_and_one_descriptor() {
    let store = sized(8 << 10)
        .read_mode(ReadMode::Pread)
        .cache_bytes(0)
        .max_open_files(1);
    matches_the_model(store, [plain().filter(FilterKind::Bloom).prefix_len(1)]);
}

#[test]
fn with_pread_and_compression() {
    matches_the_model(
        sized(8 << 10).read_mode(ReadMode::Pread),
        [plain().compression(Compression::Lz4)],
    );
}

#[test]
fn with_compression_a_small_cache_and_filters_that_mostly_say_maybe() {
    let keyspace = plain()
        .compression(Compression::Lz4)
        .filter_bits(FilterBits::Uniform(1.0))
        .prefix_len(2);
    matches_the_model(sized(8 << 10).cache_bytes(32 << 10), [keyspace]);
}

#[test]
fn with_zstd_and_blocks_of_several_sizes() {
    let zstd = || plain().compression(Compression::Zstd);
    let keyspaces = [
        zstd(),
        zstd().compression_level(-7).block_bytes(64 << 10),
        plain().block_bytes(64 << 10),
        zstd().compression_level(9).block_bytes(1 << 10),
        plain().block_bytes(5000),
    ];
    matches_the_model(sized(32 << 10).table_bytes(1 << 20), keyspaces);
}

#[test]
fn with_each_rival_filter() {
    for rival in naydb_bench::rivals::ALL {
        let keyspace = plain().custom_filter(rival.name()).prefix_len(2);
        matches_the_model(sized(16 << 10).register_filter(rival), [keyspace]);
    }
}

#[test]
fn with_synced_writes_and_no_automatic_compaction() {
    matches_the_model(
        sized(16 << 10)
            .auto_compaction(false)
            .durability(Durability::Synced),
        [plain()],
    );
}

#[test]
fn with_settings_that_change_at_every_open() {
    let keyspaces = [
        plain().prefix_len(3).filter_last_level(false),
        plain()
            .prefix_len(8)
            .filter(FilterKind::Bloom)
            .compression(Compression::Lz4),
        plain()
            .filter(FilterKind::None)
            .compression(Compression::None),
        plain()
            .prefix_delimiter(0)
            .prefix_len(1)
            .filter_bits(FilterBits::PerLevel(vec![64.0, 2.5, 9.0])),
        plain().compression(Compression::Lz4),
    ];
    matches_the_model(sized(4 << 10), keyspaces);
}

#[test]
fn on_top_of_tables_in_format_1() {
    for store in [sized(4 << 10), sized(16 << 10).auto_compaction(false)] {
        play(&Setup {
            store,
            keyspaces: vec![plain()],
            fixture: Some("store-v1"),
            has_long_values: false,
        });
    }
}

#[test]
fn on_top_of_tables_in_format_2() {
    play(&Setup {
        store: sized(16 << 10),
        keyspaces: vec![plain()],
        fixture: Some("store-v2"),
        has_long_values: false,
    });
}

#[test]
fn idle_garbage_stays_within_its_bound_beside_snapshots_of_several_ages() {
    for store in [Options::new(), sized(64 << 10)] {
        let setup = Setup {
            store,
            keyspaces: vec![plain()],
            fixture: None,
            has_long_values: false,
        };
        for seed in seeds() {
            play_all(
                &mut Player::new(&setup),
                seed,
                garbage::generate(seed).iter(),
            );
        }
    }
}
