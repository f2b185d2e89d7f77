//! A batch that is being put together, packed as the log will hold it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::store::Store;
use super::throttle::{self, Load, Part};
use super::write::{self, Write};
use crate::base::entry::{KeyspaceId, Kind};
use crate::base::error::{Error, Result};
use crate::base::limits::{MAX_BATCH_BYTES, check_entry, check_size};
use crate::base::options::Durability;
use crate::tree::view::Tree;
use crate::wal::{LoggedWrite, MAX_WRITE_OVERHEAD_BYTES, Writes};

#[derive(Default)]
pub(crate) struct WriteBatch {
    encoded: Vec<u8>,
    /// Each keyspace, with the number of writes to it and the size of their keys and values.
    parts: BTreeMap<KeyspaceId, (Arc<Tree>, usize, usize)>,
    /// What it counts against [`MAX_BATCH_BYTES`].
    bytes: usize,
    has_puts: bool,
}

impl WriteBatch {
    /// Adds a put or, with `None`, a delete.
    pub fn add(
        &mut self,
        store: &Store,
        tree: &Arc<Tree>,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        let (kind, value) = Kind::of(value);
        check_entry(key, value)?;
        let bytes = key.len() + value.len();
        self.bytes += bytes + MAX_WRITE_OVERHEAD_BYTES;
        check_size("batch", self.bytes, MAX_BATCH_BYTES)?;
        let reserved = self.encoded.try_reserve(bytes + MAX_WRITE_OVERHEAD_BYTES);
        reserved.map_err(|_| Error::out_of_memory(store.dir.path()))?;

        let keyspace = tree.id;
        LoggedWrite {
            keyspace,
            key,
            kind,
            value,
        }
        .encode(&mut self.encoded);
        let part = self
            .parts
            .entry(keyspace)
            .or_insert_with(|| (tree.clone(), 0, 0));
        (part.1, part.2) = (part.1 + 1, part.2 + bytes);
        self.has_puts |= kind != Kind::Tombstone;
        Ok(())
    }

    pub fn commit(&self, store: &Store, durability: Durability) -> Result<()> {
        let parts = self.parts.values();
        let parts: Vec<_> = parts
            .map(|&(ref tree, writes, bytes)| Part {
                tree,
                writes,
                bytes,
            })
            .collect();
        let load = Load {
            parts: &parts,
            only_deletes: !self.has_puts,
        };
        let writes = Writes::new(&self.encoded).map(|write| Write {
            tree: &self.parts[&write.keyspace].0,
            key: write.key,
            kind: write.kind,
            value: write.value,
        });
        write::commit(
            store,
            throttle::admit(store, load)?,
            load,
            writes,
            durability,
        )
    }
}
