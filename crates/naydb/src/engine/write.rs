//! The write path. A writer is [admitted](admission), which gives it the writer's lock. It then appends
//! its batch to the log, inserts it into the memtables, and publishes its last sequence number, which
//! makes the whole batch visible at once.

pub(crate) mod admission;
pub(crate) mod batch;
pub(crate) mod ingest;
pub(crate) mod keyspaces;
pub(crate) mod retry;
mod room;
pub(crate) mod transaction;
pub(crate) mod update;

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use parking_lot::MutexGuard;

use self::admission::Load;
use super::disk::Allowance;
use super::logs;
use super::store::{Store, Writer};
use super::tuning::{PREFETCHED_WRITES, RESERVE_FROM_BYTES};
use crate::base::entry::KeyspaceId;
use crate::base::error::{Error, Result};
use crate::base::options::Durability;
use crate::base::write::Write;
use crate::memtable::Reservation;
use crate::tree::keyspace::Identity;
use crate::wal::{WriteBatch, Writes};

#[inline]
pub(crate) fn write(store: &Store, identity: &Arc<Identity>, write: Write<'_>) -> Result<()> {
    let writer = admission::admit(store, slice::from_ref(identity), Load::of(write))?;
    write_one(store, writer, identity, write)
}

#[inline]
fn write_one(
    store: &Store,
    mut writer: MutexGuard<'_, Writer>,
    identity: &Identity,
    write: Write<'_>,
) -> Result<()> {
    prefetch(store, [(identity.id, write.key)]);
    let applied = match writer.batch.push(identity.id, write) {
        Ok(()) => apply(store, &mut writer, None, Load::of(write)),
        Err(_) => Err(Error::out_of_memory(store.dir.path())),
    };
    writer.batch.clear();
    applied.and_then(|()| finish(store, writer, store.options.durability))
}

/// Lets the next writer in, and syncs if `durability` asks for that.
#[inline]
fn finish(store: &Store, writer: MutexGuard<'_, Writer>, durability: Durability) -> Result<()> {
    match durability {
        Durability::Buffered => Ok(()),
        Durability::Synced => logs::sync_unlocking(store, writer),
    }
}

/// Starts loading the memtables' lines for `keys`, so that those cache misses overlap with the logging.
#[inline(always)]
fn prefetch<'a>(store: &Store, keys: impl IntoIterator<Item = (KeyspaceId, &'a [u8])>) {
    let views = store.timeline.views();
    for (id, key) in keys.into_iter().take(PREFETCHED_WRITES) {
        views
            .with_id(id)
            .inspect(|it| it.active().prefetch_for_insert(key));
    }
}

/// Logs and inserts `batch`, or else the writer's own, for the writer that was admitted with its `load`.
/// The batch is not empty.
fn apply(
    store: &Store,
    writer: &mut Writer,
    batch: Option<&mut WriteBatch>,
    load: Load,
) -> Result<()> {
    let batch = batch.unwrap_or(&mut writer.batch);
    store.health.guard(|| {
        let (views, first_seq) = (store.timeline.views(), store.timeline.published() + 1);
        let log = writer.log.as_ref().ok_or(Error::ReadOnly)?;
        let memtable_of = |id| {
            views
                .with_id(id)
                .expect("only a writer drops a keyspace")
                .active()
        };
        if load.counted_bytes() >= RESERVE_FROM_BYTES {
            let mut reservations = reservations(batch.writes(first_seq)).into_iter();
            if !reservations.all(|(id, writes)| memtable_of(id).reserve(writes)) {
                return Err(Error::out_of_memory(store.dir.path()));
            }
        }
        writer.allowance.spend(load.logged_bytes());
        if let Err(error) = log.append(batch, first_seq, writer.allowance.ahead) {
            // The disk may have filled since it was last measured.
            writer.allowance = Allowance::default();
            log.failure().inspect(|failure| store.health.halt(failure));
            return Err(error);
        }
        for (id, entry) in batch.writes(first_seq).take(load.writes) {
            // The log has the batch, so failing now leaves memory and disk at odds.
            writer.buffered_bytes += store.health.halt_on_error(memtable_of(id).insert(entry))?;
        }
        store.timeline.publish(first_seq + load.writes as u64 - 1);
        Ok(())
    })
}

/// The memory that `writes` need in each keyspace's memtable.
fn reservations(writes: Writes<'_>) -> BTreeMap<KeyspaceId, Reservation> {
    let mut reservations = BTreeMap::<_, Reservation>::new();
    for (id, entry) in writes {
        reservations.entry(id).or_default().add(entry);
    }
    reservations
}
