//! Copies all that is readable in a damaged store into a new one.
//!
//! Every table and log is written afresh from the records that pass their checksums, so the new
//! store shares no damage and no file with the old.

mod blocks;
mod log;
mod orphans;
mod output;
mod report;
mod source;
mod table;

use std::path::{Component, Path};
use std::sync::Arc;

use self::output::{Output, metas};
pub use self::report::{Damage, Loss, RepairReport};
use self::source::Source;
use self::table::{Listed, SourceTable};
use crate::base::error::{Error, Result};
use crate::engine::open::holds_store;
use crate::fs::{Directory, FileName, OsFileSystem};
use crate::table::TableMeta;
use crate::tree::filter_bits::Placement;
use crate::tree::manifest::{KeyspaceMeta, Manifest};

/// Copies all that is readable in the store at `from` into a new store at `to`, and reports what
/// was lost or may be stale. The original is never changed.
///
/// Damage to a table costs at most the blocks that it touches, and to a log the batches that it
/// touches. Filters, fences and footers are rebuilt. Sectors that the device cannot read count as
/// damage. One file at a time is held in memory.
///
/// Without a manifest, every table and log in the directory is taken, so cleared or dropped data
/// may return. A keyspace whose name is lost is called `recovered-<number>`, and a table that has
/// lost its footer too becomes the keyspace `recovered-table-<number>`.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let (damaged, repaired) = (dir.path().join("damaged"), dir.path().join("repaired"));
/// # naydb::Db::open(&damaged)?.put("k", "v")?;
/// std::fs::remove_file(damaged.join("naydb.manifest"))?;
/// assert!(naydb::Db::open(&damaged).is_err());
///
/// let report = naydb::repair(&damaged, &repaired)?;
/// for damage in &report.damage {
///     println!("{}: {} ({:?})", damage.path.display(), damage.problem, damage.loss);
/// }
/// assert_eq!(naydb::Db::open(&repaired)?.get("k")?.unwrap(), "v");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::NoStore`], [`Error::NotAStore`] or [`Error::NewerFormat`] if `from` holds something
/// else, and [`Error::InUse`] if it is open for writing. [`Error::Occupied`] unless `to` is empty
/// or missing, and [`Error::InvalidArgument`] if it is inside `from`. After an [`Error::Io`], the
/// files made so far are removed.
pub fn repair(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<RepairReport> {
    let from = Directory::new(Arc::new(OsFileSystem), from.as_ref())?;
    repair_into(&from, &from.elsewhere(to.as_ref())?)
}

pub(crate) fn repair_into(from: &Directory, to: &Directory) -> Result<RepairReport> {
    if let Ok(rest) = to.path().strip_prefix(from.path())
        && !rest.components().any(|part| part == Component::ParentDir)
    {
        return Err(Error::invalid(
            "the repaired store must go outside the original's directory",
        ));
    }
    let _reading = from.lock(false)?;
    match holds_store(from, &from.list()?) {
        Ok(true) | Err(Error::Damaged { .. }) => {}
        Ok(false) => {
            return Err(Error::NoStore {
                path: from.path().to_owned(),
            });
        }
        Err(refusal) => return Err(refusal),
    }
    let source = Source::read(from, FileName::Manifest)?;
    let mut report = RepairReport::default();
    let manifest = match Manifest::decode(&source.bytes, source.path.clone()) {
        Ok(manifest) => Some(manifest),
        Err(error) => {
            report.damage.push(source.damage_from(error, Loss::AnyKey)?);
            None
        }
    };

    let output = Output::create(to)?;
    let manifest = match manifest {
        Some(manifest) => copy_listed(from, manifest, &output, &mut report),
        None => {
            let hints = Manifest::decode_unverified(&source.bytes).ok();
            orphans::copy(from, hints, &output, &mut report)
        }
    }?;
    report.keyspaces = manifest.keyspaces.len();
    output.commit(manifest).map(|()| report)
}

/// Copies what `manifest` lists, keeping the shape of each tree, and returns the new manifest.
fn copy_listed(
    from: &Directory,
    mut manifest: Manifest,
    output: &Output,
    report: &mut RepairReport,
) -> Result<Manifest> {
    for log in &mut manifest.logs {
        *log = log::copy(from, *log, output, report, drop)?;
    }
    for keyspace in &mut manifest.keyspaces {
        let mut runs = Vec::new();
        for (index, (level, tables)) in keyspace.runs.iter().enumerate() {
            let mut writer = output.run_writer(keyspace, &placement(keyspace, index));
            for meta in tables {
                let listed = Listed {
                    keyspace: &keyspace.name,
                    meta,
                };
                SourceTable::read(from, meta.number)?.copy(Some(listed), &mut writer, report)?;
            }
            runs.push((*level, metas(&writer.finish()?)));
        }
        runs.retain(|(_, tables)| !tables.is_empty());
        keyspace.runs = runs;
    }
    Ok(manifest)
}

fn placement(keyspace: &KeyspaceMeta, run: usize) -> Placement {
    let entries = |tables: &[TableMeta]| tables.iter().map(|table| table.entries).sum();
    let mut other_runs: Vec<_> = keyspace
        .runs
        .iter()
        .map(|(_, tables)| entries(tables))
        .collect();
    let level = keyspace.runs[run].0;
    Placement {
        level,
        is_last_level: level > 0 && run + 1 == keyspace.runs.len(),
        entries: other_runs.remove(run),
        other_runs,
        is_final: true,
    }
}
