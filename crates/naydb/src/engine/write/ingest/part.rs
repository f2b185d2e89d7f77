//! Writes one part of an ingestion: ascending puts, into tables and with none of the store's locks.

use std::mem;

use super::dictionaries::Dictionaries;
use super::window::Window;
use crate::base::entry::Entry;
use crate::base::error::{Error, Result};
use crate::base::options::Compression;
use crate::base::write::Write;
use crate::engine::store::Store;
use crate::engine::tuning::MIN_WINDOW_VALUE_BYTES;
use crate::engine::write::room;
use crate::table::{TableMeta, TableSettings};
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::run::Output;

/// Dropping it unfinished removes its tables.
pub(crate) struct PartWriter<'a> {
    store: &'a Store,
    dictionaries: &'a Dictionaries,
    window: Window,
    output: Output<'a>,
    table_bytes: u64,
    settings: TableSettings,
    pairs: u64,
    /// The size that the output may reach before the disk's free space is looked at again.
    allowed_bytes: u64,
    /// Where a value is put together with its deadline.
    scratch: Vec<u8>,
}

impl<'a> PartWriter<'a> {
    pub fn start(store: &'a Store, dictionaries: &'a Dictionaries) -> Result<Self> {
        store.health.check_writable()?;
        let identity = &dictionaries.identity;
        let options = store.timeline.views().get(identity)?.meta.options.clone();
        let settings = TableSettings {
            // Only a repair without the manifest goes by this.
            base_seq: store.timeline.published() + 1,
            ..table_settings(identity.id, &options, &Placement::NEW_RUN)
        };
        let table_bytes = store.disk_budget(&store.state()).sizes.table_bytes;
        Ok(Self {
            store,
            dictionaries,
            window: match options.compression {
                Compression::Tokens => Window::default(),
                _ => Window::closed(),
            },
            output: store.files.output(table_bytes),
            table_bytes,
            settings,
            pairs: 0,
            allowed_bytes: 0,
            scratch: Vec::new(),
        })
    }

    pub fn add(&mut self, put: Write<'_>) -> Result<()> {
        self.pairs += 1;
        let last = self.window.last_key().or_else(|| self.output.last_key());
        if let Some(last) = last.filter(|&last| last >= put.key) {
            return Err(out_of_order(self.pairs, put.key, last));
        }
        let bytes = size_of_put(put);
        if !self.window.lets_pass(bytes) {
            if self.window.has_room_for(bytes) {
                let held = self.window.hold(put);
                return held.map_err(|_| Error::out_of_memory(self.store.dir.path()));
            }
            self.write_window(false)?;
        }
        self.write(put)
    }

    /// Makes the tables durable, and adds them to nothing. The caller must list or remove their files.
    pub fn finish(mut self) -> Result<Vec<TableMeta>> {
        self.write_window(self.output.bytes() == 0)?;
        self.output.end_table()?;
        let run = self.output.take_run();
        self.output.finish().map(|()| run)
    }

    /// Writes the entries that were held back, with a codec that suits them.
    #[cold]
    fn write_window(&mut self, is_whole_part: bool) -> Result<()> {
        let (mut window, mut has_changed) = (mem::take(&mut self.window), false);
        if window.value_bytes >= MIN_WINDOW_VALUE_BYTES {
            let (store, shared, old) = (self.store, self.dictionaries, &self.settings.codec);
            let new = match is_whole_part {
                true => shared.for_small_part(store, self.table_bytes, &window)?,
                false => shared.for_long_part(store, self.table_bytes, &window, old)?,
            };
            // Trying LZ4 in vain costs only time, which is not worth ending a table for.
            has_changed =
                new.dictionary_id() != old.dictionary_id() || new.tries_lz4 && !old.tries_lz4;
            if has_changed || self.output.is_between_tables() {
                self.output.end_table()?;
                self.settings.codec = new;
            }
        }
        window.puts().try_for_each(|put| self.write(put))?;
        window.start_gap(&self.settings.codec, has_changed);
        self.window = window;
        Ok(())
    }

    #[inline]
    fn write(&mut self, put: Write<'_>) -> Result<()> {
        let bytes = size_of_put(put);
        if self.output.bytes() + bytes >= self.allowed_bytes {
            self.store.health.check_writable()?;
            let allowance = room::allowance(self.store, bytes.max(1), true)?;
            self.allowed_bytes = self.output.bytes() + allowance.for_puts;
        }
        let entry = Entry {
            key: put.key,
            seq: self.settings.base_seq,
            kind: put.kind,
            value: put.stored(&mut self.scratch),
        };
        self.output.add(entry, &self.settings)
    }
}

#[inline]
fn size_of_put(put: Write<'_>) -> u64 {
    (put.key.len() + put.stored_len()) as u64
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
