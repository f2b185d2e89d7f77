//! Estimates the space that a range of keys takes, without reading any data.

use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::read::view::View;
use crate::table::Table;

pub(crate) fn estimate(view: &View, range: &KeyRange) -> Result<u64> {
    if range.is_empty() {
        return Ok(0);
    }
    let mut bytes = 0;
    for memtable in view.used_memtables() {
        bytes += memtable.approximate_bytes(range);
    }
    for run in view.tree().runs() {
        for table in &run.tables[run.overlapping(range)] {
            bytes += bytes_in_table(table, range)?;
        }
    }
    Ok(bytes)
}

/// Its blocks that meet `range`, with their share of its filter and fences.
fn bytes_in_table(table: &Table, range: &KeyRange) -> Result<u64> {
    let meta = &table.meta;
    if range.contains(&meta.smallest_key) && range.contains(&meta.largest_key) {
        return Ok(meta.untrimmed(meta.bytes));
    }
    let reader = table.file.reader()?;
    let span_of = |key: &[u8]| reader.span(reader.block_for(key));
    let data_bytes = span_of(&meta.largest_key).end;
    let start = span_of((&range.start).max(&meta.smallest_key)).start;
    let end = range
        .end
        .as_ref()
        .map_or(data_bytes, |end| span_of(end).end);
    Ok((end.saturating_sub(start) as f64 / data_bytes as f64 * meta.bytes as f64) as u64)
}
