//! Opens a directory as a store: creates it, or reads the manifest and replays the logs.
//! Nothing is changed until everything listed has been found and every log has been read.

use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::key::Entry;
use crate::base::options::{KeyspaceOptions, Options};
use crate::engine::flush;
use crate::engine::keyspaces;
use crate::engine::store::{State, Store};
use crate::engine::write;
use crate::fs::{Directory, FileLock, FileName, Listing};
use crate::table::cache::TableCache;
use crate::table::{Table, TableMeta};
use crate::tree::manifest::{KeyspaceMeta, Manifest};
use crate::tree::run::Run;
use crate::tree::snapshots::Snapshots;
use crate::tree::version::Version;
use crate::tree::view::{DEFAULT_KEYSPACE, DEFAULT_KEYSPACE_ID, Tree, View};
use crate::wal::{Log, LogReader};

/// What opening a store found in its logs, from [`Db::recovery`](crate::Db::recovery).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RecoveryReport {
    /// Batches read back from the logs.
    pub replayed_batches: u64,
    /// The torn end of a log, which had never been synced and was left out.
    pub dropped_log_bytes: u64,
}

/// What replaying the logs came to.
#[derive(Default)]
struct Replay {
    report: RecoveryReport,
    last_seq: u64,
    /// In the last log's memtables.
    buffered_bytes: usize,
    /// Some log is longer than the manifest says.
    was_interrupted: bool,
}

pub(crate) fn open(options: &Options, dir: Directory) -> Result<(Store, FileLock, RecoveryReport)> {
    options.validate()?;
    // Look before locking, so that no lock file is left in a directory that is refused.
    let listing = dir.list()?;
    if !holds_store(&dir, &listing)? {
        if options.read_only || !options.create_if_missing {
            return Err(Error::NoStore {
                path: dir.path().to_owned(),
            });
        }
        dir.create_all()?;
    } else if !listing.contains(FileName::Lock) {
        Manifest::read(&dir)?;
    }
    let lock = dir.lock(!options.read_only)?;

    let listing = dir.list()?;
    let is_new = !holds_store(&dir, &listing)?;
    let manifest = if is_new {
        first_manifest()
    } else {
        Manifest::read(&dir)?
    };
    if let Some(missing) = manifest.files().find(|&name| !listing.contains(name)) {
        return Err(dir.missing(missing));
    }
    let cache = Arc::new(TableCache::new(dir, options));
    let mut state = load(&manifest, &cache, options)?;
    let replay = replay(&mut state, &cache.dir, options)?;

    let next_file = listing
        .files
        .iter()
        .filter_map(|name| name.number()?.checked_add(1))
        .fold(manifest.next_file, u64::max);
    let snapshots = Snapshots::new(manifest.last_seq.max(replay.last_seq));
    let store = Store::new(options.clone(), cache, state, snapshots, next_file);
    if !options.read_only {
        remove_leftovers(store.dir(), &listing, &manifest)?;
        if is_new {
            // Before the first log: logs or tables without a manifest always mean damage.
            manifest.write(store.dir())?;
        }
        resume_writing(&store, &replay)?;
    }
    log::info!(
        "opened {}, replaying {} batches",
        store.dir().path().display(),
        replay.report.replayed_batches
    );
    Ok((store, lock, replay.report))
}

/// `false` if a store may be created here; an error if there is something else.
pub(crate) fn holds_store(dir: &Directory, listing: &Listing) -> Result<bool> {
    if listing.contains(FileName::Manifest) {
        Ok(true)
    } else if listing.files.iter().any(|name| name.number().is_some()) {
        Err(dir.missing(FileName::Manifest))
    } else if listing.has_foreign_files {
        Err(Error::NotAStore {
            path: dir.path().to_owned(),
        })
    } else {
        Ok(false)
    }
}

pub(crate) fn first_manifest() -> Manifest {
    let (name, options) = (DEFAULT_KEYSPACE.to_owned(), KeyspaceOptions::new());
    let keyspaces = vec![KeyspaceMeta {
        id: DEFAULT_KEYSPACE_ID,
        name,
        cleared_at: 0,
        options,
        runs: Vec::new(),
    }];
    Manifest {
        last_seq: 0,
        next_file: 1,
        next_keyspace: DEFAULT_KEYSPACE_ID + 1,
        logs: Vec::new(),
        keyspaces,
    }
}

fn load(manifest: &Manifest, cache: &Arc<TableCache>, options: &Options) -> Result<State> {
    let run = |(level, tables): &(usize, Vec<TableMeta>)| Run {
        level: *level,
        tables: tables
            .iter()
            .map(|meta| Table::new(meta.clone(), cache))
            .collect(),
    };
    let keyspace = |meta: &KeyspaceMeta| {
        let empty = View::empty(
            meta.options.clone(),
            write::expected_keys(options, manifest.keyspaces.len()),
        )?;
        let view = Arc::new(View {
            version: Version::new(meta.runs.iter().map(run).collect()),
            cleared_at: meta.cleared_at,
            ..empty
        });
        Ok((
            meta.id,
            (Tree::new(meta.id, meta.name.clone(), view.clone()), view),
        ))
    };
    let keyspaces = manifest
        .keyspaces
        .iter()
        .map(keyspace)
        .collect::<Result<_>>()?;
    Ok(State {
        logs: manifest.logs.clone(),
        next_keyspace: manifest.next_keyspace,
        keyspaces,
    })
}

/// Gives each log its own memtables, as it had before.
fn replay(state: &mut State, dir: &Directory, options: &Options) -> Result<Replay> {
    let mut replay = Replay::default();
    let last_log = state.logs.last().map(|log| log.number);
    for log in &mut state.logs {
        let (path, bytes) = (
            dir.path_of(FileName::Log(log.number)),
            dir.read(FileName::Log(log.number))?,
        );
        let mut reader = LogReader::new(&path, *log, &bytes);
        replay.buffered_bytes = 0;
        while let Some(batch) = reader.next_batch()? {
            for write in batch.writes {
                if let Some((_, view)) = state
                    .keyspaces
                    .get(&write.keyspace)
                    .filter(|(_, view)| batch.seq > view.cleared_at)
                {
                    view.active().insert(Entry {
                        key: write.key,
                        seq: batch.seq,
                        value: write.value,
                    })?;
                }
                replay.buffered_bytes += crate::memtable::counted_bytes(write.key, write.value);
            }
            replay.last_seq = batch.seq;
            replay.report.replayed_batches += 1;
        }

        let dropped = bytes.len() as u64 - reader.offset();
        if dropped > 0 {
            log::warn!(
                "dropped the last {dropped} bytes of {}, which were never synced",
                path.display()
            );
        }
        replay.report.dropped_log_bytes += dropped;
        replay.was_interrupted |= bytes.len() as u64 > log.synced_len;
        if options.read_only {
            // No manifest is written here, but a checkpoint copies this much.
            log.synced_len = reader.offset();
        }
        if Some(log.number) != last_log {
            state
                .keyspaces
                .values_mut()
                .try_for_each(|(_, view)| Arc::make_mut(view).seal(log.number, 0))?;
        }
    }
    state
        .keyspaces
        .values()
        .for_each(|(tree, view)| tree.publish(view.clone()));
    Ok(replay)
}

fn remove_leftovers(dir: &Directory, listing: &Listing, manifest: &Manifest) -> Result<()> {
    // The last process may have renamed the manifest into place without living to sync that.
    dir.sync()?;
    let listed: std::collections::HashSet<_> = manifest
        .files()
        .chain([FileName::Lock, FileName::Manifest])
        .collect();
    listing
        .files
        .iter()
        .filter(|name| !listed.contains(name))
        .try_for_each(|&name| dir.remove(name))
}

fn resume_writing(store: &Store, replay: &Replay) -> Result<()> {
    let mut writer = store.writer.lock();
    let last_log = store.state().logs.last().copied();
    match last_log.filter(|_| !replay.was_interrupted) {
        Some(log) => {
            writer.log = Some(Arc::new(Log::resume(store.dir(), log)?));
            writer.buffered_bytes = replay.buffered_bytes;
        }
        None => write::rotate(store, &mut writer)?,
    }
    drop(writer);

    let remembered = keyspaces::find(store, DEFAULT_KEYSPACE)?
        .view()
        .options
        .clone();
    keyspaces::open(
        store,
        DEFAULT_KEYSPACE,
        Some(&store.options.applied_to(&remembered)),
    )?;
    // What was read from an interrupted log may exist only in the page cache, where after a
    // failed sync no further sync would reach it. So it goes into tables before any new write.
    flush::run_while(store, || replay.was_interrupted)
}
