//! Keys drawn evenly from a table's bytes, so that a large value is drawn more often than a small
//! one. The share of them that newer writes hide is then the share of the bytes that is garbage,
//! whatever the sizes of the values.

use super::{TableMeta, TableReader};
use crate::base::clock::Timestamp;
use crate::base::entry::{Entry, Kind, SeqNo};
use crate::base::error::Result;
use crate::base::value::Key;

/// An entry without its value.
#[derive(Clone)]
pub(crate) struct Sample {
    pub key: Key,
    pub seq: SeqNo,
    pub kind: Kind,
    pub deadline: Option<Timestamp>,
}

impl Sample {
    fn of(entry: Entry<'_>) -> Self {
        Self {
            key: entry.key.into(),
            seq: entry.seq,
            kind: entry.kind,
            deadline: entry.deadline(),
        }
    }
}

/// The samples are the same on every open, since the manifest says which of them are garbage.
pub(super) fn draw(table: &TableReader, meta: &TableMeta) -> Result<Box<[Sample]>> {
    let data_start = table.span(0).start;
    let data_bytes = table.span(table.blocks() - 1).end - data_start;
    let position = |sample: u64| {
        // Even steps could fall in with a pattern, such as deletes of every second key.
        let chance = ohbf::hash([meta.number, sample].map(u64::to_le_bytes).as_flattened());
        data_start + (sample * data_bytes + chance % data_bytes) / meta.samples()
    };
    let offsets: Vec<_> = (0..meta.samples()).map(position).collect();
    let mut samples = Vec::with_capacity(offsets.len());
    for offsets in offsets.chunk_by(|&a, &b| table.block_at(a) == table.block_at(b)) {
        draw_from_block(table, offsets, &mut samples)?;
    }
    Ok(samples.into())
}

fn draw_from_block(table: &TableReader, offsets: &[u64], samples: &mut Vec<Sample>) -> Result<()> {
    let index = table.block_at(offsets[0]);
    if let Some(large) = table.large_entry(index) {
        samples.extend(offsets.iter().map(|_| Sample::of(large)));
        return Ok(());
    }
    let (block, span) = (table.whole_block(index, None)?, table.span(index));
    // Each record with the sum of the sizes up to its own.
    let (mut records, mut records_bytes) = (Vec::with_capacity(block.count()), 0);
    for position in 0..block.count() {
        let record = block.record(position);
        let record = record.map_err(|problem| table.damage(index, problem))?;
        records_bytes += record.bytes.len() as u64;
        records.push((records_bytes, record));
    }
    let mut key = Vec::new();
    for offset in offsets {
        let within = offset.saturating_sub(span.start) * records_bytes / (span.end - span.start);
        let (_, record) = &records[records.partition_point(|(end, _)| *end <= within)];
        samples.push(Sample::of(record.key_in(&mut key).with_value(record.value)));
    }
    Ok(())
}
