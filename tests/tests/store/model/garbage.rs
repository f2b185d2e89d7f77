//! Histories that make garbage beside snapshots of several ages, and the bound on what is left.
//!
//! The rows here are of like size and cannot be compressed, so the model knows what they take.

use std::collections::HashMap;
use std::ops::Bound::{Excluded, Included};
use std::rc::Rc;

use fastrand::Rng;
use naydb::{DEFAULT_KEYSPACE, Keyspace};

use super::history::{Bytes, Call, Change, Read, SLOTS, Source, Span, Write};
use super::reads::Model;
use super::writes::Millis;
use crate::support::{key, noise};

const KEYS: u64 = 800;
const ROUNDS: usize = 30;
/// What a table adds to a row: its header, and its share of the filter, the fences and the footer.
const ROW_OVERHEAD_BYTES: usize = 30;
/// The documented 30%, and a margin because the store goes by samples.
const MOST_GARBAGE_PERCENT: u64 = 38;
/// Tombstones, and the fixed parts of the few tables of a store that is nearly empty.
const TRIFLE_BYTES: u64 = 16 << 10;

/// Each round writes in bursts with a snapshot taken or released after each, and then idles.
pub fn generate(seed: u64) -> Vec<Call> {
    let (mut rng, mut calls) = (Rng::with_seed(seed), Vec::new());
    for round in 0..ROUNDS {
        for _ in 0..rng.usize(..4) {
            calls.extend(burst(&mut rng));
            // The first slot is left to a snapshot that grows old.
            let slot = if round % 12 == 0 {
                0
            } else {
                rng.usize(1..SLOTS)
            };
            calls.push(Call::TakeSnapshot(slot));
        }
        calls.push(Call::Idle);
        // No write follows, so the store must notice by itself what these have left behind.
        calls.extend((1..SLOTS).filter(|_| rng.bool()).map(Call::ReleaseSnapshot));
        calls.push(Call::PassTime(rng.u64(..1000)));
        calls.push(Call::Idle);
        calls.push(Call::Read {
            keyspace: DEFAULT_KEYSPACE,
            source: Source::Snapshot(rng.usize(..SLOTS)),
            read: Read::Scan(Span::ALL, 0),
        });
    }
    calls
}

/// One kind of change to a stretch of the keys.
fn burst(rng: &mut Rng) -> Vec<Call> {
    let bytes = |number| Bytes::from(key(number));
    let first = rng.u64(..KEYS / 2);
    let stretch = first..rng.u64(first + 1..=KEYS);
    let kind = rng.u8(..10);
    let mut value = || Bytes::from(noise(rng.u64(..), rng.usize(300..500)));
    let changes: Vec<_> = match kind {
        0 | 1 => {
            let span = Span::Range(Included(bytes(first)), Excluded(bytes(stretch.end)));
            vec![Change::DeleteAll(span)]
        }
        2 => stretch.map(|it| Change::Delete(bytes(it))).collect(),
        3 | 4 => stretch
            .map(|it| Change::PutWithTtl(bytes(it), value(), 700))
            .collect(),
        _ => stretch.map(|it| Change::Put(bytes(it), value())).collect(),
    };
    let keyspace = DEFAULT_KEYSPACE;
    let call = |change| Call::Write(Write { keyspace, change });
    changes.into_iter().map(call).collect()
}

/// Checks the size of the tables against the rows that any of the `views` sees.
pub fn assert_within_the_bound<'a>(
    keyspace: &Keyspace,
    views: impl Iterator<Item = &'a Model>,
    now: Millis,
) {
    // Views that see the same version of a row share its value.
    let rows = views.flatten().filter(|(_, row)| row.is_live(now));
    let versions: HashMap<_, _> = rows
        .map(|(key, row)| (Rc::as_ptr(&row.value), key.len() + row.value.len()))
        .collect();
    let live = versions
        .values()
        .map(|bytes| (bytes + ROW_OVERHEAD_BYTES) as u64)
        .sum::<u64>();
    let used: u64 = keyspace.tables().iter().map(|table| table.bytes).sum();
    assert!(
        used.saturating_sub(live + TRIFLE_BYTES) * 100 <= used * MOST_GARBAGE_PERCENT,
        "{used} bytes of tables for {live} that some reader sees"
    );
}
