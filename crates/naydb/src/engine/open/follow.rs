//! Reads a store that another process may be writing, with no lock and no help from it.
//!
//! The writer replaces the manifest whole and never changes what it has written to a table or a
//! log. So a follower reads the manifest, opens every file that it lists before the writer can
//! remove it, and replays the logs. If it is too late for a file, it starts again, keeping the
//! tables that it has opened.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::recovery::{self, RecoveryReport, Replay};
use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::engine::store::Store;
use crate::engine::tuning::FOLLOWER_ATTEMPTS;
use crate::fs::FileName;
use crate::table::{Table, TableFile, TableMeta};
use crate::tree::manifest::Manifest;

#[derive(Default)]
pub(in crate::engine) struct Follower {
    /// What the memtables hold. It is lost with a refresh that fails.
    replay: Option<Replay>,
    /// The manifest that readers see, as its bytes and as it was decoded.
    known: Option<(Vec<u8>, Manifest)>,
}

/// The open tables, by number and id.
type Files = RefCell<HashMap<(u64, u64), Arc<TableFile>>>;

impl Follower {
    /// Shows the store's readers every write that had returned before the call. After an error
    /// they see what they saw before.
    pub fn refresh(&mut self, store: &Store) -> Result<RecoveryReport> {
        let tables = self
            .known
            .iter()
            .flat_map(|(_, manifest)| manifest.tables());
        let files = tables.map(|table| ((table.meta.number, table.meta.id), table.file.clone()));
        let files = Files::new(files.collect());
        let (mut bytes, mut attempts) = (store.dir.read(FileName::Manifest)?, 0);
        let mut last_damage = String::new();
        loop {
            let error = match self.catch_up(store, &bytes, &files) {
                Err(error @ Error::Damaged { .. }) => error,
                result => return result,
            };
            let newer = store.dir.read(FileName::Manifest)?;
            let is_repeated = newer == bytes && error.to_string() == last_damage;
            attempts = if is_repeated { attempts + 1 } else { 1 };
            if attempts == FOLLOWER_ATTEMPTS {
                return Err(error);
            }
            (bytes, last_damage) = (newer, error.to_string());
        }
    }

    fn catch_up(&mut self, store: &Store, bytes: &[u8], files: &Files) -> Result<RecoveryReport> {
        let known = self.known.as_ref();
        let unchanged = known
            .filter(|known| known.0 == bytes)
            .map(|known| known.1.clone());
        let (is_new, known) = (unchanged.is_none(), known.map(|known| &known.1));
        let mut manifest = unchanged.map_or_else(|| decode(store, bytes, known, files), Ok)?;
        let log_files = recovery::open_logs(&store.dir, &manifest)?;
        if is_new {
            pin_tables(store, &manifest)?;
            manifest.read_range_tables(known)?;
        }

        let mut replay = self.replay.take().unwrap_or_default();
        if !known.is_some_and(|it| follows(&manifest, it, replay.last_seq))
            || !replay.can_go_on(&manifest, &log_files)?
        {
            replay = Replay::default();
        }
        let (logs, damage) = replay.read(&manifest, &log_files, &store.options)?;
        // A change to a keyspace leaves a gap too, and comes with a new manifest.
        if let Some(damage) = damage
            && store.dir.read(FileName::Manifest)? == bytes
        {
            return Err(damage);
        }

        let replayed = Manifest {
            logs: logs.iter().map(|log| log.meta).collect(),
            last_seq: replay.last_seq,
            ..manifest.clone()
        };
        store.update_state(|state| {
            state.active.memtables = replay.memtables.clone();
            state.followed_logs = Some(log_files);
            state.take_on(replayed, &store.options)
        })?;
        store.health.set_stall_micros(manifest.stall_micros);
        let report = replay.report;
        (self.replay, self.known) = (Some(replay), Some((bytes.to_vec(), manifest)));
        Ok(report)
    }
}

/// The result shares its open tables with `files`, and the keyspaces' handles with the `known` manifest.
fn decode(
    store: &Store,
    bytes: &[u8],
    known: Option<&Manifest>,
    files: &Files,
) -> Result<Manifest> {
    let open = |meta: TableMeta| {
        let new_file = || Arc::new(TableFile::new(&meta, &store.files.cache));
        let file = files
            .borrow_mut()
            .entry((meta.number, meta.id))
            .or_insert_with(new_file)
            .clone();
        Arc::new(Table { meta, file })
    };
    let mut manifest = Manifest::decode(bytes, store.dir.path_of(FileName::Manifest), &open)?;
    let Some(known) = known else {
        return Ok(manifest);
    };
    if known.store.is_some() && known.store != manifest.store {
        let path = store.dir.path().display();
        return Err(Error::invalid(format!(
            "{path} now holds another store than the one being followed: open it again"
        )));
    }
    for (id, keyspace) in &mut manifest.keyspaces {
        if let Some(known) = known
            .keyspaces
            .get(id)
            .filter(|it| it.identity.name == keyspace.identity.name)
        {
            keyspace.identity = known.identity.clone();
        }
    }
    Ok(manifest)
}

fn pin_tables(store: &Store, manifest: &Manifest) -> Result<()> {
    let (mut descriptors, limit) = (0, store.options.max_open_files);
    for table in manifest.tables() {
        descriptors += usize::from(table.file.pin()?.mapped().is_none());
        if descriptors > limit {
            let tables = manifest.tables().count();
            return Err(Error::invalid(format!(
                "a follower keeps every table open, and of the store's {tables}, more than \
                 max_open_files ({limit}) are not mapped: raise that"
            )));
        }
    }
    Ok(())
}

/// Whether `manifest` undoes no change to a keyspace that `known` has, as a restored one might. A
/// clear that is new must come after `last_seq`, the last change that the follower has seen.
fn follows(manifest: &Manifest, known: &Manifest, last_seq: SeqNo) -> bool {
    manifest.last_seq >= known.last_seq
        && manifest
            .keyspaces
            .iter()
            .all(|(id, keyspace)| match known.keyspaces.get(id) {
                Some(known) => {
                    (keyspace.cleared_at == known.cleared_at || keyspace.cleared_at > last_seq)
                        && Arc::ptr_eq(&keyspace.identity, &known.identity)
                }
                None => *id >= known.next_keyspace,
            })
}
