//! Estimates how many bytes of a keyspace's tables no read needs any more.
//!
//! A table knows the size of its own tombstones and old versions. What newer writes have hidden of
//! it is found by a survey, which looks for the table's samples in the runs above it.

use std::sync::Arc;

use super::run::Run;
use crate::base::cursor::{Cursor, Direction, Entries};
use crate::base::entry::{Found, Query, SeqNo};
use crate::base::error::Result;
use crate::memtable::Memtable;
use crate::table::{Described, Survey, Table, TableCursor, TableMeta};

/// What merging all of `runs` would free, as far as they have been surveyed.
pub(crate) fn estimate<T: Described>(runs: &[Run<T>], oldest_snapshot: SeqNo) -> u64 {
    let metas = runs.iter().flat_map(Run::metas);
    metas.map(|meta| meta.garbage_bytes(oldest_snapshot)).sum()
}

/// Each table that newer tables have come to overlap since its last survey, with the runs of those.
pub(crate) fn unsurveyed<T: Described>(runs: &[Run<T>]) -> impl Iterator<Item = (&T, &[Run<T>])> {
    let tables = runs.iter().enumerate().skip(1).flat_map(|(index, run)| {
        let newer = &runs[..index];
        let newest_seq = newer
            .iter()
            .flat_map(Run::metas)
            .map(|meta| meta.max_seq)
            .max();
        let is_behind = move |table: &&T| Some(table.meta().survey.seq) < newest_seq;
        run.tables
            .iter()
            .filter(is_behind)
            .map(move |table| (table, newer))
    });
    tables.filter(|(table, newer)| newest_over(table.meta(), newer) > table.meta().survey.seq)
}

/// The highest sequence number among the tables of `runs` that overlap `meta`.
pub(crate) fn newest_over<T: Described>(meta: &TableMeta, runs: &[Run<T>]) -> SeqNo {
    let range = meta.range();
    let tables = runs
        .iter()
        .flat_map(|run| &run.tables[run.overlapping(&range)]);
    tables.map(|table| table.meta().max_seq).max().unwrap_or(0)
}

/// Brings the survey of `table` up to date with the `newer` runs.
pub(crate) fn survey(table: &Table, newer: &[Run]) -> Result<Survey> {
    let last = table.meta.survey;
    let is_hidden = |key: &[u8]| {
        for other in newer.iter().filter_map(|run| run.table_for(key)) {
            if other.meta.max_seq > last.seq && has_key(other, key)? {
                return Ok(true);
            }
        }
        Ok(false)
    };
    Ok(Survey {
        hidden: last.hidden | newly_hidden(table, is_hidden)?,
        seq: newest_over(&table.meta, newer),
    })
}

/// How many more bytes of `runs` would be garbage if `memtable` were flushed.
pub(crate) fn hidden_by(memtable: &Memtable, runs: &[Run]) -> Result<u64> {
    let mut bytes = 0;
    for table in runs.iter().flat_map(|run| run.tables.iter()) {
        let is_hidden =
            |key: &[u8]| Ok(memtable.find(&Query::new(key, SeqNo::MAX)) != Found::Nothing);
        bytes += table.meta.sampled_bytes(newly_hidden(table, is_hidden)?);
    }
    Ok(bytes)
}

/// A bit for each sample that `is_hidden` and was not known to be.
fn newly_hidden(table: &Table, is_hidden: impl Fn(&[u8]) -> Result<bool>) -> Result<u64> {
    let mut hidden = 0;
    for (bit, sample) in table.file.samples(&table.meta)?.iter().enumerate() {
        if let Some(key) = sample
            && table.meta.survey.hidden >> bit & 1 == 0
            && key[..] >= table.meta.smallest_key[..]
            && is_hidden(key)?
        {
            hidden |= 1 << bit;
        }
    }
    Ok(hidden)
}

/// Unlike a lookup, a cursor reads no large value and is not counted.
fn has_key(table: &Arc<Table>, key: &[u8]) -> Result<bool> {
    if !table.file.reader()?.filter.may_contain(ohbf::hash(key)) {
        return Ok(false);
    }
    let mut cursor = TableCursor::new(table.clone(), None);
    cursor.seek(Some(key), Direction::Forward)?;
    Ok(cursor.key().is_some_and(|found| found.key == key))
}
