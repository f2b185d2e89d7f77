//! The manifest: which logs, keyspaces and tables make up the store.
//!
//! It is replaced whole, by rename, so it has no torn end that damage could pass for.

mod codec;
mod fields;
mod old_formats;

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use super::keyspace::{DEFAULT_KEYSPACE, DEFAULT_KEYSPACE_ID, KeyspaceMeta};
use super::range_table::RangeTable;
use super::run::Run;
use super::shape::Tree;
use crate::base::clock::ClockRecord;
use crate::base::encoding::{Format, random_id};
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::{Decoded, Error, Malformed, Result, ensure};
use crate::base::limits::{MAX_MANIFEST_BYTES, check_size};
use crate::base::options::{Compression, FilterBits, FilterKind, KeyspaceOptions};
use crate::fs::{Directory, FileName, Listing, OutFile};
use crate::table::{Table, TableCache, TableMeta};
use crate::wal::LogMeta;

/// Makes the table that a decoded manifest lists. It opens no file.
pub(crate) type OpenTable<'a> = &'a dyn Fn(TableMeta) -> Arc<Table>;

/// An open store keeps its manifest in this same form, and changes by editing a copy.
#[derive(Clone)]
pub(crate) struct Manifest {
    /// Random, and in each table's footer. Format 1 has none.
    pub store: Option<u64>,
    /// Every change up to this number is durable. The logs hold the later ones, without a gap.
    pub last_seq: SeqNo,
    pub next_file: u64,
    pub next_keyspace: KeyspaceId,
    /// How long writers have been held up, ever.
    pub stall_micros: u64,
    pub clock: Option<ClockRecord>,
    /// Oldest first.
    pub logs: Vec<LogMeta>,
    pub keyspaces: BTreeMap<KeyspaceId, KeyspaceMeta>,
}

impl Manifest {
    /// That of a new store.
    pub fn first() -> Self {
        let (name, options) = (DEFAULT_KEYSPACE.to_owned(), KeyspaceOptions::new());
        let default = KeyspaceMeta::empty(DEFAULT_KEYSPACE_ID, name, options);
        Self {
            store: Some(random_id()),
            last_seq: 0,
            next_file: 1,
            next_keyspace: DEFAULT_KEYSPACE_ID + 1,
            stall_micros: 0,
            clock: None,
            logs: Vec::new(),
            keyspaces: [(DEFAULT_KEYSPACE_ID, default)].into(),
        }
    }

    /// Whether a directory has one. `false` if a store may be created there, and an error if it
    /// holds something else.
    pub fn exists(dir: &Directory, listing: &Listing) -> Result<bool> {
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

    /// It has no range tombstones before [`read_range_tables`](Self::read_range_tables).
    pub fn read(dir: &Directory, cache: &Arc<TableCache>) -> Result<Self> {
        let (bytes, path) = (
            dir.read(FileName::Manifest)?,
            dir.path_of(FileName::Manifest),
        );
        Self::decode(&bytes, path, &|meta| Table::new(meta, cache))
    }

    pub fn decode(bytes: &[u8], path: PathBuf, open: OpenTable<'_>) -> Result<Self> {
        let (version, body) = codec::verify(bytes).map_err(|problem| problem.at(&path, 0))?;
        let decoded = match Format::decode(version.into()) {
            Err(_) if version > Format::CURRENT as u32 => Err(Malformed::NEEDS_NEWER),
            format => format.and_then(|format| Self::decode_body(body, format, open)),
        };
        match decoded.and_then(|manifest| manifest.check_built().map(|()| manifest)) {
            Err(Malformed::NEEDS_NEWER) => Err(Error::NewerFormat { path, version }),
            decoded => decoded.map_err(|problem| problem.at(&path, 0)),
        }
    }

    /// Passes over the checksum, magic and version, so nothing in the result is certain.
    pub fn decode_unverified(bytes: &[u8], open: OpenTable<'_>) -> Option<Self> {
        let body = bytes.get(codec::HEADER_BYTES..)?;
        let mut formats = Format::ALL.into_iter().rev();
        formats.find_map(|format| Self::decode_body(body, format, open).ok())
    }

    fn decode_body(body: &[u8], format: Format, open: OpenTable<'_>) -> Decoded<Self> {
        let manifest = match format {
            Format::V1 | Format::V2 => old_formats::decode(body, format, open)?,
            Format::V3 => codec::decode(body, open)?,
        };
        manifest.check().map(|()| manifest)
    }

    /// A checksum shows only that the bytes are as they were written.
    fn check(&self) -> Decoded<()> {
        let default = self.keyspaces.get(&DEFAULT_KEYSPACE_ID);
        let has_default = default.is_some_and(|it| it.identity.name == DEFAULT_KEYSPACE);
        ensure(has_default, "the default keyspace is not listed")?;
        let mut names = HashSet::new();
        for keyspace in self.keyspaces.values() {
            let is_new =
                keyspace.identity.id < self.next_keyspace && names.insert(&keyspace.identity.name);
            ensure(is_new, SHARED_KEYSPACE)?;
            ensure(keyspace.options.check_ranges().is_ok(), BAD_SETTINGS)?;
            ensure(
                keyspace.cleared_at <= self.last_seq,
                "a keyspace was cleared after the last change",
            )?;
        }
        let mut files = HashSet::new();
        ensure(
            self.files().all(|name| files.insert(name)),
            "a file is listed twice",
        )
    }

    /// A store that this build could read only in part is refused whole, before any job fails on it.
    fn check_built(&self) -> Decoded<()> {
        let chosen = self.keyspaces.values().map(|it| it.options.compression);
        let used = self.tables().map(|table| table.meta.compression);
        used.chain(chosen).try_for_each(Compression::check_built)
    }

    /// Loads the range tombstones. Those that the `known` manifest has loaded are not read again.
    pub fn read_range_tables(&mut self, known: Option<&Self>) -> Result<()> {
        let ids = |ranges: &RangeTable| ranges.files().map(|it| it.meta.id).collect::<Vec<_>>();
        for (id, KeyspaceMeta { tree, .. }) in &mut self.keyspaces {
            let known = known.and_then(|known| Some(&known.keyspaces.get(id)?.tree.ranges));
            *tree = match known.filter(|known| ids(known) == ids(&tree.ranges)) {
                _ if tree.ranges.files().next().is_none() => continue,
                Some(known) => tree.with_ranges(known.clone()),
                None => tree.with_ranges(tree.ranges.read()?),
            };
        }
        Ok(())
    }

    /// Removes the manifest of a copy that has failed, if it got one. Unless this succeeds the
    /// copy's files must stay, since a power loss could bring the manifest back without them.
    pub fn withdraw(dir: &Directory) -> Result<()> {
        if dir.contains(FileName::Manifest)? {
            dir.remove(FileName::Manifest)?;
            dir.sync()?;
        }
        Ok(())
    }

    /// Replaces the manifest, durably. The files that it lists must be durable already.
    pub fn write(&self, dir: &Directory) -> Result<()> {
        self.write_draft(dir)?;
        Self::install_draft(dir)
    }

    /// The first half of [`write`](Self::write), which changes nothing that a reader sees. Returns the size.
    pub fn write_draft(&self, dir: &Directory) -> Result<u64> {
        let bytes = codec::encode(self);
        check_size("manifest", bytes.len(), MAX_MANIFEST_BYTES as usize)?;
        let write = |draft: OutFile| draft.append(&bytes).and_then(|()| draft.sync());
        // An earlier failure may have been unable to remove its draft.
        let draft = dir.create(FileName::Draft).or_else(|error| {
            if error.io_kind() != ErrorKind::AlreadyExists {
                return Err(error);
            }
            dir.remove(FileName::Draft)?;
            dir.create(FileName::Draft)
        });
        write(draft?).inspect_err(|_| dir.discard(FileName::Draft))?;
        Ok(bytes.len() as u64)
    }

    /// The second half. After an error, nobody knows which manifest the disk holds.
    pub fn install_draft(dir: &Directory) -> Result<()> {
        dir.rename(FileName::Draft, FileName::Manifest)?;
        dir.sync()
    }

    /// The tables of all runs, and the range tables.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        let trees = self.keyspaces.values().map(|it| &it.tree);
        trees.flat_map(|tree| tree.tables().chain(tree.ranges.files()))
    }

    pub fn table_bytes(&self) -> u64 {
        self.tables().map(|table| table.meta.bytes).sum()
    }

    /// A file number that it has not given out, and that is above those of all `files`.
    pub fn next_file_after(&self, files: impl Iterator<Item = FileName>) -> u64 {
        let numbers = files.filter_map(|name| name.number()?.checked_add(1));
        numbers.fold(self.next_file, u64::max)
    }

    /// The logs and tables that it lists.
    pub fn files(&self) -> impl Iterator<Item = FileName> {
        let logs = self.logs.iter().map(|log| FileName::Log(log.number));
        logs.chain(
            self.tables()
                .map(|table| FileName::Table(table.meta.number)),
        )
    }
}

// What the decoders of all formats share.

const SHARED_KEYSPACE: &str = "two keyspaces share a number or a name";
const BAD_SETTINGS: &str = "a keyspace has impossible settings";

fn by_id(keyspaces: Vec<KeyspaceMeta>) -> Decoded<BTreeMap<KeyspaceId, KeyspaceMeta>> {
    let is_sorted = keyspaces.is_sorted_by(|a, b| a.identity.id < b.identity.id);
    ensure(is_sorted, SHARED_KEYSPACE)?;
    Ok(keyspaces
        .into_iter()
        .map(|it| (it.identity.id, it))
        .collect())
}

fn keyspace_name(bytes: &[u8]) -> Decoded<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| Malformed("a keyspace's name is not UTF-8"))
}

fn filter_bits_of(allocation: u64, figures: &[f64]) -> Decoded<FilterBits> {
    match (allocation, figures) {
        (0, &[bits]) => Ok(FilterBits::Average(bits)),
        (1, &[bits]) => Ok(FilterBits::Uniform(bits)),
        (2, bits) => Ok(FilterBits::PerLevel(bits.to_vec())),
        _ => Err(Malformed(BAD_SETTINGS)),
    }
}

fn tree_of(runs: Vec<Run>, range_tables: Vec<Arc<Table>>) -> Decoded<Arc<Tree>> {
    ensure(
        runs.iter().all(Run::is_in_order),
        "the tables of a run overlap",
    )?;
    Ok(Tree::new(runs, RangeTable::unread(range_tables)))
}

/// A negative `predicted_rate` stands for none.
fn check_table(mut table: TableMeta) -> Decoded<TableMeta> {
    let has_filter = table.filter != FilterKind::None;
    table.predicted_rate = table.predicted_rate.filter(|&it| has_filter && it >= 0.0);
    ensure(
        table.tombstones <= table.entries,
        "a table has more tombstones than entries",
    )?;
    ensure(
        table.smallest_key <= table.largest_key,
        "a table's key range is backwards",
    )?;
    Ok(table)
}
