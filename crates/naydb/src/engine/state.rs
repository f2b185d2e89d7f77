//! What an open store consists of at one moment. Any change makes a new state.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::tuning::{EXTRA_KEYS_PART, LEAST_KEYS_PART, TYPICAL_ENTRY_BYTES};
use crate::base::clock::Clock;
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::Result;
use crate::base::options::Options;
use crate::fs::InFile;
use crate::memtable::Memtable;
use crate::read::view::{View, Views};
use crate::tree::manifest::Manifest;
use crate::wal::{Log, LogMeta};

pub(crate) type Memtables = BTreeMap<KeyspaceId, Arc<Memtable>>;

#[derive(Clone)]
pub(crate) struct State {
    pub manifest: Arc<Manifest>,
    /// The write buffers that wait for their flush, oldest first.
    pub immutable: Vec<WriteBuffer>,
    /// It takes the writes, and has a memtable for every keyspace.
    pub active: WriteBuffer,
    /// An empty log that the manifest lists already, for the next write buffer.
    pub spare_log: Option<Arc<Log>>,
    /// A follower keeps the files of the manifest's logs open, in their order.
    pub followed_logs: Option<Vec<Arc<InFile>>>,
}

/// The writes of all keyspaces between two flushes. Keeping them together puts each batch in one
/// flush, and stops an idle keyspace from holding on to old logs.
#[derive(Clone, Default)]
pub(crate) struct WriteBuffer {
    pub memtables: Memtables,
    /// The numbers of its logs. There are several only if it was recovered.
    pub logs: Vec<u64>,
    /// The last of those logs, unless the store is read-only.
    pub log: Option<Arc<Log>>,
    /// The number of its last write, once it is immutable.
    pub last_seq: SeqNo,
}

impl State {
    /// It lacks memtables until a manifest is [taken on](Self::take_on).
    pub fn new(manifest: Manifest) -> Self {
        Self {
            manifest: manifest.into(),
            immutable: Vec::new(),
            active: WriteBuffer::default(),
            spare_log: None,
            followed_logs: None,
        }
    }

    /// Oldest first.
    pub fn buffers(&self) -> impl DoubleEndedIterator<Item = &WriteBuffer> {
        self.immutable.iter().chain([&self.active])
    }

    /// The logs that this process writes, oldest first.
    pub fn open_logs(&self) -> impl Iterator<Item = &Arc<Log>> {
        self.buffers().filter_map(|buffer| buffer.log.as_ref())
    }

    /// Every log, as if it ended with what has been written to it so far.
    pub fn logs_as_written(&self) -> impl Iterator<Item = LogMeta> {
        self.manifest.logs.iter().map(|meta| {
            let open = self.open_logs().find(|log| log.meta.number == meta.number);
            meta.ending_at(open.map_or(meta.synced_len, |log| log.written_len()))
        })
    }

    /// The size of the records in the logs.
    pub fn log_bytes(&self) -> u64 {
        self.logs_as_written().map(|log| log.record_bytes()).sum()
    }

    /// Takes on a new manifest, and lets go of the memtables that it has flushed, cleared or dropped.
    pub fn take_on(&mut self, manifest: Manifest, options: &Options) -> Result<()> {
        let is_listed = |number: &u64| manifest.logs.iter().any(|log| log.number == *number);
        self.immutable
            .retain(|buffer| buffer.logs.iter().any(is_listed));
        for buffer in &mut self.immutable {
            drop_stale(&mut buffer.memtables, &manifest);
        }
        fit_memtables(&mut self.active.memtables, &manifest, options)?;
        self.manifest = manifest.into();
        Ok(())
    }

    /// Makes the active write buffer immutable, and starts another on `log`.
    pub fn rotate(&mut self, log: Arc<Log>, last_seq: SeqNo, options: &Options) -> Result<()> {
        let least_keys = expected_keys(options, self.manifest.keyspaces.len()) / LEAST_KEYS_PART;
        let mut full = WriteBuffer {
            last_seq,
            ..self.active.clone()
        };
        full.memtables.retain(|_, memtable| !memtable.is_empty());
        for (&id, memtable) in &full.memtables {
            let keys = least_keys.max(memtable.keys() + memtable.keys() / EXTRA_KEYS_PART);
            self.active
                .memtables
                .insert(id, Memtable::new(last_seq, keys)?);
        }
        (self.active.logs, self.active.log) = (vec![log.meta.number], Some(log));
        self.immutable.push(full);
        Ok(())
    }

    /// What readers are to see of this state. It shares the `old` views that have not changed.
    pub fn views(&self, old: &Views, clock: &Arc<Clock>) -> Views {
        let is_follower = self.followed_logs.is_some();
        let by_id = self.manifest.keyspaces.iter().map(|(id, meta)| {
            let memtables = || self.buffers().rev().filter_map(|it| it.memtables.get(id));
            let is_unchanged = |old: &View| {
                Arc::ptr_eq(&old.meta.tree, &meta.tree)
                    && old.meta.options == meta.options
                    && memtables()
                        .map(Arc::as_ptr)
                        .eq(old.memtables.iter().map(Arc::as_ptr))
            };
            let owned = || memtables().cloned().collect();
            match old.find(&meta.identity) {
                Some(old) if is_unchanged(old) => old.clone(),
                // A follower's store may have been restored, so its views share no history.
                Some(old) if !is_follower => old.followed_by(meta.clone(), owned()).into(),
                _ => View::new(meta.clone(), owned(), clock.clone()).into(),
            }
        });
        Views {
            by_id: by_id.collect(),
            seq: self.manifest.last_seq,
            is_follower,
        }
    }
}

/// Gives each keyspace of `manifest` one memtable, which is an empty one if it is new or was cleared.
pub(super) fn fit_memtables(
    memtables: &mut Memtables,
    manifest: &Manifest,
    options: &Options,
) -> Result<()> {
    drop_stale(memtables, manifest);
    for &id in manifest.keyspaces.keys() {
        if let Entry::Vacant(vacant) = memtables.entry(id) {
            let keys = expected_keys(options, manifest.keyspaces.len());
            vacant.insert(Memtable::new(manifest.last_seq, keys)?);
        }
    }
    Ok(())
}

fn drop_stale(memtables: &mut Memtables, manifest: &Manifest) {
    memtables.retain(|id, memtable| {
        let keyspace = manifest.keyspaces.get(id);
        keyspace.is_some_and(|it| it.cleared_at <= memtable.base_seq)
    });
}

/// A guess at how many keys a memtable will take, when there is no earlier one to go by. Keyspaces
/// are created one by one, so the n-th gets 1/n² of the budget: any number of those shares come to
/// less than twice the whole.
fn expected_keys(options: &Options, keyspaces: usize) -> u64 {
    (options.memtable_bytes / TYPICAL_ENTRY_BYTES / keyspaces / keyspaces) as u64
}
