//! Opens a directory as a store: creates it, or reads the manifest and replays the logs.
//! Nothing is changed until everything listed has been found and every log has been read.

mod follow;
pub(crate) mod recovery;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use self::follow::Follower;
use self::recovery::{RecoveryReport, Replay, ReplayedLog};
use super::flush;
use super::store::Store;
use super::tuning::MAX_LOGS;
use super::write::admission;
use crate::base::encoding::random_id;
use crate::base::error::{Error, Malformed, Result};
use crate::base::limits::MAX_AMOUNT;
use crate::base::options::{KeyspaceOptions, Options, ReadMode};
use crate::fs::{Directory, FileLock, FileName, FileSystem, Listing};
use crate::table::TableCache;
use crate::table::footer::Footer;
use crate::tree::keyspace::DEFAULT_KEYSPACE_ID;
use crate::tree::manifest::Manifest;
use crate::tree::run::NewFiles;

/// What keeps an open store's files from changing under it.
pub(super) enum Hold {
    Lock(#[expect(dead_code, reason = "it is held until it is dropped")] FileLock),
    Follower(Box<Follower>),
}

pub(super) fn open(
    options: &Options,
    fs: &Arc<dyn FileSystem>,
    path: &Path,
) -> Result<(Store, Hold, RecoveryReport)> {
    options.validate()?;
    let may_create = options.create_if_missing && !options.is_read_only();
    let dir = if may_create {
        Directory::open_or_create(fs, path)?
    } else {
        Directory::open(fs, path)?
    };
    // Look before locking, so that no lock file is left in a directory that is refused. A listing
    // can miss a manifest that a live writer is replacing.
    let (cache, mut found) = (TableCache::new(&dir, options), None);
    if dir.contains(FileName::Manifest)? || Manifest::exists(&dir, &dir.list()?)? {
        if options.follow || !dir.contains(FileName::Lock)? {
            found = Some(Manifest::read(&dir, &cache)?);
        }
    } else if !may_create {
        let path = dir.path().to_owned();
        return Err(Error::NoStore { path });
    }

    let (store, hold, report) = match found.filter(|_| options.follow) {
        Some(manifest) => {
            let store = new_store(options, dir, &cache, &manifest, &Listing::default());
            let mut follower = Box::<Follower>::default();
            let report = follower.refresh(&store)?;
            (store, Hold::Follower(follower), report)
        }
        None => {
            let lock = dir.lock(!options.is_read_only())?;
            let (store, report) = recover(options, dir, &cache)?;
            (store, Hold::Lock(lock), report)
        }
    };
    let (path, batches) = (store.dir.path().display(), report.replayed_batches);
    log::info!("opened {path}, replaying {batches} batches");
    Ok((store, hold, report))
}

fn new_store(
    options: &Options,
    dir: Directory,
    cache: &Arc<TableCache>,
    manifest: &Manifest,
    listing: &Listing,
) -> Store {
    // No store gets this far by itself. Counting on from such a stray file could give a number that the
    // manifest cannot hold.
    let is_plausible = |name: &FileName| name.number() < Some(MAX_AMOUNT);
    let next_file = manifest.next_file_after(listing.files.iter().copied().filter(is_plausible));
    let store_id = manifest.store.unwrap_or_else(random_id);
    let files = NewFiles::new(&dir, cache.clone(), store_id, next_file);
    Store::new(options, dir, files, manifest)
}

fn recover(
    options: &Options,
    dir: Directory,
    cache: &Arc<TableCache>,
) -> Result<(Store, RecoveryReport)> {
    let listing = dir.list()?;
    let is_new = !Manifest::exists(&dir, &listing)?;
    let mut manifest = if is_new {
        Manifest::first()
    } else {
        Manifest::read(&dir, cache)?
    };
    if let Some(missing) = manifest.files().find(|&name| !listing.contains(name)) {
        return Err(dir.missing(missing));
    }
    let remembered = manifest.keyspaces.values().map(|it| &it.options);
    options.check_filter_of(&options.applied_to(&KeyspaceOptions::new()), remembered)?;
    let mut replay = Replay::default();
    let (logs, damage) = replay.read(&manifest, &recovery::open_logs(&dir, &manifest)?, options)?;
    damage.map_or(Ok(()), Err)?;
    if let dropped @ 1.. = replay.report.dropped_log_bytes {
        let path = dir.path().display();
        log::warn!(
            "dropped the last {dropped} bytes of the logs in {path}, which were never synced"
        );
    }

    manifest.read_range_tables(None)?;
    let replayed = Manifest {
        last_seq: replay.last_seq,
        logs: logs.iter().map(|log| log.meta).collect(),
        ..manifest.clone()
    };
    let store = new_store(options, dir, cache, &manifest, &listing);
    store.health.set_stall_micros(manifest.stall_micros);
    store.update_state(|state| {
        state.active.memtables = replay.memtables;
        state.take_on(replayed, options)
    })?;
    if !options.is_read_only() {
        remove_leftovers(&store.dir, &listing, &manifest)?;
        if is_new {
            store.dir.sync_parents()?;
            // Before the first log: logs or tables without a manifest always mean damage.
            manifest.write(&store.dir)?;
        }
        store.writer.lock().buffered_bytes = replay.buffered_bytes;
        start_writing(&store, logs)?;
    }
    Ok((store, replay.report))
}

fn remove_leftovers(dir: &Directory, listing: &Listing, manifest: &Manifest) -> Result<()> {
    let kept = [FileName::Lock, FileName::Manifest, FileName::Reserve];
    let kept: HashSet<_> = manifest.files().chain(kept).collect();
    let leftovers = listing.files.iter().filter(|name| !kept.contains(name));
    // Under another store's manifest, all our tables would look like leftovers.
    for &name in leftovers.clone() {
        if let FileName::Table(number) = name {
            match Footer::read(&dir.open_file(name, ReadMode::Pread)?, number) {
                Ok(footer) if footer.is_foreign_to(manifest.store) => {
                    let problem =
                        Malformed("the manifest and a table beside it are of different stores");
                    return Err(problem.at(&dir.path_of(FileName::Manifest), 0));
                }
                Ok(_) | Err(Error::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }
    // The last process may have renamed the manifest into place without living to sync that.
    dir.sync()?;
    leftovers.for_each(|&name| dir.discard(name));
    Ok(())
}

/// Makes what was recovered durable, and starts a new log. This is also the upgrade from an older
/// format. It takes room only for a manifest and an empty log, so a store on a full disk still opens.
fn start_writing(store: &Store, logs: Vec<ReplayedLog>) -> Result<()> {
    let mut empty_logs = Vec::new();
    for ReplayedLog { meta, unsynced } in logs {
        let name = FileName::Log(meta.number);
        if meta.record_bytes() == 0 {
            empty_logs.push(name);
        } else if !unsynced.is_empty() {
            // If a sync of these bytes once failed, they are only in the page cache, marked as
            // written. Another sync would pass them over unless they are written again.
            let offset = meta.synced_len - unsynced.len() as u64;
            store.dir.rewrite(name, offset, &unsynced)?;
        }
    }
    store.commit_spare_log(|manifest| {
        manifest.logs.retain(|log| log.record_bytes() > 0);
        manifest.logs.iter_mut().for_each(|log| log.is_final = true);
        if let Some(default) = manifest.keyspaces.get_mut(&DEFAULT_KEYSPACE_ID) {
            default.options = store.options.applied_to(&default.options);
        }
    })?;
    // The recovered write buffer goes on in the new log.
    store.update_state(|state| {
        state.active.logs = state.manifest.logs.iter().map(|log| log.number).collect();
        state.active.log = state.spare_log.take();
        Ok(())
    })?;
    store.writer.lock().log = store.state().active.log.clone();
    empty_logs
        .into_iter()
        .for_each(|name| store.dir.discard(name));

    // A short-lived process gives the background threads no time, so it does its share here. A job
    // that fails is reported as such, and need not keep anyone from the store.
    if store.state().manifest.logs.len() > MAX_LOGS {
        let _ = flush::flush_all(store).and_then(|()| admission::catch_up(store));
    }
    Ok(())
}
