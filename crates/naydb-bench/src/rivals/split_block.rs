//! Parquet's split-block Bloom filter, from the `sbbf-rs` crate, which has AVX2, SSE and NEON code.

#![allow(unsafe_code)]

use naydb::FilterPolicy;
use sbbf_rs::{ALIGNMENT, BUCKET_SIZE, FilterFn};

use super::mixing::scale;

thread_local! {
    /// The crate's code for this CPU. Choosing it takes about as long as a probe, so it is chosen
    /// once. The type cannot be shared between threads.
    static CODE: FilterFn = FilterFn::new();
}

/// Parquet's filter: a key sets one bit in each of the eight words of a 32-byte block.
#[derive(Debug, Clone, Copy)]
pub struct SplitBlock;

impl FilterPolicy for SplitBlock {
    fn name(&self) -> &str {
        "split-block"
    }

    fn build(&self, hashes: &[u64], bits_per_key: f64) -> Vec<u8> {
        let blocks = ((hashes.len() as f64 * bits_per_key / 256.0).ceil() as usize).max(1);
        let mut buffer = vec![0u8; blocks * BUCKET_SIZE + ALIGNMENT];
        let skip = buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let filter = &mut buffer[skip..][..blocks * BUCKET_SIZE];
        let code = FilterFn::new();
        for &hash in hashes {
            // SAFETY: `filter` is aligned and has `blocks` blocks, of which there is at least one.
            unsafe { code.insert(filter.as_mut_ptr(), blocks, hash) };
        }
        filter.to_vec()
    }

    fn may_contain(&self, filter: &[u8], hash: u64) -> bool {
        let blocks = filter.len() / BUCKET_SIZE;
        assert!(blocks > 0 && filter.as_ptr().addr().is_multiple_of(ALIGNMENT));
        // SAFETY: that is all that the call asks for, and `filter` has `blocks` blocks.
        CODE.with(|code| unsafe { code.contains(filter.as_ptr(), blocks, hash) })
    }

    fn prefetch(&self, filter: &[u8], hash: u64) {
        // Parquet picks the block by the high half of the hash alone.
        let block = scale(hash >> 32 << 32, filter.len() / BUCKET_SIZE);
        ohbf::prefetch_line(filter.as_ptr().wrapping_add(block * BUCKET_SIZE));
    }

    fn predicted_rate(&self, filter: &[u8], _keys: usize) -> Option<f64> {
        let (blocks, _) = filter.as_chunks::<BUCKET_SIZE>();
        let fill = |word: &[u8; 4]| f64::from(u32::from_le_bytes(*word).count_ones()) / 32.0;
        let mut sum = 0.0;
        for block in blocks {
            sum += block.as_chunks().0.iter().map(fill).product::<f64>();
        }
        Some(sum / blocks.len() as f64)
    }
}
