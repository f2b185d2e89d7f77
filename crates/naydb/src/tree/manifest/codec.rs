//! The manifest's bytes.
//!
//! ```text
//! manifest = checksum:u32 "naydbman" version:u32 fields
//! ```
//!
//! The first three items are the same in every format. The checksum is salted with file number 0 and
//! offset 0. The rest is [tagged fields](super::fields), and the `encode_` functions below are their
//! grammar: each line gives a field's tag and the value that it holds. A tag never changes its meaning.
//!
//! A random id or an `f64` is 8 little-endian bytes, except that a dictionary's id is a number. Filters
//! and compressions go by name. Sequence numbers, file numbers and running totals are below 2^59, and
//! keyspace ids, sizes and counts below 2^48; larger ones are damage.
//!
//! In formats 1 and 2, the fields have [fixed places](super::old_formats).

use std::sync::Arc;

use super::fields::{FieldReader, FieldWriter};
use super::{Manifest, OpenTable, check_table, filter_bits_of, keyspace_name, tree_of};
use crate::base::clock::ClockRecord;
use crate::base::encoding::{Decoder, Format, Salt};
use crate::base::error::{Decoded, ensure};
use crate::base::limits::{MAX_AMOUNT, MAX_COUNTER, MAX_KEY_BYTES};
use crate::base::options::{Compression, FilterBits, FilterKind, KeyspaceOptions};
use crate::table::{Garbage, Prefixes, Table, TableMeta};
use crate::tree::keyspace::{Identity, KeyspaceMeta};
use crate::tree::run::Run;
use crate::wal::LogMeta;

const MAGIC: &[u8; 8] = b"naydbman";
pub(super) const HEADER_BYTES: usize = 16;

/// Any size that is held in a `usize` is at most that of a key.
const SIZE_LIMIT: u64 = MAX_KEY_BYTES as u64 + 1;

pub(super) fn encode(manifest: &Manifest) -> Vec<u8> {
    let header = [&[0; 4], &MAGIC[..], &(Format::CURRENT as u32).to_le_bytes()].concat();
    let mut out = FieldWriter(header);
    out.bytes(1, &manifest.store.unwrap_or_default().to_le_bytes());
    out.number(2, manifest.last_seq);
    out.number(3, manifest.next_file);
    out.number(4, manifest.next_keyspace);
    out.number(5, manifest.stall_micros);
    out.optional(6, manifest.clock.map(|clock| clock.trusted));
    out.optional(7, manifest.clock.map(|clock| clock.on_probation));
    out.list(8, &manifest.logs, encode_log);
    out.list(9, manifest.keyspaces.values(), encode_keyspace);
    Salt::new(0, 0).write_checksum(&mut out.0);
    out.0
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

pub(super) fn decode(body: &[u8], open: OpenTable<'_>) -> Decoded<Manifest> {
    FieldReader::read(body, |fields| {
        let clock = fields.optional(6)?.zip(fields.optional(7)?);
        Ok(Manifest {
            store: Some(Decoder(fields.bytes(1)?).u64()?),
            last_seq: fields.number(2, MAX_COUNTER)?,
            next_file: fields.number(3, MAX_COUNTER)?,
            next_keyspace: fields.number(4, MAX_COUNTER)?,
            stall_micros: fields.number(5, MAX_COUNTER)?,
            clock: clock.map(|(trusted, on_probation)| ClockRecord {
                trusted,
                on_probation,
            }),
            logs: fields.list(8, decode_log)?,
            keyspaces: super::by_id(fields.list(9, |it| decode_keyspace(it, open))?)?,
        })
    })
}

fn encode_log(out: &mut FieldWriter, log: &LogMeta) {
    out.number(1, log.number);
    out.bytes(2, &log.id.to_le_bytes());
    out.number(3, log.format as u64);
    out.number(4, log.synced_len);
    out.number(5, log.is_final.into());
}

fn decode_log(fields: &mut FieldReader<'_>) -> Decoded<LogMeta> {
    let log = LogMeta {
        number: fields.number(1, MAX_COUNTER)?,
        id: Decoder(fields.bytes(2)?).u64()?,
        format: Format::decode(fields.number(3, MAX_AMOUNT)?)?,
        synced_len: fields.number(4, MAX_AMOUNT)?,
        is_final: fields.number(5, 2)? == 1,
    };
    ensure(log.synced_len >= log.start(), "a log ends before it starts").map(|()| log)
}

fn encode_keyspace(out: &mut FieldWriter, keyspace: &KeyspaceMeta) {
    out.number(1, keyspace.identity.id);
    out.bytes(2, keyspace.identity.name.as_bytes());
    out.list(3, [&keyspace.options], encode_options);
    out.number(4, keyspace.cleared_at);
    out.number(5, keyspace.flush_bytes);
    out.number(6, keyspace.compaction_bytes);
    out.number(7, keyspace.read_credit);
    out.list(8, keyspace.tree.runs(), encode_run);
    out.list(9, keyspace.tree.ranges.files(), encode_table);
}

fn decode_keyspace(fields: &mut FieldReader<'_>, open: OpenTable<'_>) -> Decoded<KeyspaceMeta> {
    let runs = fields.list(8, |it| decode_run(it, open))?;
    let range_tables = fields.list(9, |it| decode_table(it).map(open))?;
    Ok(KeyspaceMeta {
        identity: Identity::new(
            fields.number(1, MAX_AMOUNT)?,
            keyspace_name(fields.bytes(2)?)?,
        ),
        options: FieldReader::read(fields.bytes(3)?, decode_options)?,
        cleared_at: fields.number(4, MAX_COUNTER)?,
        flush_bytes: fields.number(5, MAX_COUNTER)?,
        compaction_bytes: fields.number(6, MAX_COUNTER)?,
        read_credit: fields.number(7, MAX_COUNTER)?,
        tree: tree_of(runs, range_tables)?,
    })
}

fn encode_options(out: &mut FieldWriter, options: &KeyspaceOptions) {
    let allocation = match options.filter_bits {
        FilterBits::Average(_) => 0,
        FilterBits::Uniform(_) => 1,
        FilterBits::PerLevel(_) => 2,
    };
    let figures = options.filter_bits.figures().iter();
    let figures: Vec<_> = figures.flat_map(|bits| bits.to_le_bytes()).collect();
    out.bytes(1, options.filter.name().as_bytes());
    out.number(2, allocation);
    out.bytes(3, &figures);
    out.number(4, options.filter_last_level.into());
    out.number(5, options.prefix_len as u64);
    out.bytes(6, options.compression.name().as_bytes());
    out.bytes(7, &(options.compression_level as i8).to_le_bytes());
    out.number(8, options.block_bytes as u64);
    out.bytes(9, options.prefix_delimiter.as_slice());
}

fn decode_options(fields: &mut FieldReader<'_>) -> Decoded<KeyspaceOptions> {
    let figures = fields.bytes(3)?.as_chunks().0.iter();
    let figures: Vec<_> = figures.map(|&bits| f64::from_le_bytes(bits)).collect();
    Ok(KeyspaceOptions {
        filter: FilterKind::decode(fields.bytes(1)?)?,
        filter_bits: filter_bits_of(fields.number(2, MAX_AMOUNT)?, &figures)?,
        filter_last_level: fields.number(4, 2)? == 1,
        prefix_len: fields.number(5, SIZE_LIMIT)? as usize,
        compression: Compression::named(fields.bytes(6)?)?,
        compression_level: i8::from_le_bytes(Decoder(fields.bytes(7)?).array()?).into(),
        block_bytes: fields.number(8, SIZE_LIMIT)? as usize,
        prefix_delimiter: fields.bytes(9)?.first().copied(),
    })
}

fn encode_run(out: &mut FieldWriter, run: &Run) {
    out.number(1, run.level as u64);
    out.number(2, run.merges_down.into());
    out.list(3, run.tables.iter(), encode_table);
}

fn decode_run(fields: &mut FieldReader<'_>, open: OpenTable<'_>) -> Decoded<Run> {
    let tables = fields.list(3, |it| decode_table(it).map(open))?;
    Ok(Run {
        merges_down: fields.number(2, 2)? == 1,
        ..Run::new(fields.number(1, SIZE_LIMIT)? as usize, tables)
    })
}

/// The parts of `garbage` that concern snapshots are left out, since no snapshot outlives its process.
fn encode_table(out: &mut FieldWriter, table: &Arc<Table>) {
    let table = &table.meta;
    out.number(1, table.number);
    out.bytes(2, &table.id.to_le_bytes());
    out.number(3, table.bytes);
    out.number(4, table.entries);
    out.number(5, table.tombstones);
    out.number(6, table.tombstone_streak);
    out.number(7, table.tombstone_bytes);
    out.number(8, table.shadowed_bytes);
    out.number(9, table.largest_entry_bytes);
    out.number(10, table.base_seq);
    out.number(11, table.min_seq);
    out.number(12, table.max_seq);
    out.number(13, table.applied_range_seq);
    out.optional(14, table.last_deadline);
    out.bytes(15, &table.smallest_key);
    out.bytes(16, &table.largest_key);
    out.number(17, table.trimmed_bytes);
    out.bytes(18, table.compression.name().as_bytes());
    out.bytes(19, table.filter.name().as_bytes());
    out.number(20, table.filter_bytes);
    out.bytes(21, &table.bits_per_key.to_le_bytes());
    out.bytes(22, &table.predicted_rate.unwrap_or(-1.0).to_le_bytes());
    out.number(23, table.prefixes.len as u64);
    out.number(24, table.garbage.overwritten);
    out.number(25, table.garbage.dead);
    out.number(26, table.garbage.checked_seq);
    out.optional(27, table.garbage.next_deadline);
    out.bytes(28, table.prefixes.delimiter.as_slice());
    out.number(29, table.saved_bytes);
    out.number(30, table.dictionary_id);
}

fn decode_table(fields: &mut FieldReader<'_>) -> Decoded<TableMeta> {
    check_table(TableMeta {
        number: fields.number(1, MAX_COUNTER)?,
        id: Decoder(fields.bytes(2)?).u64()?,
        bytes: fields.number(3, MAX_AMOUNT)?,
        entries: fields.number(4, MAX_AMOUNT)?,
        tombstones: fields.number(5, MAX_AMOUNT)?,
        tombstone_streak: fields.number(6, MAX_AMOUNT)?,
        tombstone_bytes: fields.number(7, MAX_AMOUNT)?,
        shadowed_bytes: fields.number(8, MAX_AMOUNT)?,
        largest_entry_bytes: fields.number(9, MAX_AMOUNT)?,
        base_seq: fields.number(10, MAX_COUNTER)?,
        min_seq: fields.number(11, MAX_COUNTER)?,
        max_seq: fields.number(12, MAX_COUNTER)?,
        applied_range_seq: fields.number(13, MAX_COUNTER)?,
        last_deadline: fields.optional(14)?,
        smallest_key: fields.bytes(15)?.to_vec(),
        largest_key: fields.bytes(16)?.to_vec(),
        trimmed_bytes: fields.number(17, MAX_AMOUNT)?,
        compression: Compression::named(fields.bytes(18)?)?,
        filter: FilterKind::decode(fields.bytes(19)?)?,
        filter_bytes: fields.number(20, MAX_AMOUNT)?,
        bits_per_key: Decoder(fields.bytes(21)?).f64()?,
        predicted_rate: Some(Decoder(fields.bytes(22)?).f64()?),
        prefixes: Prefixes {
            len: fields.number(23, SIZE_LIMIT)? as usize,
            delimiter: fields.bytes(28)?.first().copied(),
        },
        saved_bytes: fields.number(29, MAX_AMOUNT)?,
        dictionary_id: fields.optional(30)?.unwrap_or(0),
        garbage: Garbage {
            overwritten: fields.optional(24)?.unwrap_or(0),
            dead: fields.optional(25)?.unwrap_or(0),
            checked_seq: fields.number(26, MAX_COUNTER)?,
            next_deadline: fields.optional(27)?,
            ..Garbage::default()
        },
    })
}
