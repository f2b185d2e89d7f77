//! The point lookup: memtables, then runs, newest first, each behind its filter. The first entry
//! found decides, so range tombstones and the clock are consulted only after a filter's "maybe".
//!
//! The way to "absent" is inlined into one short function. The fewer its instructions, the more
//! of one lookup's cache miss the CPU overlaps with the next.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Reader;
use super::observer::Observer;
use super::view::View;
use crate::base::entry::{Found, Query, SeqNo, Stored};
use crate::base::error::Result;
use crate::base::stats::Outcome;
use crate::structures::counters::Counts;
use crate::table::TableReader;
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
    let candidates = begin(view, query, observer);
    let guess = guess_block(candidates, query, observer.counts());
    let mut candidates = candidates.iter();
    if let Break(answer) = search_memtables(view, query, observer) {
        return Ok(answer.map(read));
    }
    while let Some((candidate, table)) = next_maybe(&mut candidates, query, observer)? {
        let guessed = guess.filter(|_| candidates.len() == 0);
        let block = guessed.unwrap_or_else(|| table.fetch_block_for(query));
        let place = (candidate, table, block);
        if let Break(answer) = search_table(view, place, query, observer, &mut read)? {
            observer.counts().found_in_table();
            return Ok(answer);
        }
    }
    Ok(None)
}

/// While lookups keep ending in tables, this one probably ends in the last run, which is the
/// largest. So its block is found and fetched while the filters load, which saves it 4% to 9%.
#[inline(always)]
fn guess_block(candidates: &[Candidate], query: &Query<'_>, counts: &Counts) -> Option<usize> {
    let last = candidates.last().filter(|_| counts.expects_find())?;
    Some(
        last.table
            .as_ref()?
            .reader_if_open()?
            .fetch_block_for(query),
    )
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

/// Reads block `first`, and later ones only if a snapshot needs an older version of the key.
#[inline(never)]
pub(super) fn search_table<T>(
    view: &View,
    (candidate, table, first): (&Candidate, &TableReader, usize),
    query: &Query<'_>,
    observer: &mut impl Observer,
    read: impl FnOnce(Stored<'_>) -> T,
) -> Result<Answer<T>> {
    // Asked now, while the block is on its way from memory.
    let deleted_at = view.range_deleted_at(query.key, query.seq);
    let has_filter = table.filter.exists();
    let mut index = first;
    loop {
        // A block with a large value is read only if that value is the answer.
        let listed = table.large_entry(index).map(|large| large.found_by(query));
        let is_answer =
            |found: &Found<'_>| judge(view, *found, || deleted_at, has_filter).0 == Outcome::Hit;
        let block;
        let found = match listed.filter(|found| !query.wants_value || !is_answer(found)) {
            Some(found) => found,
            None => {
                observer.block(candidate, index, table.span(index));
                block = table.block(index, query.hash, observer.counts())?;
                block.find(query).map_err(|it| table.damage(index, it))?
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
        let (outcome, answer) = judge(view, found, || deleted_at, has_filter);
        observer.run(candidate, outcome, has_filter);
        return Ok(answer.map_break(|stored| stored.map(read)));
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
        Found::Entry { seq, kind, value } => (seq, kind.stored(value)),
    };
    let outcome = match stored {
        None => Outcome::Tombstone,
        Some(_) if seq < range_deleted_at() => Outcome::RangeDeleted,
        Some(stored) if stored.has_expired(&view.clock) => Outcome::Expired,
        Some(_) => return (Outcome::Hit, Break(stored)),
    };
    (outcome, Break(None))
}
