//! Makes a store of whatever logs and tables a directory holds, when its manifest is lost.
//!
//! Nothing then says which table lies above which, so each keyspace's tables are copied one by one
//! and merged by sequence number into one run. The logs go on top.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::log::LogCopier;
use super::output::{NewStore, run_of};
use super::report::RepairReport;
use super::table::SourceTable;
use crate::base::entry::{Entry, KeyspaceId, Kind};
use crate::base::error::Result;
use crate::base::options::{Compression, KeyspaceOptions};
use crate::base::range::KeyRange;
use crate::fs::{Directory, FileName};
use crate::structures::range_tombstones::RangeTombstone;
use crate::table::codec::Codec;
use crate::table::{Table, TableFile, TableSettings};
use crate::tree::dictionaries;
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::keyspace::{Identity, KeyspaceMeta};
use crate::tree::manifest::Manifest;
use crate::tree::merge::merge;
use crate::tree::retention::Retention;
use crate::tree::run::{Run, RunCursor};
use crate::tree::snapshot_list::SnapshotList;

/// A keyspace, and the copies of its tables.
struct Salvaged {
    keyspace: KeyspaceMeta,
    tables: Vec<Arc<Table>>,
    range_tombstones: Vec<RangeTombstone>,
}

impl Salvaged {
    fn new(id: KeyspaceId, name: String, options: KeyspaceOptions) -> Self {
        Self {
            keyspace: KeyspaceMeta::empty(id, name, options),
            tables: Vec::new(),
            range_tombstones: Vec::new(),
        }
    }

    fn settings(&self) -> TableSettings {
        table_settings(
            self.keyspace.identity.id,
            &self.keyspace.options,
            &Placement::ONLY_RUN,
        )
    }

    fn nameless(id: KeyspaceId) -> Self {
        Self::new(id, format!("recovered-{id}"), KeyspaceOptions::new())
    }

    fn adopt(
        &mut self,
        table: &SourceTable<'_>,
        store: &NewStore,
        report: &mut RepairReport,
    ) -> Result<()> {
        // A table of range tombstones is never compressed, so that says nothing of the keyspace's setting.
        if let Some(footer) = table
            .footer
            .as_ref()
            .filter(|it| it.compression != Compression::None)
        {
            self.keyspace.options.compression = footer.compression;
        }
        let (mut output, settings) = (store.output(), table.settings(self.settings()));
        let add = |entry: Entry<'_>| {
            if entry.kind != Kind::RangeTombstone {
                return output.add(entry, &settings);
            }
            self.range_tombstones.push(RangeTombstone::of(entry));
            Ok(())
        };
        table.copy(None, add, report)?;
        self.tables.extend(output.end_run()?);
        output.finish()
    }

    fn merge(mut self, store: &NewStore) -> Result<KeyspaceMeta> {
        let mut entries = RunCursor::merge(&runs_of(&self.tables), &KeyRange::default())?;
        // The result takes the sequence number 0, so that all logs count as newer.
        let (snapshots, tombstones) = (
            SnapshotList::NONE,
            self.range_tombstones.drain(..).collect(),
        );
        let retention = Retention::new(&snapshots, &tombstones, 0, true, 0);
        let mut output = store.output();
        let mut settings = self.settings();
        settings.codec = Codec::unsampled(dictionaries::in_use(self.tables.iter()).next());
        merge(&mut entries, retention, settings, &mut output, |_, _| false)?;
        drop(entries);
        let run = run_of(Placement::ONLY_RUN.level, &output.end_run()?);
        self.keyspace.tree = self.keyspace.tree.with_runs(vec![run]);
        output.finish()?;
        for table in self.tables.into_iter().filter_map(Arc::into_inner) {
            Arc::into_inner(table.file)
                .into_iter()
                .for_each(TableFile::delete);
        }
        Ok(self.keyspace)
    }
}

/// `hints` is what the damaged manifest seems to say. Only names and settings are taken from it.
pub(super) fn copy(
    from: &Directory,
    hints: Option<Manifest>,
    store: &NewStore,
    report: &mut RepairReport,
) -> Result<Manifest> {
    let named = hints.unwrap_or_else(Manifest::first).keyspaces.into_iter();
    let mut found: BTreeMap<_, _> = named
        .map(|(id, meta)| {
            (
                id,
                Salvaged::new(id, meta.identity.name.clone(), meta.options),
            )
        })
        .collect();
    let (mut manifest, mut strays) = (Manifest::first(), Vec::new());
    let mut logs = LogCopier::new(from, store, None);
    for name in from.list()?.files {
        if let FileName::Log(number) = name {
            let seen = |id| {
                found.entry(id).or_insert_with(|| Salvaged::nameless(id));
            };
            manifest
                .logs
                .push(logs.copy_unlisted(number, report, seen)?);
        } else if let FileName::Table(number) = name {
            let table = SourceTable::read(from, number)?;
            match table.footer.as_ref().map(|footer| footer.keyspace) {
                Some(id) => found
                    .entry(id)
                    .or_insert_with(|| Salvaged::nameless(id))
                    .adopt(&table, store, report)?,
                None => strays.push(number),
            }
        }
    }

    // Only now is it known which ids are free.
    let free_id = |found: &BTreeMap<KeyspaceId, _>| found.keys().next_back().map_or(0, |id| id + 1);
    for number in strays {
        let id = free_id(&found);
        let mut salvaged = Salvaged::new(
            id,
            format!("recovered-table-{number}"),
            KeyspaceOptions::new(),
        );
        salvaged.adopt(&SourceTable::read(from, number)?, store, report)?;
        if !salvaged.tables.is_empty() {
            found.insert(id, salvaged);
        }
    }
    manifest.next_keyspace = free_id(&found);
    manifest.last_seq = logs.last_seq;
    manifest.keyspaces.clear();
    for (id, mut salvaged) in found {
        // An earlier repair may have given out the same name.
        let mut name = salvaged.keyspace.identity.name.clone();
        while manifest
            .keyspaces
            .values()
            .any(|other| other.identity.name == name)
        {
            name.push('+');
        }
        salvaged.keyspace.identity = Identity::new(id, name);
        manifest.keyspaces.insert(id, salvaged.merge(store)?);
    }
    Ok(manifest)
}

/// Lines tables up into few runs, since a merge slows down with each one.
fn runs_of(tables: &[Arc<Table>]) -> Vec<Run> {
    let mut tables = tables.to_vec();
    tables.sort_by(|a, b| a.meta.smallest_key.cmp(&b.meta.smallest_key));
    let mut runs: Vec<Vec<Arc<Table>>> = Vec::new();
    for table in tables {
        let has_room = |run: &&mut Vec<Arc<Table>>| {
            run.last()
                .is_some_and(|last| last.meta.largest_key < table.meta.smallest_key)
        };
        match runs.iter_mut().find(has_room) {
            Some(run) => run.push(table),
            None => runs.push(vec![table]),
        }
    }
    runs.into_iter().map(|tables| Run::new(0, tables)).collect()
}
