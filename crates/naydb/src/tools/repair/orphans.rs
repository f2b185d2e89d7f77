//! Makes a store of whatever logs and tables a directory holds, when its manifest is lost.
//!
//! Nothing then says which table lies above which, so each keyspace's tables are copied one by one
//! and merged by sequence number into one run. The logs go on top.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::log;
use super::output::{Output, metas};
use super::report::RepairReport;
use super::table::SourceTable;
use crate::base::cursor::Cursor;
use crate::base::error::Result;
use crate::base::key::KeyspaceId;
use crate::base::options::KeyspaceOptions;
use crate::engine::open::first_manifest;
use crate::fs::{Directory, FileName};
use crate::table::Table;
use crate::tree::filter_bits::Placement;
use crate::tree::manifest::{KeyspaceMeta, Manifest};
use crate::tree::retention::Retention;
use crate::tree::run::{Run, RunCursor};
use crate::wal::LogMeta;

const ONLY_RUN: Placement = Placement {
    level: 1,
    is_last_level: true,
    entries: 1,
    other_runs: Vec::new(),
    is_final: true,
};

/// A keyspace, and the copies of its tables.
struct Family {
    keyspace: KeyspaceMeta,
    tables: Vec<Arc<Table>>,
}

impl Family {
    fn new(id: KeyspaceId, name: String, options: KeyspaceOptions) -> Self {
        let keyspace = KeyspaceMeta {
            id,
            name,
            cleared_at: 0,
            options,
            runs: Vec::new(),
        };
        Self {
            keyspace,
            tables: Vec::new(),
        }
    }

    fn nameless(id: KeyspaceId) -> Self {
        Self::new(id, format!("recovered-{id}"), KeyspaceOptions::new())
    }

    fn adopt(
        &mut self,
        table: &SourceTable<'_>,
        output: &Output,
        report: &mut RepairReport,
    ) -> Result<()> {
        if let Some(footer) = table.footer {
            self.keyspace.options.compression = footer.compression;
        }
        let mut writer = output.run_writer(&self.keyspace, &ONLY_RUN);
        table.copy(None, &mut writer, report)?;
        self.tables.extend(writer.finish()?);
        Ok(())
    }

    fn merge(mut self, output: &Output) -> Result<KeyspaceMeta> {
        let mut merged = RunCursor::merge(&runs_of(&self.tables))?;
        let mut retention = Retention::new(Vec::new(), true);
        let mut writer = output.run_writer(&self.keyspace, &ONLY_RUN);
        while let Some(entry) = merged.entry() {
            if let Some(entry) = retention.keep(entry) {
                writer.add(entry)?;
            }
            merged.advance()?;
        }
        drop(merged);
        self.keyspace
            .runs
            .push((ONLY_RUN.level, metas(&writer.finish()?)));
        self.tables
            .into_iter()
            .filter_map(Arc::into_inner)
            .for_each(Table::delete);
        Ok(self.keyspace)
    }
}

/// `hints` is what the damaged manifest seems to say. Only names and settings are taken from it.
pub(super) fn copy(
    from: &Directory,
    hints: Option<Manifest>,
    output: &Output,
    report: &mut RepairReport,
) -> Result<Manifest> {
    let named = hints.unwrap_or_else(first_manifest).keyspaces.into_iter();
    let mut families: BTreeMap<_, _> = named
        .map(|meta| (meta.id, Family::new(meta.id, meta.name, meta.options)))
        .collect();
    let (mut manifest, mut strays) = (first_manifest(), Vec::new());
    for name in from.list()?.files {
        if let FileName::Log(number) = name {
            let meta = LogMeta {
                number,
                synced_len: 0,
            };
            manifest
                .logs
                .push(log::copy(from, meta, output, report, |id| {
                    families.entry(id).or_insert_with(|| Family::nameless(id));
                })?);
        } else if let FileName::Table(number) = name {
            let table = SourceTable::read(from, number)?;
            match table.footer.map(|footer| footer.keyspace) {
                Some(id) => families
                    .entry(id)
                    .or_insert_with(|| Family::nameless(id))
                    .adopt(&table, output, report)?,
                None => strays.push(number),
            }
        }
    }

    // Only now is it known which ids are free.
    let free_id =
        |families: &BTreeMap<KeyspaceId, _>| families.keys().next_back().map_or(0, |id| id + 1);
    for number in strays {
        let id = free_id(&families);
        let mut family = Family::new(
            id,
            format!("recovered-table-{number}"),
            KeyspaceOptions::new(),
        );
        family.adopt(&SourceTable::read(from, number)?, output, report)?;
        if !family.tables.is_empty() {
            families.insert(id, family);
        }
    }
    manifest.next_keyspace = free_id(&families);
    manifest.keyspaces.clear();
    for mut family in families.into_values() {
        // An earlier repair may have given out the same name.
        while manifest
            .keyspaces
            .iter()
            .any(|other| other.name == family.keyspace.name)
        {
            family.keyspace.name.push('+');
        }
        manifest.keyspaces.push(family.merge(output)?);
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
    runs.into_iter()
        .map(|tables| Run {
            level: 0,
            tables: tables.into(),
        })
        .collect()
}
