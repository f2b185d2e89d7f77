//! The point lookup: memtables, then runs, newest first, each behind its filter. The first entry
//! found decides, so range tombstones and the clock are consulted only after a filter's "maybe".
//!
//! The way to "absent" is inlined into one short function, and the search of a table is kept out of it.
//! The fewer its instructions, the more of one lookup's cache miss the CPU overlaps with the next.

use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::Reader;
use super::observer::Observer;
use super::view::View;
use crate::base::buffer::Buffer;
use crate::base::entry::{Encoding, Found, Kind, Query, Stored};
use crate::base::error::Result;
use crate::base::stats::Outcome;
use crate::memtable::Memtable;
use crate::structures::spare::{self, Spare};
use crate::table::{Copies, TableReader};
use crate::tree::shape::Candidate;

/// The answer, or that older places must be asked. A search that was given a closure `F` to read the
/// value then hands that back.
pub(super) type Answer<T, F = ()> = ControlFlow<Option<T>, F>;

impl Reader<'_> {
    /// Returns what `read` makes of the key's value. Unless it `wants_value`, it may be given only the
    /// deadline.
    #[inline(always)]
    pub fn get<T>(
        &self,
        key: &[u8],
        wants_value: bool,
        read: impl FnOnce(Stored<'_>) -> T,
    ) -> Result<Option<T>> {
        let query = Query {
            wants_value,
            ..Query::new(key, self.seq)
        };
        lookup(self.view, &query, &mut self.identity.counters.local(), read)
    }
}

/// Finds the newest visible value of a key, and returns what `read` makes of it.
#[inline(always)]
pub(super) fn lookup<T>(
    view: &View,
    query: &Query<'_>,
    observer: &mut impl Observer,
    mut read: impl FnOnce(Stored<'_>) -> T,
) -> Result<Option<T>> {
    observer.lookup();
    let (candidates, is_large) = (view.tree().candidates(query.key), view.tree().is_large);
    let mut last_block = None;
    // With one small filter to ask, there are no cache misses to overlap.
    if is_large || view.has_used_memtables() || candidates.len() > 1 {
        let memtables = view.used_memtables();
        prefetch_filters(memtables, candidates, query.hash);
        if is_large && observer.counts().expects_find() {
            last_block = fetch_last_block(candidates, query);
        }
        if let Break(answer) = search_memtables(view, memtables, query, observer) {
            return Ok(answer.map(read));
        }
    }
    let mut candidates = candidates.iter();
    while let Some((candidate, table)) = next_maybe(&mut candidates, query, observer)? {
        let block = match last_block {
            Some(block) if candidates.len() == 0 => block,
            _ => table.fetch_block_for(query.key, query.hash),
        };
        match search_table(view, (candidate, table, block), query, observer, read)? {
            Break(answer) => {
                if is_large {
                    observer.counts().note_find();
                }
                return Ok(answer);
            }
            Continue(unused) => read = unused,
        }
    }
    Ok(None)
}

/// While lookups keep ending in tables, this one probably ends in the last run, which is the largest.
/// So its block is found and fetched while the filters are still on their way from memory.
#[inline(always)]
fn fetch_last_block(candidates: &[Candidate], query: &Query<'_>) -> Option<usize> {
    let table = candidates.last()?.table.as_ref()?.reader_if_open()?;
    Some(table.fetch_block_for(query.key, query.hash))
}

/// Starts loading a key's line of every filter, so that their cache misses overlap.
#[inline(always)]
pub(super) fn prefetch_filters(memtables: &[Arc<Memtable>], candidates: &[Candidate], hash: u64) {
    for memtable in memtables {
        memtable.prefetch_filter(hash);
    }
    for candidate in candidates {
        if let Some(table) = candidate.table.as_ref().and_then(|it| it.reader_if_open()) {
            table.filter.prefetch(hash);
        }
    }
}

#[inline(always)]
pub(super) fn search_memtables<'v>(
    view: &View,
    memtables: &'v [Arc<Memtable>],
    query: &Query<'_>,
    observer: &mut impl Observer,
) -> Answer<Stored<'v>> {
    for memtable in memtables {
        if !memtable.may_contain(query.hash) {
            observer.memtable(memtable, Outcome::Filtered);
            continue;
        }
        let (outcome, answer) = judge(view, memtable.find(&{ *query }), query, true);
        observer.memtable(memtable, outcome);
        answer?;
    }
    Continue(())
}

/// Passes over runs until one has a table whose filter says "maybe".
#[inline(always)]
pub(super) fn next_maybe<'v>(
    candidates: &mut std::slice::Iter<'v, Candidate>,
    query: &Query<'_>,
    observer: &mut impl Observer,
) -> Result<Option<(&'v Candidate, &'v TableReader)>> {
    for candidate in candidates {
        let Some(table) = &candidate.table else {
            observer.run(candidate, Outcome::OutOfRange, false);
            continue;
        };
        let table = table.reader()?;
        if table.filter.may_contain(query.hash) {
            return Ok(Some((candidate, table)));
        }
        observer.run(candidate, Outcome::Filtered, true);
    }
    Ok(None)
}

/// A run's table, and the block in which the key's versions would start.
pub(super) type Place<'a> = (&'a Candidate, &'a TableReader, usize);

#[inline(always)]
pub(super) fn search_table<T, F: FnOnce(Stored<'_>) -> T>(
    view: &View,
    place @ (candidate, table, block): Place<'_>,
    query: &Query<'_>,
    observer: &mut impl Observer,
    read: F,
) -> Result<Answer<T, F>> {
    let (seq, kind) = (table.footer.base_seq, Kind::Value);
    if seq <= query.seq
        && let Some((encoding, value)) = table.find_short(block, query.key, query.hash)
    {
        observer.block(candidate, block, table.span(block));
        let found = Found::Entry {
            seq,
            kind,
            encoding,
            value,
        };
        return conclude(view, place, found, query, observer, read);
    }
    search_table_fully(view, place, *query, observer, read)
}

/// Any search that one short record in a mapped block does not settle. It reads later blocks only if a snapshot
/// needs an older version of the key.
#[inline(never)]
fn search_table_fully<T, F: FnOnce(Stored<'_>) -> T>(
    view: &View,
    (candidate, table, first): Place<'_>,
    query: Query<'_>,
    observer: &mut impl Observer,
    read: F,
) -> Result<Answer<T, F>> {
    thread_local!(static COPIES: Spare<Copies> = const { Cell::new(None) });
    let query = &query;
    let is_answer = |found: &Found<'_>| judge(view, *found, query, true).0 == Outcome::Hit;
    let copies = &mut *spare::take(&COPIES);
    let mut index = first;
    loop {
        // A block with a large value is read only if that value is the answer.
        let listed = table.large_entry(index).map(|large| large.found_by(query));
        let found = match listed.filter(|found| !query.wants_value || !is_answer(found)) {
            Some(found) => found,
            None => {
                observer.block(candidate, index, table.span(index));
                table.find((index, index == first), query, observer.counts(), copies)?
            }
        };
        let found = match found {
            Found::TooNew if index + 1 < table.blocks() => {
                index += 1;
                continue;
            }
            Found::Nothing if index > first => Found::TooNew,
            found => found,
        };
        return conclude(
            view,
            (candidate, table, index),
            found,
            query,
            observer,
            read,
        );
    }
}

/// Judges what a table holds, and decodes its value if that is the answer.
#[inline(always)]
fn conclude<T, F: FnOnce(Stored<'_>) -> T>(
    view: &View,
    (candidate, table, block): Place<'_>,
    found: Found<'_>,
    query: &Query<'_>,
    observer: &mut impl Observer,
    read: F,
) -> Result<Answer<T, F>> {
    thread_local!(static DECODED: Spare<Buffer> = const { Cell::new(None) });
    let has_filter = table.filter.exists();
    let (outcome, answer) = judge(view, found, query, has_filter);
    observer.run(candidate, outcome, has_filter);
    let (stored, encoding) = match (answer, found) {
        (Break(Some(stored)), Found::Entry { encoding, .. }) => (stored, encoding),
        (Break(_), _) => return Ok(Break(None)),
        (Continue(()), _) => return Ok(Continue(read)),
    };
    if encoding == Encoding::Raw || !query.wants_value {
        return Ok(Break(Some(read(stored))));
    }
    let buffer = &mut *spare::take(&DECODED);
    let value = table.decode(block, (Kind::Value, encoding), stored.value, buffer)?;
    Ok(Break(Some(read(Stored { value, ..stored }))))
}

#[inline(always)]
fn judge<'a>(
    view: &View,
    found: Found<'a>,
    query: &Query<'_>,
    has_filter: bool,
) -> (Outcome, Answer<Stored<'a>>) {
    let (seq, stored) = match found {
        Found::Nothing if has_filter => return (Outcome::FalsePositive, Continue(())),
        Found::Nothing | Found::TooNew => return (Outcome::Missing, Continue(())),
        Found::Entry {
            seq, kind, value, ..
        } => (seq, kind.stored(value)),
    };
    let outcome = match stored {
        None => Outcome::Tombstone,
        Some(_) if seq < view.range_deleted_at(query.key, query.seq) => Outcome::RangeDeleted,
        Some(stored) if stored.has_expired(&view.clock) => Outcome::Expired,
        Some(_) => return (Outcome::Hit, Break(stored)),
    };
    (outcome, Break(None))
}
