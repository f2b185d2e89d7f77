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

/// `Break` holds the answer, and `Continue` says that older memtables and runs must be asked. A search
/// that was given a closure `F` to read the value hands it back unused in `Continue`.
pub(super) type Answer<T, F = ()> = ControlFlow<Option<T>, F>;

/// What one memtable or table means for a lookup.
struct Verdict<'a> {
    outcome: Outcome,
    answer: Answer<Stored<'a>>,
    /// How the answer's value is stored.
    encoding: Encoding,
}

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
        // The call gets a copy. Given the query's own address, it would keep the query out of registers.
        let verdict = judge(view, memtable.find(&{ *query }), query, true);
        observer.memtable(memtable, verdict.outcome);
        verdict.answer?;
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

/// A run, its table, and the block in which the key's versions would start.
pub(super) type Place<'a> = (&'a Candidate, &'a TableReader, usize);

/// Nearly every hit is a record of the short form, which needs only a small part of the full search.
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
        let verdict = judge(view, found, query, table.filter.exists());
        return conclude(place, verdict, query, observer, read);
    }
    search_table_fully(view, place, *query, observer, read)
}

/// Any search that one short record in a mapped block does not settle. It reads later blocks only if a
/// snapshot needs an older version of the key.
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
    let copies = &mut *spare::take(&COPIES);
    let (mut index, mut may_be_false) = (first, table.filter.exists());
    loop {
        // A block with a large value is read only if that value is the answer. The listed entry lacks
        // its value, so its verdict must stand: judged again, it could be live by a clock that was put back.
        let listed = table.large_entry(index).map(|large| large.found_by(query));
        let listed = listed.map(|found| (found, judge(view, found, query, may_be_false)));
        let (found, verdict) = match listed {
            Some(it) if it.1.outcome != Outcome::Hit || !query.wants_value => it,
            _ => {
                observer.block(candidate, index, table.span(index));
                let found =
                    table.find((index, index == first), query, observer.counts(), copies)?;
                (found, judge(view, found, query, may_be_false))
            }
        };
        if !matches!(found, Found::TooNew) || index + 1 == table.blocks() {
            return conclude((candidate, table, index), verdict, query, observer, read);
        }
        // This block had the key, so the filter's "maybe" was no false positive.
        (index, may_be_false) = (index + 1, false);
    }
}

/// Records the verdict on what a table holds, and decodes the value if that is the answer.
#[inline(always)]
fn conclude<T, F: FnOnce(Stored<'_>) -> T>(
    (candidate, table, block): Place<'_>,
    verdict: Verdict<'_>,
    query: &Query<'_>,
    observer: &mut impl Observer,
    read: F,
) -> Result<Answer<T, F>> {
    thread_local!(static DECODED: Spare<Buffer> = const { Cell::new(None) });
    observer.run(candidate, verdict.outcome, table.filter.exists());
    let (stored, encoding) = match verdict.answer {
        Break(Some(stored)) => (stored, verdict.encoding),
        Break(None) => return Ok(Break(None)),
        Continue(()) => return Ok(Continue(read)),
    };
    if encoding == Encoding::Raw || !query.wants_value {
        return Ok(Break(Some(read(stored))));
    }
    let buffer = &mut *spare::take(&DECODED);
    let value = table.decode(block, (Kind::Value, encoding), stored.value, buffer)?;
    Ok(Break(Some(read(Stored { value, ..stored }))))
}

/// Applies the range tombstones and the clock to what a memtable or table holds of the key. If only a
/// filter's "maybe" has led here, the lead `may_be_false`, and finding nothing is a false positive.
#[inline(always)]
fn judge<'a>(view: &View, found: Found<'a>, query: &Query<'_>, may_be_false: bool) -> Verdict<'a> {
    let verdict = |outcome, answer, encoding| Verdict {
        outcome,
        answer,
        encoding,
    };
    let (seq, stored, encoding) = match found {
        Found::Nothing if may_be_false => {
            return verdict(Outcome::FalsePositive, Continue(()), Encoding::Raw);
        }
        Found::Nothing | Found::TooNew => {
            return verdict(Outcome::Missing, Continue(()), Encoding::Raw);
        }
        Found::Entry {
            seq,
            kind,
            encoding,
            value,
        } => (seq, kind.stored(value), encoding),
    };
    let outcome = match stored {
        None => Outcome::Tombstone,
        Some(_) if seq < view.range_deleted_at(query.key, query.seq) => Outcome::RangeDeleted,
        Some(stored) if stored.has_expired(&view.clock) => Outcome::Expired,
        Some(_) => return verdict(Outcome::Hit, Break(stored), encoding),
    };
    verdict(outcome, Break(None), encoding)
}
