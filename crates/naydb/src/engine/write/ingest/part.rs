//! Writes one part of an ingestion: ascending puts, straight into tables and with no lock.

use crate::base::entry::Entry;
use crate::base::error::{Error, Result};
use crate::base::write::Write;
use crate::engine::store::Store;
use crate::engine::write::room;
use crate::table::{TableMeta, TableSettings};
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::keyspace::Identity;
use crate::tree::run::Output;

/// Dropping it unfinished removes its tables.
pub(crate) struct PartWriter<'a> {
    store: &'a Store,
    output: Output<'a>,
    settings: TableSettings,
    pairs: u64,
    /// The size that the output may reach before the disk's free space is looked at again.
    allowed_bytes: u64,
    /// Where a value is put together with its deadline.
    scratch: Vec<u8>,
}

impl<'a> PartWriter<'a> {
    pub fn start(store: &'a Store, identity: &Identity) -> Result<Self> {
        store.health.check_writable()?;
        let options = store.timeline.views().get(identity)?.meta.options.clone();
        let settings = TableSettings {
            // Only a repair without the manifest goes by this.
            base_seq: store.timeline.published() + 1,
            ..table_settings(identity.id, &options, &Placement::NEW_RUN)
        };
        Ok(Self {
            store,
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
    pub fn finish(mut self) -> Result<Vec<TableMeta>> {
        self.output.end_table()?;
        let run = self.output.take_run();
        self.output.finish().map(|()| run)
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
