//! The store's own filter, called as the rivals are.
//!
//! ```text
//! filter = block:64* partition_count:u8
//! ```

use naydb::FilterPolicy;
use ohbf::{Filter, FilterView};

/// OHBF behind [`FilterPolicy`]. The store inlines its own OHBF but calls a rival through a pointer,
/// so this is the one to time rivals against.
#[derive(Debug, Clone, Copy)]
pub struct OhbfPolicy;

impl FilterPolicy for OhbfPolicy {
    fn name(&self) -> &str {
        "ohbf-policy"
    }

    fn build(&self, hashes: &[u64], bits_per_key: f64) -> Vec<u8> {
        let filter = Filter::with_bits_per_key(hashes.len() as u64, bits_per_key);
        let mut filter = filter.expect("a table has a key, and its filter fits in memory");
        filter.insert_hashes(hashes.iter().copied());
        [filter.as_blocks(), &[filter.partition_count()]].concat()
    }

    fn may_contain(&self, filter: &[u8], hash: u64) -> bool {
        view(filter).contains_hash(hash)
    }

    fn prefetch(&self, filter: &[u8], hash: u64) {
        view(filter).prefetch(hash);
    }

    fn predicted_rate(&self, filter: &[u8], _keys: usize) -> Option<f64> {
        Some(view(filter).predicted_rate())
    }
}

#[inline(always)]
fn view(filter: &[u8]) -> FilterView<&[u8]> {
    let (&partition_count, blocks) = filter.split_last().expect("`build` made it");
    FilterView::new(blocks, partition_count).expect("`build` made it")
}
