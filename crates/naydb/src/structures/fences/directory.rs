//! Says which part of the root to search, as a radix sort would.
//!
//! The top bits of a head name a bucket, which says where to search a window of heads. All windows have
//! the same size, so that the CPU predicts the length of the search.

/// A directory has about a bucket for each head, up to this many. Beyond that it has one for sixteen
/// heads, so that the directories of a large store stay in the CPU's cache.
const FINE_BUCKETS: usize = 4096;

#[derive(Debug)]
pub(super) struct Directory {
    /// A bucket is a head less `lowest`, shifted right.
    lowest: u64,
    shift: u32,
    /// How many heads the fullest bucket has. Every search covers that many.
    pub window: usize,
    /// For each bucket, the place of the head just before its window.
    starts: Box<[u32]>,
}

impl Directory {
    pub fn new(heads: &[u64]) -> Self {
        let lowest = heads.first().copied().unwrap_or(0);
        let width = heads.last().map_or(0, |last| last - lowest);
        let count = match heads.len() {
            few @ ..=FINE_BUCKETS => few.max(2),
            many => many / 16,
        };
        let bits = u64::BITS - width.leading_zeros();
        let shift = bits.saturating_sub(count.next_power_of_two().ilog2());
        let before = |bucket| heads.partition_point(|&head| (head - lowest) >> shift < bucket);
        let starts: Vec<_> = (0..=(width >> shift) + 1).map(before).collect();
        let sizes = starts.array_windows().map(|[start, end]| end - start);
        let window = sizes.max().unwrap_or(0);
        let clamp = |&start: &usize| start.min(heads.len() - window) as u32;
        Self {
            lowest,
            shift,
            window,
            starts: starts[..starts.len() - 1].iter().map(clamp).collect(),
        }
    }

    #[inline(always)]
    pub fn start(&self, head: u64) -> usize {
        let bucket = head.saturating_sub(self.lowest) >> self.shift;
        match self.starts.len().checked_sub(1) {
            Some(last) => self.starts[bucket.min(last as u64) as usize] as usize,
            None => 0,
        }
    }

    /// How far into its window `head` would lie, if the heads were evenly spread.
    #[inline(always)]
    pub fn guess_within(&self, head: u64) -> usize {
        let in_256ths = head.wrapping_sub(self.lowest).rotate_right(self.shift) >> 56;
        in_256ths as usize * self.window / 256
    }
}
