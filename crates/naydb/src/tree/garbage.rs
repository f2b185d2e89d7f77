//! Estimates how many bytes of a keyspace's tables no read needs any more.
//!
//! A table knows the size of its own tombstones and old versions. The rest is found by a survey of
//! its samples: those that newer runs have hidden, and those that have lapsed, which is to have
//! expired or come under a range tombstone.

use std::sync::Arc;

use super::run::{self, Run};
use super::version::Version;
use crate::base::clock::Timestamp;
use crate::base::entry::{Found, Query, SeqNo};
use crate::base::error::Result;
use crate::memtable::Memtable;
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::{Described, Sample, Survey, Table, TableMeta};

/// What decides whether an entry has lapsed for every reader.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Horizon {
    pub oldest_snapshot: SeqNo,
    pub now: Timestamp,
}

/// What merging all of `runs` would free, as far as they have been surveyed.
pub(crate) fn estimate<T: Described>(runs: &[Run<T>], oldest_snapshot: SeqNo) -> u64 {
    let metas = runs.iter().flat_map(Run::metas);
    metas.map(|meta| meta.garbage_bytes(oldest_snapshot)).sum()
}

/// The highest sequence number among the tables of `runs` that overlap `meta`.
pub(crate) fn newest_over<T: Described>(meta: &TableMeta, runs: &[Run<T>]) -> SeqNo {
    let range = meta.range();
    let tables = runs
        .iter()
        .flat_map(|run| &run.tables[run.overlapping(&range)]);
    tables.map(|table| table.meta().max_seq).max().unwrap_or(0)
}

/// A table whose survey is out of date.
pub(crate) struct DueSurvey<'a> {
    pub table: &'a Table,
    newer: &'a [Run],
    tombstones: &'a RangeTombstones,
    horizon: Horizon,
}

pub(crate) fn due_surveys(
    version: &Version,
    horizon: Horizon,
) -> impl Iterator<Item = DueSurvey<'_>> {
    let (runs, tombstones) = (version.runs(), &version.ranges.tombstones);
    runs.iter().enumerate().flat_map(move |(index, run)| {
        let newer = &runs[..index];
        let newest_seq = newer.iter().flat_map(Run::metas).map(|it| it.max_seq).max();
        let is_due = move |table: &&Arc<Table>| {
            let (meta, last) = (&table.meta, table.meta.survey);
            let range_seq = last.range_seq.max(meta.applied_seq());
            Some(last.seq) < newest_seq && newest_over(meta, newer) > last.seq
                || last.next_deadline.is_some_and(|next| next <= horizon.now)
                || !tombstones.is_empty()
                    && tombstones.any_between(&meta.range(), range_seq, horizon.oldest_snapshot)
        };
        run.tables
            .iter()
            .filter(is_due)
            .map(move |table| DueSurvey {
                table,
                newer,
                tombstones,
                horizon,
            })
    })
}

impl DueSurvey<'_> {
    pub fn take(&self) -> Result<Survey> {
        let Horizon {
            oldest_snapshot,
            now,
        } = self.horizon;
        let last = self.table.meta.survey;
        let is_hidden = |Sample { key, .. }: &Sample| {
            for other in self.newer.iter().filter_map(|run| run.table_for(key)) {
                if other.meta.max_seq > last.seq && other.newest_seq_of(key)?.is_some() {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let has_lapsed = |sample: &Sample| {
            Ok(sample.deadline.is_some_and(|deadline| deadline <= now)
                || self
                    .tombstones
                    .hides(&sample.key, sample.seq, oldest_snapshot))
        };
        let samples = self.table.file.samples(&self.table.meta)?.iter().flatten();
        let deadlines = samples.filter_map(|sample| sample.deadline);
        Ok(Survey {
            hidden: last.hidden | new_bits(self.table, last.hidden, is_hidden)?,
            lapsed: last.lapsed | new_bits(self.table, last.lapsed, has_lapsed)?,
            next_deadline: deadlines.filter(|&deadline| deadline > now).min(),
            ..self.unchanged()
        })
    }

    /// The last survey, marked as up to date.
    pub fn unchanged(&self) -> Survey {
        let meta = &self.table.meta;
        Survey {
            seq: newest_over(meta, self.newer).max(meta.survey.seq),
            range_seq: self.tombstones.newest(self.horizon.oldest_snapshot),
            next_deadline: None,
            ..meta.survey
        }
    }
}

/// If `memtable` were flushed: the bytes of the tables in `runs` that its range tombstones would
/// cover, and how many more of the others' would be garbage.
pub(crate) fn hidden_by(memtable: &Memtable, runs: &[Run]) -> Result<(u64, u64)> {
    let tombstones = memtable.range_tombstones(SeqNo::MAX);
    let tombstones = tombstones.map_or_else(RangeTombstones::default, |it| it.merged(&[]));
    let is_hidden = |Sample { key, seq, .. }: &Sample| {
        Ok(tombstones.hides(key, *seq, SeqNo::MAX)
            || memtable.find(&Query::new(key, SeqNo::MAX)) != Found::Nothing)
    };
    let (mut covered, mut hidden) = (0, 0);
    for table in runs.iter().flat_map(|run| run.tables.iter()) {
        let (meta, known) = (
            &table.meta,
            table.meta.survey.hidden | table.meta.survey.lapsed,
        );
        if is_covered(meta, &tombstones, SeqNo::MAX) {
            covered += meta.bytes;
        } else {
            hidden += meta.sampled_bytes(new_bits(table, known, is_hidden)?);
        }
    }
    Ok((covered, hidden))
}

/// `version` without the tables in which all has lapsed and the range tombstones that hide nothing,
/// or `None` if it has neither.
pub(crate) fn without_lapsed(
    version: &Version,
    snapshots: &[SeqNo],
    now: Timestamp,
) -> Option<Arc<Version>> {
    let oldest_snapshot = snapshots.first().map_or(SeqNo::MAX, |&oldest| oldest);
    let (mut runs, mut has_changed) = (version.runs().to_vec(), false);
    let mut ranges = version.ranges.clone();
    ranges.tombstones = ranges.tombstones.merged(snapshots);
    // From the bottom up, since an expired value must stay while there may be an older under it.
    for index in (0..runs.len()).rev() {
        let is_needed = |table: &&Arc<Table>| {
            let meta = &table.meta;
            let has_expired = meta.last_deadline.is_some_and(|last| last <= now)
                && meta.max_seq <= oldest_snapshot
                && !run::any_overlap(&runs[index + 1..], &meta.range());
            !has_expired && !is_covered(meta, &ranges.tombstones, oldest_snapshot)
        };
        let tables: Arc<[_]> = runs[index]
            .tables
            .iter()
            .filter(is_needed)
            .cloned()
            .collect();
        if tables.len() < runs[index].tables.len() {
            (runs[index].tables, has_changed) = (tables, true);
        }
    }
    let ranges = ranges.pruned(&runs, snapshots);
    has_changed |= !ranges.tombstones.is(&version.ranges.tombstones)
        || ranges.table.is_some() != version.ranges.table.is_some();
    has_changed.then(|| Version::new(runs, ranges))
}

fn is_covered(meta: &TableMeta, tombstones: &RangeTombstones, seq: SeqNo) -> bool {
    tombstones.hides_all([&meta.smallest_key, &meta.largest_key], meta.max_seq, seq)
}

/// A bit for each sample that is not `known` and passes the `test`.
fn new_bits(table: &Table, known: u64, test: impl Fn(&Sample) -> Result<bool>) -> Result<u64> {
    let mut bits = 0;
    for (bit, sample) in table.file.samples(&table.meta)?.iter().enumerate() {
        if let Some(sample) = sample
            && known >> bit & 1 == 0
            && sample.key[..] >= table.meta.smallest_key[..]
            && test(sample)?
        {
            bits |= 1 << bit;
        }
    }
    Ok(bits)
}
