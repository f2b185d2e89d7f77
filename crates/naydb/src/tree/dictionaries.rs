//! Finds what a job chooses its codec from: the dictionaries in use, and a sample of the values.
//!
//! A dictionary holds pieces of users' values. So that `compact` leaves none of an erased value, it
//! reuses no older dictionary, and a merge samples only values that it will keep.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::retention::Retention;
use super::run::{Run, RunCursor};
use crate::base::entry::Kind;
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::structures::cursor::{Direction, Entries};
use crate::table::Table;
use crate::table::tokens::{Dictionary, MAX_VALUE_BYTES};

/// A merge's sample comes from about this many places. One from its start alone costs up to 9% in size.
const PLACES: usize = 128;
/// At each place, it gives up after passing this many entries that it cannot use.
const MAX_PASSED: usize = 64;
/// A shorter value counts as this long, or a sample of one-byte values would have a million of them.
const MIN_VALUE_COST: usize = 16;

/// Of `tables`, which are newest first: the dictionary that most of their bytes have, and the newest.
pub(crate) fn in_use<'a>(
    tables: impl Iterator<Item = &'a Arc<Table>>,
) -> impl Iterator<Item = Arc<Dictionary>> {
    let (mut by_id, mut newest) = (BTreeMap::new(), None);
    for table in tables.filter(|it| it.meta.dictionary_id != 0) {
        by_id
            .entry(table.meta.dictionary_id)
            .or_insert((0, table))
            .0 += table.meta.bytes;
        newest.get_or_insert(table);
    }
    let commonest = by_id.into_values().max_by_key(|it| it.0).map(|it| it.1);
    let mut tables: Vec<_> = commonest.into_iter().chain(newest).collect();
    tables.dedup_by_key(|it| it.meta.dictionary_id);
    // A damaged table must not stop a flush, which can train a dictionary of its own.
    tables
        .into_iter()
        .filter_map(|it| it.file.reader().ok()?.dictionary.clone())
}

/// About `bytes` of the values in `range` of `runs` that a merge with `retention` would keep.
pub(crate) fn sample(
    runs: &[Run],
    range: &KeyRange,
    retention: &Retention<'_>,
    bytes: u64,
) -> Result<Vec<Vec<u8>>> {
    let mut starts = Vec::new();
    for table in runs
        .iter()
        .flat_map(|run| &run.tables[run.overlapping(range)])
    {
        let keys = table
            .file
            .samples(&table.meta)?
            .iter()
            .map(|it| &it.key[..]);
        starts.extend(keys.filter(|key| range.contains(key)));
    }
    starts.sort_unstable();
    starts.dedup();
    let starts: Vec<_> = starts
        .iter()
        .copied()
        .step_by(starts.len().div_ceil(PLACES).max(1))
        .collect();

    let (mut entries, mut values, mut drawn) = (RunCursor::merge(runs, range)?, Vec::new(), 0);
    for (nth, start) in starts.iter().enumerate() {
        let (mut retention, mut passed) = (retention.clone(), 0);
        let enough = bytes * (nth as u64 + 1) / starts.len() as u64;
        let is_ours = |key: &[u8]| {
            starts
                .get(nth + 1)
                .map_or(!range.ends_before(key), |&next| key < next)
        };
        entries.seek(Some(start), Direction::Forward)?;
        while let Some(key) = entries
            .key()
            .filter(|it| drawn < enough && passed < MAX_PASSED && is_ours(it.key))
        {
            retention.starts_key(key.key);
            let deadline = (key.kind == Kind::ExpiringValue).then(|| entries.deadline());
            if retention.judge(key, deadline.flatten()).entry.is_some()
                && !entries.is_value_far()
                && let Some(stored) = entries.entry()?.and_then(|it| it.kind.stored(it.value))
                && (1..=MAX_VALUE_BYTES).contains(&stored.value.len())
            {
                drawn += stored.value.len().max(MIN_VALUE_COST) as u64;
                values.push(stored.value.to_vec());
            } else {
                passed += 1;
            }
            entries.advance()?;
        }
    }
    Ok(values)
}
