//! Reads the manifests of formats 1 and 2, whose fields have fixed places. This is format 2, after the
//! version:
//!
//! ```text
//! body     = store:u64 last_seq next_file next_keyspace stall_micros list(log) list(keyspace)
//! log      = number synced_len version is_final:u8
//! keyspace = id name:sized cleared_at ingested_at options flush_bytes compaction_bytes list(run)
//!            list(range_table:table)
//! options  = filter:sized compression:sized filter_last_level:u8 prefix_len allocation:u8
//!            list(bits:f64) compression_level:i8 block_bytes
//! run      = level merges_down:u8 list(table)
//! table    = number bytes entries tombstones tombstone_streak shadowed_bytes max_seq id:u64
//!            smallest:sized largest:sized filter:sized filter_bytes predicted_rate:f64 prefix_len
//!            compression:u8 bits_per_key:f64 base_seq trimmed_bytes tombstone_bytes
//!            largest_entry_bytes overwritten checked_seq dead checked_range_seq applied_range_seq
//!            list(next_deadline) list(last_deadline)
//! ```
//!
//! Format 1 lacks `store`, `stall_micros`, `ingested_at`, `flush_bytes`, `compaction_bytes`,
//! `range_table` and `merges_down`. A `log` ends with `synced_len`, a `table` with `prefix_len` and
//! `options` with the bits. `filter` and `compression` are bytes: 0 none, 1 Bloom or LZ4, 2 OHBF.

use super::{Manifest, OpenTable, check_table, filter_bits_of, keyspace_name, tree_of};
use crate::base::clock::ClockRecord;
use crate::base::encoding::{Decoder, Format};
use crate::base::error::{Decoded, ensure};
use crate::base::limits::{MAX_AMOUNT, MAX_COUNTER};
use crate::base::options::{Compression, FilterKind, KeyspaceOptions};
use crate::table::{Prefixes, TableMeta};
use crate::tree::keyspace::{Identity, KeyspaceMeta, read_credit_after};
use crate::tree::run::Run;
use crate::wal::LogMeta;

pub(super) fn decode(body: &[u8], format: Format, open: OpenTable<'_>) -> Decoded<Manifest> {
    let (mut fields, is_v1) = (Decoder(body), format == Format::V1);
    let manifest = Manifest {
        store: (!is_v1).then(|| fields.u64()).transpose()?,
        last_seq: fields.varint_below(MAX_COUNTER)?,
        next_file: fields.varint_below(MAX_COUNTER)?,
        next_keyspace: fields.varint_below(MAX_COUNTER)?,
        stall_micros: decode_v2_counter(&mut fields, is_v1)?,
        clock: Some(ClockRecord::UNKNOWN),
        logs: fields.list(|fields| decode_log(fields, is_v1))?,
        keyspaces: super::by_id(fields.list(|fields| decode_keyspace(fields, is_v1, open))?)?,
    };
    fields.finish().map(|()| manifest)
}

fn decode_v2_counter(fields: &mut Decoder<'_>, is_v1: bool) -> Decoded<u64> {
    if is_v1 {
        return Ok(0);
    }
    fields.varint_below(MAX_COUNTER)
}

fn decode_log(fields: &mut Decoder<'_>, is_v1: bool) -> Decoded<LogMeta> {
    let (number, synced_len) = (fields.varint()?, fields.varint_below(MAX_AMOUNT)?);
    let (format, is_final) = if is_v1 {
        (Format::V1, false)
    } else {
        (Format::decode(fields.varint()?)?, fields.u8()? != 0)
    };
    ensure(format != Format::V3, "a log is newer than its manifest")?;
    Ok(LogMeta {
        synced_len,
        is_final,
        ..LogMeta::new(number, number, format)
    })
}

fn decode_keyspace(
    fields: &mut Decoder<'_>,
    is_v1: bool,
    open: OpenTable<'_>,
) -> Decoded<KeyspaceMeta> {
    let identity = Identity::new(
        fields.varint_below(MAX_AMOUNT)?,
        keyspace_name(fields.sized()?)?,
    );
    let cleared_at = fields.varint_below(MAX_COUNTER)?;
    let _ingested_at = decode_v2_counter(fields, is_v1)?;
    let options = decode_options(fields, is_v1)?;
    let flush_bytes = decode_v2_counter(fields, is_v1)?;
    let compaction_bytes = decode_v2_counter(fields, is_v1)?;
    let tables = |fields: &mut Decoder<'_>| fields.list(|it| decode_table(it, is_v1).map(open));
    let runs = fields.list(|fields| {
        let (level, merges_down) = (fields.size()?, !is_v1 && fields.u8()? != 0);
        let run = Run::new(level, tables(fields)?);
        Ok(Run { merges_down, ..run })
    })?;
    let range_tables = if is_v1 { Vec::new() } else { tables(fields)? };
    let tree = tree_of(runs, range_tables)?;
    Ok(KeyspaceMeta {
        identity,
        options,
        read_credit: read_credit_after(0, tree.bytes(), tree.bytes()),
        tree,
        cleared_at,
        flush_bytes,
        compaction_bytes,
    })
}

fn decode_filter(fields: &mut Decoder<'_>, is_v1: bool) -> Decoded<FilterKind> {
    if is_v1 {
        return FilterKind::decode_v1(fields.u8()?);
    }
    FilterKind::decode(fields.sized()?)
}

fn decode_options(fields: &mut Decoder<'_>, is_v1: bool) -> Decoded<KeyspaceOptions> {
    let mut options = KeyspaceOptions {
        filter: decode_filter(fields, is_v1)?,
        compression: if is_v1 {
            Compression::decode(fields.u8()?)?
        } else {
            Compression::named(fields.sized()?)?
        },
        filter_last_level: fields.u8()? != 0,
        prefix_len: fields.size()?,
        filter_bits: filter_bits_of(fields.u8()?.into(), &fields.list(Decoder::f64)?)?,
        ..KeyspaceOptions::new()
    };
    if !is_v1 {
        options.compression_level = i8::from_le_bytes(fields.array()?).into();
        options.block_bytes = fields.size()?;
    }
    Ok(options)
}

fn decode_table(fields: &mut Decoder<'_>, is_v1: bool) -> Decoded<TableMeta> {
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
        filter: decode_filter(fields, is_v1)?,
        filter_bytes: fields.varint_below(MAX_AMOUNT)?,
        predicted_rate: Some(fields.f64()?),
        prefixes: Prefixes {
            len: fields.size()?,
            delimiter: None,
        },
        compression: Compression::None,
        ..TableMeta::default()
    };
    if is_v1 {
        // These estimates only guide compaction.
        const TYPICAL_TOMBSTONE_BYTES: u64 = 24;
        table.tombstone_bytes = table.bytes.min(table.tombstones * TYPICAL_TOMBSTONE_BYTES);
        table.largest_entry_bytes = table.bytes;
        table.bits_per_key = (table.filter_bytes * 8) as f64 / table.entries.max(1) as f64;
        return check_table(table);
    }
    table.compression = Compression::decode(fields.u8()?)?;
    table.bits_per_key = fields.f64()?;
    table.base_seq = fields.varint_below(MAX_COUNTER)?;
    table.min_seq = table.base_seq;
    table.trimmed_bytes = fields.varint_below(MAX_AMOUNT)?;
    table.tombstone_bytes = fields.varint_below(MAX_AMOUNT)?;
    table.largest_entry_bytes = fields.varint_below(MAX_AMOUNT)?;
    table.garbage.overwritten = fields.varint()?;
    let checked_seq = fields.varint_below(MAX_COUNTER)?;
    table.garbage.dead = fields.varint()?;
    table.garbage.checked_seq = checked_seq.min(fields.varint()?);
    table.applied_range_seq = fields.varint_below(MAX_COUNTER)?;
    table.garbage.next_deadline = fields.list(Decoder::varint)?.pop();
    table.last_deadline = fields.list(Decoder::varint)?.pop();
    check_table(table)
}
