//! A keyspace's flushed range tombstones. They are kept in memory, and on disk in a **range table**,
//! which belongs to no run. Each flush that adds any writes that table afresh.
//!
//! Sequence numbers say what they hide, so runs and their tables never have to be cut to fit them.
//! Fragments in every table would have to be cut at each table's ends, would stop tables from being
//! moved or trimmed, and could be skipped by a filter's "no".
//!
//! One that hides nothing is dropped by [`RangeTable::pruned`] if the manifest shows that, which every
//! check for garbage tries, and by [`RangeTable::rewrite`] if it takes a search of the tables, which a
//! flush, `compact` and an idle store make.

use std::sync::Arc;

use super::filter_bits::{Placement, table_settings};
use super::run::{Output, Run};
use super::snapshot_list::SnapshotList;
use crate::base::entry::{KeyspaceId, Kind};
use crate::base::error::{Error, Malformed, Result};
use crate::base::options::{Compression, FilterKind, KeyspaceOptions};
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::structures::range_tombstones::{RangeTombstone, RangeTombstones};
use crate::table::{Table, TableCursor};

#[derive(Clone, Default)]
pub(crate) struct RangeTable {
    pub tombstones: RangeTombstones,
    /// The files that they are in, of which there is nearly always one or none. A file may also hold
    /// tombstones that have since been found to hide nothing.
    files: Vec<Arc<Table>>,
    /// Files that could not be read. Nobody knows what they hide, so the keyspace can only be cleared
    /// or dropped. They stay listed while the tombstones from the logs are flushed beside them.
    damaged: Vec<(Arc<Table>, Error)>,
    /// How many tombstones were left when the tables were last searched for what they hide.
    searched_count: usize,
}

impl RangeTable {
    /// As a manifest lists it. It has no tombstones until it is [read](Self::read).
    pub fn unread(files: Vec<Arc<Table>>) -> Self {
        Self {
            files,
            ..Self::default()
        }
    }

    pub fn read(&self) -> Result<Self> {
        let (mut read, mut tombstones) = (Self::default(), Vec::new());
        for file in self.files() {
            match read_file(file) {
                Ok(found) => {
                    tombstones.extend(found);
                    read.files.push(file.clone());
                }
                Err(error @ Error::Damaged { .. }) => read.damaged.push((file.clone(), error)),
                Err(error) => return Err(error),
            }
        }
        read.searched_count = tombstones.len();
        read.tombstones = tombstones.into_iter().collect();
        Ok(read)
    }

    /// Writes `tombstones`, of which no two may have both the same start and the same number.
    pub fn write(
        mut tombstones: Vec<RangeTombstone>,
        keyspace: KeyspaceId,
        output: &mut Output<'_>,
    ) -> Result<Self> {
        let options = KeyspaceOptions::new()
            .compression(Compression::None)
            .filter(FilterKind::None);
        let settings = table_settings(keyspace, &options, &Placement::ONLY_RUN);
        tombstones.sort_by(|a, b| a.entry().internal_key().compare(&b.entry().internal_key()));
        let file = output.one_table(tombstones.iter().map(RangeTombstone::entry), &settings)?;
        Ok(Self {
            tombstones: tombstones.into_iter().collect(),
            ..Self::unread(file.into_iter().collect())
        })
    }

    /// Writes its tombstones and the `newer` ones afresh, leaving out those that hide nothing in `runs`.
    ///
    /// To be sure of that takes a search of the tables for each tombstone. The search is made if
    /// `must_search`, or if their number has doubled since the last, so each is searched for about twice.
    pub fn rewrite(
        &self,
        newer: &RangeTombstones,
        (keyspace, runs): (KeyspaceId, &[Run]),
        snapshots: &SnapshotList,
        must_search: bool,
        output: &mut Output<'_>,
    ) -> Result<Self> {
        let mut all = self.tombstones.clone();
        all.extend(newer, u64::MAX);
        let mut kept = all.fragments(|seq| snapshots.stripe_of(seq));
        kept.retain(|tombstone| may_be_needed(tombstone, runs, snapshots));
        let mut searched_count = self.searched_count.min(kept.len());
        if must_search || kept.len() >= 2 * searched_count {
            let mut cursors: Vec<_> = runs.iter().map(|_| None).collect();
            kept.retain(|tombstone| {
                // A table that cannot be read must not fail the flush. The tombstone stays for it.
                let hides = |(run, cursor)| hides_any(tombstone, run, cursor).unwrap_or(true);
                tombstone.seq > snapshots.oldest_transaction
                    || runs.iter().zip(&mut cursors).any(hides)
            });
            searched_count = kept.len();
        }
        Ok(Self {
            damaged: self.damaged.clone(),
            searched_count,
            ..Self::write(kept, keyspace, output)?
        })
    }

    /// The same without the tombstones that the manifest shows to hide nothing, if there are any. This
    /// does no I/O.
    pub fn pruned(&self, runs: &[Run], snapshots: &SnapshotList) -> Option<Self> {
        let is_needed = |tombstone: &&Arc<_>| may_be_needed(tombstone, runs, snapshots);
        let kept: Vec<_> = self.tombstones.iter().filter(is_needed).cloned().collect();
        (kept.len() < self.tombstones.iter().count()).then(|| Self {
            files: if kept.is_empty() {
                Vec::new()
            } else {
                self.files.clone()
            },
            damaged: self.damaged.clone(),
            searched_count: self.searched_count.min(kept.len()),
            tombstones: kept.into_iter().collect(),
        })
    }

    /// All that the manifest lists.
    pub fn files(&self) -> impl Iterator<Item = &Arc<Table>> {
        let damaged = self.damaged.iter().map(|(file, _)| file);
        damaged.chain(&self.files)
    }

    /// The file that [`write`](Self::write) made, if it had any tombstones.
    pub fn written(&self) -> &[Arc<Table>] {
        &self.files
    }

    pub fn damage(&self) -> Option<&Error> {
        self.damaged.first().map(|(_, error)| error)
    }

    pub fn bytes(&self) -> u64 {
        self.files().map(|file| file.meta.bytes).sum()
    }
}

fn read_file(file: &Arc<Table>) -> Result<Vec<RangeTombstone>> {
    let (mut cursor, mut tombstones) = (TableCursor::new(file.clone(), None), Vec::new());
    cursor.seek(None, Direction::Forward)?;
    while let Some(entry) = cursor.entry()? {
        if entry.kind != Kind::RangeTombstone {
            let problem = Malformed("a table of range tombstones holds something else");
            return Err(file.file.reader()?.damage(0, problem));
        }
        tombstones.push(RangeTombstone::of(entry));
        cursor.advance()?;
    }
    Ok(tombstones)
}

fn may_be_needed(tombstone: &RangeTombstone, runs: &[Run], snapshots: &SnapshotList) -> bool {
    tombstone.seq > snapshots.oldest_transaction
        || runs
            .iter()
            .any(|run| tables_under(tombstone, run).next().is_some())
}

/// The tables of `run` that may have entries which `tombstone` hides.
fn tables_under<'a>(
    tombstone: &RangeTombstone,
    run: &'a Run,
) -> impl Iterator<Item = &'a Arc<Table>> {
    let tables = run.tables[run.overlapping(&tombstone.range)].iter();
    tables.filter(|table| table.meta.applied_seq() < tombstone.seq)
}

/// `cursor` is kept from call to call, since neighbouring tombstones mostly fall in one block.
fn hides_any(
    tombstone: &RangeTombstone,
    run: &Run,
    cursor: &mut Option<TableCursor>,
) -> Result<bool> {
    let RangeTombstone { range, seq } = tombstone;
    for table in tables_under(tombstone, run) {
        let meta = &table.meta;
        if meta.max_seq < *seq
            && (range.contains(&meta.smallest_key) || range.contains(&meta.largest_key))
        {
            return Ok(true);
        }
        let cursor = cursor.get_or_insert_with(|| TableCursor::new(table.clone(), None));
        if cursor.any_in(table, range, |entry_seq| entry_seq < *seq)? {
            return Ok(true);
        }
    }
    Ok(false)
}
