//! Estimates how many keys have a value, by looking up a random sample of the keyspace's entries.
//!
//! No count that a table or memtable could keep would do, since a put does not know whether it replaces a
//! value, nor a delete whether it removes one.

use std::sync::Arc;

use crate::base::clock::Timestamp;
use crate::base::entry::InternalKey;
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::memtable::ChunkCursor;
use crate::read::Reader;
use crate::read::scan::Scan;
use crate::read::view::View;
use crate::structures::cursor::{Direction, Entries};
use crate::table::{Table, TableCursor};

const FIRST_SAMPLES: u64 = 512;
/// With so many live entries in the sample, a quarter of the estimate is five standard deviations.
const LIVE_SAMPLES: f64 = 400.0;
/// A sampled entry costs about as much as this many rows of a scan.
const ROWS_PER_SAMPLE: u64 = 16;
/// If the weights miss the known number of entries by more than this share, the sample has missed blocks
/// that are rare but hold many entries.
const MAX_WEIGHT_ERROR: f64 = 0.05;

/// Where entries can be drawn from.
enum Source {
    Chunk(ChunkCursor),
    Table(Arc<Table>),
}

impl Source {
    fn entries(&self) -> u64 {
        match self {
            Self::Chunk(chunk) => chunk.len() as u64,
            Self::Table(table) => table.meta.entries,
        }
    }
}

pub(crate) fn estimate(reader: Reader<'_>) -> u64 {
    let (view, tree) = (reader.view, reader.view.tree());
    let tables = || tree.tables().map(|table| &table.meta);
    let in_memtables: u64 = view.memtables.iter().map(|it| it.keys()).sum();
    let entries = in_memtables + tables().map(|it| it.untrimmed(it.entries)).sum::<u64>();
    let are_all_live = view.used_memtables().is_empty()
        && tree.runs().len() <= 1
        && tree.ranges.tombstones.is_empty()
        && tables().all(|it| {
            it.tombstones + it.shadowed_bytes + it.trimmed_bytes == 0 && it.last_deadline.is_none()
        });
    if are_all_live {
        return entries;
    }
    // If a table cannot be read, the number of entries is all that is known.
    sample_or_count(reader, entries).unwrap_or(entries)
}

/// The fewer entries are live, the larger the sample must be. In the end counting them is quicker.
fn sample_or_count(reader: Reader<'_>, entries: u64) -> Result<u64> {
    let mut samples = FIRST_SAMPLES;
    while samples * ROWS_PER_SAMPLE < entries {
        if let Some(estimate) = sample(reader, samples)? {
            return Ok(estimate);
        }
        samples *= 4;
    }
    let (mut rows, mut count) = (Scan::new(reader.scope(KeyRange::default(), None, None)), 0);
    while rows.next(Direction::Forward, false)?.is_some() {
        count += 1;
    }
    Ok(count)
}

/// `None` if so many `samples` are too few to tell.
fn sample(reader: Reader<'_>, samples: u64) -> Result<Option<u64>> {
    let mut sources: Vec<_> = reader
        .view
        .tree()
        .tables()
        .cloned()
        .map(Source::Table)
        .collect();
    for memtable in reader.view.used_memtables() {
        memtable.cursors(&KeyRange::default(), reader.seq, |it| {
            sources.push(Source::Chunk(it))
        });
    }
    let entries: u64 = sources.iter().map(Source::entries).sum();
    // A first batch may be in the memtable, but not yet published.
    if entries == 0 {
        return Ok(Some(0));
    }
    let (mut rest, mut passed) = (&sources[..], 0);
    let (mut weights, mut live, mut live_squares) = (0.0, 0.0, 0.0);
    for nth in 0..samples {
        // One entry is drawn from each equal share of all entries.
        let chance = ohbf::hash([samples, nth].map(u64::to_le_bytes).as_flattened());
        let rank = (u128::from(nth * entries + chance % entries) / u128::from(samples)) as u64;
        while rank >= passed + rest[0].entries() {
            (passed, rest) = (passed + rest[0].entries(), &rest[1..]);
        }
        let (weight, is_live) = draw(reader.view, &rest[0], rank - passed, chance >> 40)?;
        weights += weight;
        if is_live {
            (live, live_squares) = (live + weight, live_squares + weight * weight);
        }
    }
    let is_enough = live > 0.0
        && live * live / live_squares >= LIVE_SAMPLES
        && (weights / samples as f64 - 1.0).abs() <= MAX_WEIGHT_ERROR;
    Ok(is_enough.then(|| (entries as f64 * live / weights).round() as u64))
}

/// Draws an entry from about `rank`, and returns its weight and whether it is live. A table does not know
/// where each rank lies, so it gives a random entry of one block, weighted by how many that block holds.
fn draw(view: &View, source: &Source, rank: u64, chance: u64) -> Result<(f64, bool)> {
    match source {
        Source::Chunk(chunk) => {
            let entry = chunk.nth(rank as usize);
            let deadline = entry.and_then(|it| it.deadline());
            Ok((
                1.0,
                is_live(view, entry.map(|it| it.internal_key()), deadline)?,
            ))
        }
        Source::Table(table) => {
            let (blocks, entries) = (
                table.file.reader()?.blocks() as f64,
                table.meta.entries as f64,
            );
            let mut cursor = TableCursor::new(table.clone(), None);
            let block = (rank as f64 / entries * blocks) as usize;
            let count = cursor.sample(block, |count| chance as usize % count)?;
            Ok((
                count as f64 * blocks / entries,
                is_live(view, cursor.key(), cursor.deadline())?,
            ))
        }
    }
}

fn is_live(
    view: &View,
    entry: Option<InternalKey<'_>>,
    deadline: Option<Timestamp>,
) -> Result<bool> {
    let Some(InternalKey { key, seq, kind }) = entry else {
        return Ok(false);
    };
    Ok(kind.is_put()
        && deadline.is_none_or(|deadline| deadline > view.clock.now())
        && !view.key_changed_in_memory(key, seq)
        && !view.key_changed_in_tables(key, seq)?)
}
