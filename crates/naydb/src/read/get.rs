//! The point lookup: memtables, then runs, newest first, each behind its filter. The first entry
//! found decides, so range tombstones and the clock are consulted only after a filter's "maybe".
//!
//! The way to "absent" is inlined into one short function. The fewer its instructions, the more
//! of one lookup's cache miss the CPU overlaps with the next.

use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};

use super::Reader;
use super::observer::Observer;
use super::view::View;
use crate::base::buffer::Buffer;
use crate::base::entry::{Encoding, Found, Kind, Query, SeqNo, Stored};
use crate::base::error::Result;
use crate::base::stats::Outcome;
use crate::structures::spare::{self, Spare};
use crate::table::{Copies, TableReader, codec};
use crate::tree::shape::Candidate;

/// The answer, or that older places must be asked.
pub(super) type Answer<T> = ControlFlow<Option<T>>;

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
        let mut read = Some(read);
        lookup(
            self.view,
            &query,
            &mut self.identity.counters.local(),
            |stored| read.take().expect("a lookup ends at its first value")(stored),
        )
    }
}

/// Finds the newest visible value of a key, and returns what `read` makes of it.
#[inline(always)]
pub(super) fn lookup<T>(
    view: &View,
    query: &Query<'_>,
    observer: &mut impl Observer,
    mut read: impl FnMut(Stored<'_>) -> T,
) -> Result<Option<T>> {
    let mut candidates = begin(view, query, observer).iter();
    if let Break(answer) = search_memtables(view, query, observer) {
        return Ok(answer.map(read));
    }
    while let Some((candidate, table)) = next_maybe(&mut candidates, query, observer)? {
        let place = (candidate, table, table.fetch_block_for(query));
        if let Break(answer) = search_table(view, place, query, observer, &mut read)? {
            return Ok(answer);
        }
    }
    Ok(None)
}

/// Finds each run's table, and starts loading all filter lines so that their misses overlap.
#[inline(always)]
pub(super) fn begin<'v>(
    view: &'v View,
    query: &Query<'_>,
    observer: &mut impl Observer,
) -> &'v [Candidate] {
    observer.lookup();
    for memtable in view.used_memtables() {
        memtable.prefetch_filter(query.hash);
    }
    let candidates = view.tree().candidates(query.key);
    for table in candidates
        .iter()
        .filter_map(|candidate| candidate.table.as_ref()?.reader_if_open())
    {
        table.filter.prefetch(query.hash);
    }
    candidates
}

#[inline(always)]
pub(super) fn search_memtables<'v>(
    view: &'v View,
    query: &Query<'_>,
    observer: &mut impl Observer,
) -> Answer<Stored<'v>> {
    for memtable in view.used_memtables() {
        if !memtable.may_contain(query.hash) {
            observer.memtable(memtable, Outcome::Filtered);
            continue;
        }
        let deleted_at = || view.range_deleted_at(query.key, query.seq);
        let (outcome, answer) = judge(view, memtable.find(query), deleted_at, true);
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
pub(super) fn search_table<T>(
    view: &View,
    place @ (candidate, table, block): Place<'_>,
    query: &Query<'_>,
    observer: &mut impl Observer,
    read: impl FnOnce(Stored<'_>) -> T,
) -> Result<Answer<T>> {
    let span = table.span(block);
    let Some(found) = table.find_newest(block, query) else {
        return search_table_fully(view, place, query, observer, read);
    };
    observer.block(candidate, block, span);
    conclude(view, place, found, query, observer, read)
}

/// Any search that one record in a mapped block does not settle. It reads later blocks only if a snapshot
/// needs an older version of the key.
#[inline(never)]
fn search_table_fully<T>(
    view: &View,
    (candidate, table, first): Place<'_>,
    query: &Query<'_>,
    observer: &mut impl Observer,
    read: impl FnOnce(Stored<'_>) -> T,
) -> Result<Answer<T>> {
    thread_local!(static COPIES: Spare<Copies> = const { Cell::new(None) });
    let deleted_at = || view.range_deleted_at(query.key, query.seq);
    let is_answer = |found: &Found<'_>| judge(view, *found, deleted_at, true).0 == Outcome::Hit;
    spare::lend(&COPIES, Copies::heap_bytes, |copies| {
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
    })
}

/// Judges what a table holds, and decodes its value if that is the answer.
#[inline(always)]
fn conclude<T>(
    view: &View,
    (candidate, table, block): Place<'_>,
    found: Found<'_>,
    query: &Query<'_>,
    observer: &mut impl Observer,
    read: impl FnOnce(Stored<'_>) -> T,
) -> Result<Answer<T>> {
    thread_local!(static DECODED: Spare<Buffer> = const { Cell::new(None) });
    let (deleted_at, has_filter) = (
        || view.range_deleted_at(query.key, query.seq),
        table.filter.exists(),
    );
    let (outcome, answer) = judge(view, found, deleted_at, has_filter);
    observer.run(candidate, outcome, has_filter);
    match (answer, found) {
        (Break(Some(stored)), Found::Entry { encoding, .. })
            if encoding != Encoding::Raw && query.wants_value =>
        {
            spare::lend(&DECODED, Buffer::capacity, |buffer| {
                let value = codec::decode(
                    table.dictionary.as_deref(),
                    (Kind::Value, encoding),
                    stored.value,
                    buffer,
                );
                let value = value.map_err(|problem| table.damage(block, problem))?;
                Ok(Break(Some(read(Stored { value, ..stored }))))
            })
        }
        _ => Ok(answer.map_break(|stored| stored.map(read))),
    }
}

#[inline(always)]
fn judge<'a>(
    view: &View,
    found: Found<'a>,
    range_deleted_at: impl FnOnce() -> SeqNo,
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
        Some(_) if seq < range_deleted_at() => Outcome::RangeDeleted,
        Some(stored) if stored.has_expired(&view.clock) => Outcome::Expired,
        Some(_) => return (Outcome::Hit, Break(stored)),
    };
    (outcome, Break(None))
}
