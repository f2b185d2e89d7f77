//! Writes ascending pairs straight into tables, and adds those to a keyspace as its newest run.
//!
//! The tables are written aside, with no lock. Their entries store no sequence number, so the one
//! that the commit gives them in the manifest holds for all.

use std::slice;
use std::sync::Arc;

use super::admission::{self, Load};
use super::{keyspaces, room};
use crate::base::entry::Entry;
use crate::base::error::{Error, Result};
use crate::base::write::Write;
use crate::engine::store::Store;
use crate::engine::tuning::{LAST_FLUSH_BYTES, MAX_EARLY_FLUSHES};
use crate::engine::{flush, logs};
use crate::table::{TableMeta, TableSettings};
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::keyspace::Identity;
use crate::tree::run::Output;

/// Dropping it uncommitted removes its tables.
pub(crate) struct Ingestion<'a> {
    store: &'a Store,
    identity: &'a Arc<Identity>,
    output: Output<'a>,
    settings: TableSettings,
    pairs: u64,
    /// The size that the output may reach before the disk's free space is looked at again.
    allowed_bytes: u64,
    /// Where a value is put together with its deadline.
    scratch: Vec<u8>,
}

impl<'a> Ingestion<'a> {
    pub fn start(store: &'a Store, identity: &'a Arc<Identity>) -> Result<Self> {
        store.health.check_writable()?;
        let options = store.timeline.views().get(identity)?.meta.options.clone();
        let settings = TableSettings {
            // Only a repair without the manifest goes by this.
            base_seq: store.timeline.published() + 1,
            ..table_settings(identity.id, &options, &Placement::NEW_RUN)
        };
        Ok(Self {
            store,
            identity,
            output: store
                .files
                .output(store.disk_budget(&store.state()).sizes.table_bytes),
            settings,
            pairs: 0,
            allowed_bytes: 0,
            scratch: Vec::new(),
        })
    }

    pub fn add(&mut self, put: Write<'_>) -> Result<()> {
        let (key, bytes) = (put.key, (put.key.len() + put.stored_len()) as u64);
        self.pairs += 1;
        if let Some(last) = self.output.last_key().filter(|&last| last >= key) {
            return Err(out_of_order(self.pairs, key, last));
        }
        if self.output.bytes() + bytes >= self.allowed_bytes {
            self.store.health.check_writable()?;
            let allowance = room::allowance(self.store, bytes.max(1), true)?;
            self.allowed_bytes = self.output.bytes() + allowance.for_puts;
        }
        let (seq, kind) = (self.settings.base_seq, put.kind);
        let entry = Entry {
            key,
            seq,
            kind,
            value: put.stored(&mut self.scratch),
        };
        self.output.add(entry, &self.settings)
    }

    /// Makes the tables durable, and adds them to nothing. The caller must list or remove their files.
    pub fn set_aside(mut self) -> Result<Vec<TableMeta>> {
        self.output.end_table()?;
        let run = self.output.take_run();
        self.output.finish().map(|()| run)
    }

    pub fn commit(mut self) -> Result<()> {
        let (store, identity) = (self.store, self.identity);
        if self.pairs == 0 {
            return Ok(());
        }
        self.output.end_table()?;
        self.output.sync()?;
        // A new run waits for compaction as a write does.
        let load = Load {
            has_puts: true,
            ..Load::default()
        };
        drop(admission::admit(store, slice::from_ref(identity), load)?);

        // A lookup stops at its first answer, so an older write in a memtable would hide the new run.
        let has_unflushed = || -> Result<_> {
            Ok(!store
                .timeline
                .views()
                .get(identity)?
                .used_memtables()
                .is_empty())
        };
        for _ in 0..MAX_EARLY_FLUSHES {
            let is_large = store.writer.lock().buffered_bytes > LAST_FLUSH_BYTES;
            if has_unflushed()? && (is_large || !store.state().immutable.is_empty()) {
                flush::flush_all(store)?;
            }
        }
        // Syncing now leaves little to sync while writers wait.
        logs::sync(store)?;
        let flusher = store.flusher.lock();
        let mut writer = store.writer.lock();
        if has_unflushed()? {
            flush::flush_all_locked(store, &flusher, &mut writer)?;
        }

        let seq = keyspaces::prepare_change(store, &writer)?;
        let tables = store.files.run_at(self.output.take_run(), seq);
        self.output.finish()?;
        let committed = store.commit_manifest(&tables, |manifest| {
            manifest.last_seq = seq;
            if let Some(keyspace) = manifest.keyspaces.get_mut(&identity.id) {
                keyspace.add_run(tables.clone());
            }
        });
        drop((tables, writer));
        store.delete_obsolete();
        committed
    }
}

#[cold]
fn out_of_order(pair: u64, key: &[u8], last: &[u8]) -> Error {
    const SHOWN_BYTES: usize = 64;
    let relation = if key == last {
        "repeats"
    } else {
        "sorts before"
    };
    let [key, last] = [key, last].map(|key| key[..key.len().min(SHOWN_BYTES)].escape_ascii());
    Error::invalid(format!(
        "keys to ingest must ascend, but that of pair {pair}, \"{key}\", {relation} \"{last}\""
    ))
}
