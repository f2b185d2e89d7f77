//! The manifest's bytes.
//!
//! ```text
//! manifest = checksum:u32 "naydbman" version:u32 store:u64 last_seq next_file next_keyspace
//!            stall_micros list(log) list(keyspace)
//! log      = number synced_len version is_final:u8
//! keyspace = id name:sized cleared_at ingested_at options flush_bytes compaction_bytes list(run)
//!            list(range_table:table)
//! options  = filter:sized compression:sized filter_last_level:u8 prefix_len allocation:u8
//!            list(bits:f64) compression_level:i8 block_bytes
//! run      = level merges_down:u8 list(table)
//! table    = number bytes entries tombstones tombstone_streak shadowed_bytes max_seq id:u64
//!            smallest:sized largest:sized filter:sized filter_bytes predicted_rate:f64 prefix_len
//!            compression:u8 bits_per_key:f64 base_seq trimmed_bytes tombstone_bytes
//!            largest_entry_bytes survey applied_range_seq list(next_deadline) list(last_deadline)
//! survey   = hidden seq lapsed range_seq
//! ```
//!
//! The first three fields are the same in every format. [`Manifest`], [`LogMeta`] and [`TableMeta`]
//! say what most of the others mean.
//!
//! | Field | Meaning |
//! |---|---|
//! | `checksum` | Salted with file number 0 and offset 0 |
//! | `cleared_at` | Logged writes to the keyspace up to this sequence number are void |
//! | `ingested_at` | That of its latest ingestion. Logged writes to it up to here are in tables already |
//! | `range_table` | At most one: an uncompressed table with no filter. Runs hold no range tombstones |
//! | `merges_down` | A compaction has begun to merge the run with the next |
//! | `base_seq` | Takes precedence over the footer's, which for an ingested table says when the ingestion began |
//! | `filter` | `none`, `bloom`, `ohbf` or a custom filter's name. A negative `predicted_rate` stands for none |
//! | `compression` | `none`, `lz4` or `zstd`; as a byte, 0, 1 or 2 |
//! | `allocation` | 0 average, 1 uniform, 2 per level |
//!
//! Sequence numbers are below 2^59, and keyspace ids, sizes and counts below 2^48; larger ones are
//! damage.
//!
//! Format 1 lacks `store`, `stall_micros`, `ingested_at`, `flush_bytes`, `compaction_bytes`,
//! `range_table` and `merges_down`. A `log` ends with `synced_len`, a `table` with `prefix_len` and
//! `options` with the bits. `filter` and `compression` are bytes; filters are 0 none, 1 Bloom, 2 OHBF.

use std::collections::HashSet;

use super::{KeyspaceMeta, Manifest, RunMeta, Written};
use crate::base::encoding::{Decoder, Encode, Format, Salt};
use crate::base::error::{Decoded, Malformed, ensure};
use crate::base::limits::{MAX_AMOUNT, MAX_COUNTER};
use crate::base::options::{Compression, FilterBits, FilterKind, KeyspaceOptions};
use crate::table::TableMeta;
use crate::tree::view::{DEFAULT_KEYSPACE, DEFAULT_KEYSPACE_ID};
use crate::wal::LogMeta;

const MAGIC: &[u8; 8] = b"naydbman";
pub(super) const HEADER_BYTES: usize = 16;

pub(super) fn encode(manifest: &Manifest) -> Vec<u8> {
    let mut out = [&[0; 4], &MAGIC[..], &(Format::CURRENT as u32).to_le_bytes()].concat();
    out.extend(manifest.store.unwrap_or_default().to_le_bytes());
    out.varints([
        manifest.last_seq,
        manifest.next_file,
        manifest.next_keyspace,
        manifest.stall_micros,
    ]);
    out.list(&manifest.logs, |out, log| {
        out.varints([log.number, log.synced_len, log.format as u64]);
        out.push(log.is_final.into());
    });
    out.list(&manifest.keyspaces, |out, keyspace| {
        out.varint(keyspace.id);
        out.sized(keyspace.name.as_bytes());
        out.varints([keyspace.cleared_at, keyspace.ingested_at]);
        encode_options(out, &keyspace.options);
        out.varints([
            keyspace.written.flush_bytes,
            keyspace.written.compaction_bytes,
        ]);
        out.list(&keyspace.runs, |out, run| {
            out.varint(run.level as u64);
            out.push(run.merges_down.into());
            out.list(&run.tables, encode_table);
        });
        out.list(keyspace.range_table.as_slice(), encode_table);
    });
    Salt::new(0, 0).write_checksum(&mut out);
    out
}

/// Returns the version, and the bytes after it.
pub(super) fn verify(bytes: &[u8]) -> Decoded<(u32, &[u8])> {
    let mut fields = Decoder(Salt::new(0, 0).verify(bytes, "the manifest fails its checksum")?);
    ensure(
        fields.array()? == *MAGIC,
        "the file does not start like a manifest",
    )?;
    Ok((fields.u32()?, fields.0))
}

pub(super) fn decode(body: &[u8], format: Format) -> Decoded<Manifest> {
    let mut fields = Decoder(body);
    let manifest = Manifest {
        store: (format != Format::V1).then(|| fields.u64()).transpose()?,
        last_seq: fields.varint_below(MAX_COUNTER)?,
        next_file: fields.varint_below(MAX_COUNTER)?,
        next_keyspace: fields.varint_below(MAX_COUNTER)?,
        stall_micros: decode_counter(&mut fields, format)?,
        logs: fields.list(|fields| decode_log(fields, format))?,
        keyspaces: fields.list(|fields| decode_keyspace(fields, format))?,
    };
    let keyspaces = &manifest.keyspaces;
    let has_default = keyspaces
        .first()
        .is_some_and(|first| first.id == DEFAULT_KEYSPACE_ID && first.name == DEFAULT_KEYSPACE);
    ensure(has_default, "the default keyspace is not listed")?;
    let ids = keyspaces.iter().map(|keyspace| keyspace.id);
    let names: HashSet<_> = keyspaces.iter().map(|keyspace| &keyspace.name).collect();
    ensure(
        ids.chain([manifest.next_keyspace])
            .is_sorted_by(|a, b| a < b)
            && names.len() == keyspaces.len(),
        "two keyspaces share a number or a name",
    )?;
    ensure(
        keyspaces
            .iter()
            .all(|it| it.cleared_at.max(it.ingested_at) <= manifest.last_seq),
        "a keyspace was cleared or filled after the last change",
    )?;
    let mut files = HashSet::new();
    ensure(
        manifest.files().all(|name| files.insert(name)),
        "a file is listed twice",
    )?;
    fields.finish().map(|()| manifest)
}

/// One that format 1 does not keep.
fn decode_counter(fields: &mut Decoder<'_>, format: Format) -> Decoded<u64> {
    match format {
        Format::V1 => Ok(0),
        Format::V2 => fields.varint_below(MAX_COUNTER),
    }
}

/// A list of at most one.
fn decode_optional<'a, T>(
    fields: &mut Decoder<'a>,
    item: impl FnMut(&mut Decoder<'a>) -> Decoded<T>,
) -> Decoded<Option<T>> {
    let mut list = fields.list(item)?;
    ensure(list.len() <= 1, "a field is repeated").map(|()| list.pop())
}

fn decode_log(fields: &mut Decoder<'_>, format: Format) -> Decoded<LogMeta> {
    let (number, synced_len) = (fields.varint()?, fields.varint_below(MAX_AMOUNT)?);
    let (format, is_final) = match format {
        Format::V1 => (Format::V1, false),
        Format::V2 => (Format::decode(fields.varint()?)?, fields.u8()? != 0),
    };
    Ok(LogMeta {
        number,
        format,
        synced_len,
        is_final,
    })
}

fn decode_keyspace(fields: &mut Decoder<'_>, format: Format) -> Decoded<KeyspaceMeta> {
    let keyspace = KeyspaceMeta {
        id: fields.varint_below(MAX_AMOUNT)?,
        name: str::from_utf8(fields.sized()?)
            .map_err(|_| Malformed("a keyspace's name is not UTF-8"))?
            .to_owned(),
        cleared_at: fields.varint_below(MAX_COUNTER)?,
        ingested_at: decode_counter(fields, format)?,
        options: decode_options(fields, format)?,
        written: Written {
            flush_bytes: decode_counter(fields, format)?,
            compaction_bytes: decode_counter(fields, format)?,
        },
        runs: fields.list(|fields| {
            Ok(RunMeta {
                level: fields.size()?,
                merges_down: format != Format::V1 && fields.u8()? != 0,
                tables: fields.list(|fields| decode_table(fields, format))?,
            })
        })?,
        range_table: match format {
            Format::V1 => None,
            Format::V2 => decode_optional(fields, |fields| decode_table(fields, format))?,
        },
    };
    let in_order =
        |tables: &[TableMeta]| tables.is_sorted_by(|a, b| a.largest_key < b.smallest_key);
    ensure(
        keyspace.runs.iter().all(|run| in_order(&run.tables)),
        "the tables of a run overlap",
    )?;
    Ok(keyspace)
}

fn encode_options(out: &mut Vec<u8>, options: &KeyspaceOptions) {
    out.sized(options.filter.name().as_bytes());
    out.sized(options.compression.name().as_bytes());
    out.push(options.filter_last_level.into());
    out.varint(options.prefix_len as u64);
    out.push(match options.filter_bits {
        FilterBits::Average(_) => 0,
        FilterBits::Uniform(_) => 1,
        FilterBits::PerLevel(_) => 2,
    });
    out.list(options.filter_bits.figures(), |out, bits| {
        out.extend(bits.to_le_bytes())
    });
    out.extend((options.compression_level as i8).to_le_bytes());
    out.varint(options.block_bytes as u64);
}

fn decode_filter(fields: &mut Decoder<'_>, format: Format) -> Decoded<FilterKind> {
    match format {
        Format::V1 => FilterKind::decode_v1(fields.u8()?),
        Format::V2 => FilterKind::decode(fields.sized()?),
    }
}

fn decode_options(fields: &mut Decoder<'_>, format: Format) -> Decoded<KeyspaceOptions> {
    const PROBLEM: &str = "a keyspace has impossible settings";
    let filter = decode_filter(fields, format)?;
    let mut options = KeyspaceOptions {
        compression: match format {
            Format::V1 => Compression::decode(fields.u8()?)?,
            Format::V2 => Compression::named(fields.sized()?)?,
        },
        filter_last_level: fields.u8()? != 0,
        prefix_len: fields.size()?,
        filter_bits: match (fields.u8()?, &fields.list(Decoder::f64)?[..]) {
            (0, &[bits]) => FilterBits::Average(bits),
            (1, &[bits]) => FilterBits::Uniform(bits),
            (2, bits) => FilterBits::PerLevel(bits.to_vec()),
            _ => return Err(Malformed(PROBLEM)),
        },
        ..KeyspaceOptions::new().filter(filter)
    };
    if format != Format::V1 {
        options.compression_level = i8::from_le_bytes(fields.array()?).into();
        options.block_bytes = fields.size()?;
    }
    ensure(options.check_ranges().is_ok(), PROBLEM).map(|()| options)
}

fn encode_table(out: &mut Vec<u8>, table: &TableMeta) {
    out.varints([
        table.number,
        table.bytes,
        table.entries,
        table.tombstones,
        table.tombstone_streak,
        table.shadowed_bytes,
        table.max_seq,
    ]);
    out.extend(table.id.to_le_bytes());
    out.sized(&table.smallest_key);
    out.sized(&table.largest_key);
    out.sized(table.filter.name().as_bytes());
    out.varint(table.filter_bytes);
    out.extend(table.predicted_rate.unwrap_or(-1.0).to_le_bytes());
    out.varint(table.prefix_len as u64);
    out.push(table.compression as u8);
    out.extend(table.bits_per_key.to_le_bytes());
    out.varints([
        table.base_seq,
        table.trimmed_bytes,
        table.tombstone_bytes,
        table.largest_entry_bytes,
        table.survey.hidden,
        table.survey.seq,
        table.survey.lapsed,
        table.survey.range_seq,
        table.applied_range_seq,
    ]);
    for deadline in [table.survey.next_deadline, table.last_deadline] {
        out.list(deadline.as_slice(), |out, &deadline| out.varint(deadline));
    }
}

fn decode_table(fields: &mut Decoder<'_>, format: Format) -> Decoded<TableMeta> {
    let mut table = TableMeta {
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
        filter: decode_filter(fields, format)?,
        filter_bytes: fields.varint_below(MAX_AMOUNT)?,
        predicted_rate: Some(fields.f64()?).filter(|&rate| rate >= 0.0),
        prefix_len: fields.size()?,
        ..TableMeta::default()
    };
    match format {
        Format::V1 => estimate_what_v1_lacks(&mut table),
        Format::V2 => {
            table.compression = Compression::decode(fields.u8()?)?;
            table.bits_per_key = fields.f64()?;
            table.base_seq = fields.varint_below(MAX_COUNTER)?;
            table.trimmed_bytes = fields.varint_below(MAX_AMOUNT)?;
            table.tombstone_bytes = fields.varint_below(MAX_AMOUNT)?;
            table.largest_entry_bytes = fields.varint_below(MAX_AMOUNT)?;
            table.survey.hidden = fields.varint()?;
            table.survey.seq = fields.varint_below(MAX_COUNTER)?;
            table.survey.lapsed = fields.varint()?;
            table.survey.range_seq = fields.varint_below(MAX_COUNTER)?;
            table.applied_range_seq = fields.varint_below(MAX_COUNTER)?;
            table.survey.next_deadline = decode_optional(fields, Decoder::varint)?;
            table.last_deadline = decode_optional(fields, Decoder::varint)?;
        }
    }
    if table.filter == FilterKind::None {
        table.predicted_rate = None;
    }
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

/// These only guide compaction.
fn estimate_what_v1_lacks(table: &mut TableMeta) {
    const TYPICAL_TOMBSTONE_BYTES: u64 = 24;
    table.tombstone_bytes = table.bytes.min(table.tombstones * TYPICAL_TOMBSTONE_BYTES);
    table.largest_entry_bytes = table.bytes;
    table.bits_per_key = (table.filter_bytes * 8) as f64 / table.entries.max(1) as f64;
}
