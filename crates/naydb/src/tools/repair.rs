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

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use self::log::LogCopier;
use self::output::{NewStore, run_of};
pub use self::report::{Damage, Loss, RepairReport};
use self::source::Source;
use self::table::{Listed, SourceTable};
use crate::base::entry::{Entry, Kind};
use crate::base::error::{Error, Result};
use crate::base::options::{Options, ReadMode};
use crate::fs::{Directory, FileName, FileSystem, Listing, OsFileSystem};
use crate::structures::range_tombstones::{RangeTombstone, RangeTombstones};
use crate::table::footer::Footer;
use crate::table::{Table, TableCache};
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::keyspace::KeyspaceMeta;
use crate::tree::manifest::Manifest;
use crate::tree::range_table::RangeTable;
use crate::tree::run::Run;
use crate::tree::shape::Tree;

/// Copies all that is readable in the store at `from` into a new store at `to`, and reports what
/// was lost or may be stale. The original is never changed.
///
/// Damage to a table costs at most the blocks that it touches, and to a log the batches that it
/// touches. Filters, fences and footers are rebuilt. Sectors that the device cannot read count as
/// damage. One file at a time is held in memory.
///
/// Without a manifest of its own, every table and log in the directory is taken whole, so deleted,
/// cleared or dropped data may return. An ingestion is then ordered by when it began, so what its
/// keyspace took meanwhile wins over it, as do older values merged with that.
/// A keyspace whose name is lost is called `recovered-<number>`, and a table that has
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
/// else, [`Error::MissingFeature`] if this build cannot read all of it, and [`Error::InUse`] if it is
/// open for writing. [`Error::Occupied`] unless `to` is empty
/// or missing, and [`Error::InvalidArgument`] if it is inside `from`. After an [`Error::Io`], the
/// files made so far are removed.
pub fn repair(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<RepairReport> {
    let fs: Arc<dyn FileSystem> = Arc::new(OsFileSystem);
    repair_on(&fs, from.as_ref(), to.as_ref())
}

pub(crate) fn repair_on(fs: &Arc<dyn FileSystem>, from: &Path, to: &Path) -> Result<RepairReport> {
    let from = &Directory::open(fs, from)?;
    if from.encloses(to)? {
        return Err(Error::invalid(
            "the repaired store must go outside the original's directory",
        ));
    }
    let _reading = from.lock(false)?;
    let listing = from.list()?;
    match Manifest::exists(from, &listing) {
        Ok(true) | Err(Error::Damaged { .. }) => {}
        Ok(false) => {
            let path = from.path().to_owned();
            return Err(Error::NoStore { path });
        }
        Err(refusal) => return Err(refusal),
    }
    let source = Source::read(from, FileName::Manifest)?;
    let mut report = RepairReport::default();
    let cache = TableCache::new(from, &Options::new().cache_bytes(0));
    let table = |meta| Table::new(meta, &cache);
    let manifest = match Manifest::decode(&source.bytes, source.path.clone(), &table) {
        Ok(manifest) if is_foreign(&manifest, from, &listing)? => {
            let problem = "the manifest is not the one that belongs with these tables";
            report.damage.push(source.damage(0, problem, Loss::AnyKey));
            None
        }
        Ok(manifest) => Some(manifest),
        Err(error) => {
            report.damage.push(source.damage_from(error, Loss::AnyKey)?);
            None
        }
    };

    let store = NewStore::create(from, to)?;
    let manifest = match manifest {
        Some(manifest) => copy_listed(from, manifest, &store, &mut report),
        None => {
            let hints = Manifest::decode_unverified(&source.bytes, &table);
            orphans::copy(from, hints, &store, &mut report)
        }
    }?;
    report.keyspaces = manifest.keyspaces.len();
    store.commit(manifest).map(|()| report)
}

/// Whether a sound manifest is another store's, or an older one of this store. A crash leaves
/// unlisted files too, but then they are this store's, and all that is listed is there.
fn is_foreign(manifest: &Manifest, dir: &Directory, listing: &Listing) -> Result<bool> {
    let footer_of = |number| match dir.open_file(FileName::Table(number), ReadMode::Pread) {
        Ok(file) => Ok(Footer::read(&file, number).ok()),
        Err(Error::Damaged { .. }) => Ok(None),
        Err(error) => Err(error),
    };
    let ids: HashMap<_, _> = manifest
        .tables()
        .map(|it| (it.meta.number, it.meta.id))
        .collect();
    let listed: HashSet<_> = manifest.files().collect();
    let (mut own_tables, mut strangers, mut has_newer_files) = (0, 0, false);
    for &name in listing.files.iter().rev() {
        has_newer_files |= name.number() >= Some(manifest.next_file);
        match name {
            FileName::Log(_) => strangers += usize::from(!listed.contains(&name)),
            // One table of its own is all that we need to know of those that it lists.
            FileName::Table(_) if own_tables > 0 && listed.contains(&name) => {}
            FileName::Table(number) => match (footer_of(number)?, ids.get(&number)) {
                (Some(footer), None) if footer.is_foreign_to(manifest.store) => return Ok(true),
                (Some(footer), Some(&id)) if footer.id == id => own_tables += 1,
                (Some(_), _) => strangers += 1,
                (None, _) => {}
            },
            _ => {}
        }
    }
    let lacks_files = listed.iter().any(|&name| !listing.contains(name));
    let matches_nothing = own_tables == 0 && strangers > 0 && (lacks_files || !ids.is_empty());
    Ok(matches_nothing || lacks_files && has_newer_files)
}

/// Copies what `manifest` lists, keeping the shape of each tree, and returns the new manifest.
fn copy_listed(
    from: &Directory,
    mut manifest: Manifest,
    store: &NewStore,
    report: &mut RepairReport,
) -> Result<Manifest> {
    let mut copier = LogCopier::new(from, store, Some(&manifest));
    let logs =
        (0..manifest.logs.len()).map(|index| copier.copy_listed(&manifest.logs[index..], report));
    (manifest.logs, manifest.last_seq) = (logs.collect::<Result<_>>()?, copier.last_seq);
    for keyspace in manifest.keyspaces.values_mut() {
        let (old_runs, mut runs) = (keyspace.tree.runs(), Vec::new());
        for (index, run) in old_runs.iter().enumerate() {
            let settings = table_settings(
                keyspace.identity.id,
                &keyspace.options,
                &placement(old_runs, index),
            );
            let mut output = store.output();
            for meta in run.metas() {
                let listed = Some(Listed {
                    keyspace: &keyspace.identity.name,
                    meta,
                });
                let source = SourceTable::read(from, meta.number)?;
                let settings = source.settings(settings.clone());
                source.copy(listed, |entry| output.add(entry, &settings), report)?;
            }
            runs.push(run_of(run.level, &output.end_run()?));
            output.finish()?;
        }
        keyspace.tree = Tree::new(runs, copy_range_table(from, keyspace, store, report)?);
    }
    Ok(manifest)
}

fn copy_range_table(
    from: &Directory,
    keyspace: &KeyspaceMeta,
    store: &NewStore,
    report: &mut RepairReport,
) -> Result<RangeTable> {
    let (mut tombstones, known_damage) = (Vec::new(), report.damage.len());
    for file in keyspace.tree.ranges.files() {
        let listed = Some(Listed {
            keyspace: &keyspace.identity.name,
            meta: &file.meta,
        });
        let add = |entry: Entry<'_>| {
            tombstones
                .extend((entry.kind == Kind::RangeTombstone).then(|| RangeTombstone::of(entry)));
            Ok(())
        };
        SourceTable::read(from, file.meta.number)?.copy(listed, add, report)?;
    }
    for damage in &mut report.damage[known_damage..] {
        // The gap is between the starts of two ranges. Where the lost ones ended is unknown.
        if damage.loss != Loss::Nothing {
            damage.loss = Loss::AnyKey;
        }
    }
    let (fragments, mut output) = (
        RangeTombstones::from_iter(tombstones).fragments(|_| 0),
        store.output(),
    );
    let copy = RangeTable::write(fragments, keyspace.identity.id, &mut output)?;
    output.finish().map(|()| copy)
}

fn placement(runs: &[Run], run: usize) -> Placement {
    let mut other_runs: Vec<_> = runs.iter().map(Run::entries).collect();
    let level = runs[run].level;
    Placement {
        level,
        is_last_level: level > 0 && run + 1 == runs.len(),
        entries: other_runs.remove(run),
        other_runs,
        is_final: true,
    }
}
