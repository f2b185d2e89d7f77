//! The point lookup: memtables, then runs, newest first, each behind its filter.
//!
//! The way to "absent" is inlined into one short function. The fewer its instructions, the more
//! of one lookup's cache miss the CPU overlaps with the next.

use super::Reader;
use super::observer::Observer;
use crate::base::entry::{Found, Query};
use crate::base::error::Result;
use crate::base::stats::Outcome;
use crate::base::value::Value;
use crate::table::TableReader;
use crate::tree::version::Candidate;
use crate::tree::view::View;

impl Reader<'_> {
    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Option<Value>> {
        lookup(
            &self.view,
            &Query::new(key, self.seq),
            &mut self.tree.counters.local(),
            |value| value.into(),
        )
    }

    pub fn contains_key(&self, key: &[u8]) -> Result<bool> {
        lookup(
            &self.view,
            &Query::new(key, self.seq),
            &mut self.tree.counters.local(),
            |_| (),
        )
        .map(|found| found.is_some())
    }
}

/// Finds the newest visible value of a key, and returns what `copy` makes of it.
#[inline(always)]
pub(super) fn lookup<T>(
    view: &View,
    query: &Query<'_>,
    observer: &mut impl Observer,
    copy: impl Fn(&[u8]) -> T,
) -> Result<Option<T>> {
    let mut candidates = begin(view, query, observer).iter();
    match search_memtables(view, query, observer) {
        Found::Value(value) => return Ok(Some(copy(value))),
        Found::Tombstone => return Ok(None),
        Found::TooNew | Found::Nothing => {}
    }
    while let Some((candidate, table)) = next_maybe(&mut candidates, query, observer)? {
        let block = table.block_for(query.key);
        table.prefetch_lookup(block, query.hash);
        match search_table(candidate, table, block, query, observer, &copy)? {
            Found::Value(value) => return Ok(Some(value)),
            Found::Tombstone => return Ok(None),
            Found::TooNew | Found::Nothing => {}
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
    let candidates = view.version.candidates(query.key);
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
) -> Found<&'v [u8]> {
    for memtable in view.used_memtables() {
        if !memtable.may_contain(query.hash) {
            observer.memtable(memtable, Outcome::Filtered);
            continue;
        }
        let found = memtable.find(query);
        observer.memtable(memtable, outcome_of(&found, true));
        if let Found::Value(_) | Found::Tombstone = found {
            return found;
        }
    }
    Found::Nothing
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
    candidate: &Candidate,
    table: &TableReader,
    first: usize,
    query: &Query<'_>,
    observer: &mut impl Observer,
    copy: &impl Fn(&[u8]) -> T,
) -> Result<Found<T>> {
    let mut found = Found::Nothing;
    for index in first..table.blocks() {
        observer.block(candidate, index, table.span(index));
        match table
            .block(index, query.hash, observer.counts())?
            .find(query)
            .map_err(|problem| table.damage(index, problem))?
        {
            Found::Nothing => break,
            Found::TooNew => found = Found::TooNew,
            visible => {
                found = visible.map(copy);
                break;
            }
        }
    }
    let has_filter = table.filter.exists();
    observer.run(candidate, outcome_of(&found, has_filter), has_filter);
    Ok(found)
}

#[inline]
fn outcome_of<T>(found: &Found<T>, has_filter: bool) -> Outcome {
    match found {
        Found::Value(_) => Outcome::Hit,
        Found::Tombstone => Outcome::Tombstone,
        Found::Nothing if has_filter => Outcome::FalsePositive,
        Found::Nothing | Found::TooNew => Outcome::Missing,
    }
}
