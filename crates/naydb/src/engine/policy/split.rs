//! Where a flush ends its tables.
//!
//! A load in key order also touches a few keys elsewhere: a counter, or the oldest rows that it
//! deletes. One table of all those would span the keyspace and could never be moved. So when most
//! of a memtable falls between two neighbouring ends of older tables, that part gets its own.

use super::Sizes;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::table::Described;
use crate::tree::run::Run;

/// A memtable, as far as splitting needs it.
pub(crate) trait KeyDistribution {
    /// The key that has half of the bytes before it.
    fn median(&self) -> Vec<u8>;
    /// About the size of the entries in `range`.
    fn bytes_in(&self, range: &KeyRange) -> u64;
}

/// Ranges that together cover all keys, in order. No table of the flush should span two.
pub(crate) fn split<T: Described>(
    flushed: &impl KeyDistribution,
    runs: &[Run<T>],
    sizes: &Sizes,
) -> Vec<KeyRange> {
    let (median, all) = (flushed.median(), KeyRange::default());
    let ends = || {
        let metas = runs.iter().flat_map(Run::metas);
        metas.flat_map(|meta| [&meta.smallest_key, &meta.largest_key])
    };
    let before = ends().filter(|&end| *end < median).max();
    let gap = KeyRange {
        start: before.map_or(Vec::new(), |end| successor(end)),
        end: ends().filter(|&end| *end >= median).min().cloned(),
    };
    if flushed.bytes_in(&gap) < (flushed.bytes_in(&all) / 2).max(sizes.small_table_bytes()) {
        return vec![all];
    }
    let first = KeyRange {
        start: Vec::new(),
        end: Some(gap.start.clone()),
    };
    let last = gap.end.clone().map(|start| KeyRange { start, end: None });
    [first, gap].into_iter().chain(last).collect()
}
