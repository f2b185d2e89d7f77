//! The manifest: which logs, keyspaces and tables make up the store.
//!
//! ```text
//! manifest = checksum:u32 "naydbman" version:u32 last_seq next_file next_keyspace list(log) list(keyspace)
//! log      = number synced_len
//! keyspace = id name:sized cleared_at options list(level list(table))
//! options  = filter:u8 compression:u8 filter_last_level:u8 prefix_len allocation:u8 list(bits:f64)
//! table    = number bytes entries tombstones tombstone_streak shadowed_bytes max_seq id:u64
//!            smallest:sized largest:sized filter:u8 filter_bytes predicted_rate:f64 prefix_len
//! ```
//!
//! Other numbers are varints. It is replaced whole, by rename, so it has no torn end that damage
//! could pass for. The first three fields are the same in every version.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::base::encoding::{Decoder, Encode, FORMAT_VERSION, Salt};
use crate::base::error::{Decoded, Error, Malformed, Result, ensure};
use crate::base::key::{KeyspaceId, SeqNo};
use crate::base::limits::{MAX_AMOUNT, MAX_COUNTER, MAX_LEVELS};
use crate::base::options::{Compression, FilterBits, FilterKind, KeyspaceOptions};
use crate::fs::{Directory, FileName};
use crate::table::TableMeta;
use crate::tree::view::{DEFAULT_KEYSPACE, DEFAULT_KEYSPACE_ID};
use crate::wal::LogMeta;

const MAGIC: &[u8; 8] = b"naydbman";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Manifest {
    pub last_seq: SeqNo,
    pub next_file: u64,
    pub next_keyspace: KeyspaceId,
    /// Oldest first.
    pub logs: Vec<LogMeta>,
    /// By id, so the default keyspace is first.
    pub keyspaces: Vec<KeyspaceMeta>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct KeyspaceMeta {
    pub id: KeyspaceId,
    pub name: String,
    pub cleared_at: SeqNo,
    pub options: KeyspaceOptions,
    /// Newest first, each with its level.
    pub runs: Vec<(usize, Vec<TableMeta>)>,
}

impl Manifest {
    pub fn read(dir: &Directory) -> Result<Self> {
        Self::decode(
            &dir.read(FileName::Manifest)?,
            dir.path_of(FileName::Manifest),
        )
    }

    pub fn decode(bytes: &[u8], path: PathBuf) -> Result<Self> {
        match Self::decode_header(bytes).map_err(|problem| problem.at(&path, 0))? {
            (version, _) if version > FORMAT_VERSION => Err(Error::NewerFormat { path, version }),
            (_, body) => Self::decode_body(body).map_err(|problem| problem.at(&path, 0)),
        }
    }

    /// Passes over the checksum, magic and version, so nothing in the result is certain.
    pub fn decode_unverified(bytes: &[u8]) -> Decoded<Self> {
        let mut fields = Decoder(bytes);
        let _header = (fields.u32()?, fields.bytes(MAGIC.len())?, fields.u32()?);
        Self::decode_body(fields)
    }

    /// Replaces the manifest, durably. The files that it lists must be durable already.
    pub fn write(&self, dir: &Directory) -> Result<()> {
        let draft = dir.create(FileName::Draft)?;
        draft.append(&self.encode())?;
        draft.sync()?;
        drop(draft);
        dir.rename(FileName::Draft, FileName::Manifest)?;
        dir.sync()
    }

    /// The logs and tables that it lists.
    pub fn files(&self) -> impl Iterator<Item = FileName> {
        let tables = self
            .keyspaces
            .iter()
            .flat_map(|keyspace| &keyspace.runs)
            .flat_map(|(_, tables)| tables);
        self.logs
            .iter()
            .map(|log| FileName::Log(log.number))
            .chain(tables.map(|table| FileName::Table(table.number)))
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = [&[0; 4], &MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat();
        varints(
            &mut out,
            [self.last_seq, self.next_file, self.next_keyspace],
        );
        list(&mut out, &self.logs, |out, log| {
            varints(out, [log.number, log.synced_len])
        });
        list(&mut out, &self.keyspaces, |out, keyspace| {
            out.varint(keyspace.id);
            out.sized(keyspace.name.as_bytes());
            out.varint(keyspace.cleared_at);
            encode_options(out, &keyspace.options);
            list(out, &keyspace.runs, |out, (level, tables)| {
                out.varint(*level as u64);
                list(out, tables, encode_table);
            });
        });
        Salt::new(0, 0).seal(&mut out);
        out
    }

    fn decode_header(bytes: &[u8]) -> Decoded<(u32, Decoder<'_>)> {
        let mut fields = Decoder(Salt::new(0, 0).unseal(bytes, "the manifest fails its checksum")?);
        ensure(
            fields.array()? == *MAGIC,
            "the file does not start like a manifest",
        )?;
        Ok((fields.u32()?, fields))
    }

    fn decode_body(mut fields: Decoder<'_>) -> Decoded<Self> {
        let manifest = Self {
            last_seq: fields.varint_below(MAX_COUNTER)?,
            next_file: fields.varint_below(MAX_COUNTER)?,
            next_keyspace: fields.varint_below(MAX_COUNTER)?,
            logs: fields.list(|fields| {
                Ok(LogMeta {
                    number: fields.varint()?,
                    synced_len: fields.varint_below(MAX_AMOUNT)?,
                })
            })?,
            keyspaces: fields.list(decode_keyspace)?,
        };
        let has_default = manifest
            .keyspaces
            .first()
            .is_some_and(|first| first.id == DEFAULT_KEYSPACE_ID && first.name == DEFAULT_KEYSPACE);
        ensure(has_default, "the default keyspace is not listed")?;
        let ids = manifest.keyspaces.iter().map(|keyspace| keyspace.id);
        let names: HashSet<_> = manifest
            .keyspaces
            .iter()
            .map(|keyspace| &keyspace.name)
            .collect();
        ensure(
            ids.chain([manifest.next_keyspace])
                .is_sorted_by(|a, b| a < b)
                && names.len() == manifest.keyspaces.len(),
            "two keyspaces share a number or a name",
        )?;
        fields.finish().map(|()| manifest)
    }
}

fn varints<const N: usize>(out: &mut Vec<u8>, values: [u64; N]) {
    values.into_iter().for_each(|value| out.varint(value));
}

fn list<T>(out: &mut Vec<u8>, items: &[T], encode: impl Fn(&mut Vec<u8>, &T)) {
    out.varint(items.len() as u64);
    items.iter().for_each(|item| encode(out, item));
}

fn decode_keyspace(fields: &mut Decoder<'_>) -> Decoded<KeyspaceMeta> {
    let keyspace = KeyspaceMeta {
        id: fields.varint_below(MAX_AMOUNT)?,
        name: str::from_utf8(fields.sized()?)
            .map_err(|_| Malformed("a keyspace's name is not UTF-8"))?
            .to_owned(),
        cleared_at: fields.varint_below(MAX_COUNTER)?,
        options: decode_options(fields)?,
        runs: fields.list(|fields| Ok((fields.size()?, fields.list(decode_table)?)))?,
    };
    ensure(
        keyspace.runs.iter().filter(|(level, _)| *level > 0).count() < MAX_LEVELS,
        "there are too many levels",
    )?;
    let in_order =
        |tables: &[TableMeta]| tables.is_sorted_by(|a, b| a.largest_key < b.smallest_key);
    ensure(
        keyspace.runs.iter().all(|(_, tables)| in_order(tables)),
        "the tables of a run overlap",
    )?;
    Ok(keyspace)
}

fn encode_options(out: &mut Vec<u8>, options: &KeyspaceOptions) {
    out.extend([
        options.filter as u8,
        options.compression as u8,
        options.filter_last_level.into(),
    ]);
    out.varint(options.prefix_len as u64);
    out.push(match options.filter_bits {
        FilterBits::Average(_) => 0,
        FilterBits::Uniform(_) => 1,
        FilterBits::PerLevel(_) => 2,
    });
    list(out, options.filter_bits.figures(), |out, bits| {
        out.extend(bits.to_le_bytes())
    });
}

fn decode_options(fields: &mut Decoder<'_>) -> Decoded<KeyspaceOptions> {
    const PROBLEM: &str = "a keyspace has impossible settings";
    let options = KeyspaceOptions {
        filter: FilterKind::decode(fields.u8()?)?,
        compression: Compression::decode(fields.u8()?)?,
        filter_last_level: fields.u8()? != 0,
        prefix_len: fields.size()?,
        filter_bits: match (fields.u8()?, &fields.list(Decoder::f64)?[..]) {
            (0, &[bits]) => FilterBits::Average(bits),
            (1, &[bits]) => FilterBits::Uniform(bits),
            (2, bits) => FilterBits::PerLevel(bits.to_vec()),
            _ => return Err(Malformed(PROBLEM)),
        },
    };
    ensure(options.validate().is_ok(), PROBLEM).map(|()| options)
}

fn encode_table(out: &mut Vec<u8>, table: &TableMeta) {
    varints(
        out,
        [
            table.number,
            table.bytes,
            table.entries,
            table.tombstones,
            table.tombstone_streak,
            table.shadowed_bytes,
            table.max_seq,
        ],
    );
    out.extend(table.id.to_le_bytes());
    out.sized(&table.smallest_key);
    out.sized(&table.largest_key);
    out.push(table.filter as u8);
    out.varint(table.filter_bytes);
    out.extend(table.predicted_rate.to_le_bytes());
    out.varint(table.prefix_len as u64);
}

fn decode_table(fields: &mut Decoder<'_>) -> Decoded<TableMeta> {
    let table = TableMeta {
        number: fields.varint()?,
        bytes: fields.varint_below(MAX_AMOUNT)?,
        entries: fields.varint_below(MAX_AMOUNT)?,
        tombstones: fields.varint_below(MAX_AMOUNT)?,
        tombstone_streak: fields.varint_below(MAX_AMOUNT)?,
        shadowed_bytes: fields.varint_below(MAX_AMOUNT)?,
        max_seq: fields.varint_below(MAX_COUNTER)?,
        id: fields.u64()?,
        smallest_key: fields.sized()?.to_vec(),
        largest_key: fields.sized()?.to_vec(),
        filter: FilterKind::decode(fields.u8()?)?,
        filter_bytes: fields.varint_below(MAX_AMOUNT)?,
        predicted_rate: fields.f64()?,
        prefix_len: fields.size()?,
    };
    ensure(
        table.tombstones <= table.entries,
        "a table has more tombstones than entries",
    )?;
    ensure(
        table.smallest_key <= table.largest_key,
        "a table's key range is backwards",
    )
    .map(|()| table)
}
