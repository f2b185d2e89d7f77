//! A copy in memory of the log's newest entries.
//!
//! openraft reads each entry back at once: to apply it, and on a leader once more for each follower.
//! A read of the store may wait for the disk, so it needs a blocking thread, and waking that thread
//! costs more than the read. A read of the tail needs none.

use std::collections::VecDeque;
use std::ops::Range;

/// This also bounds what one read decodes on an async thread.
pub(super) const TAIL_BYTES: usize = 256 << 10;

/// Encoded entries with consecutive indexes.
#[derive(Default)]
pub(super) struct Tail {
    entries: VecDeque<(u64, Vec<u8>)>,
    bytes: usize,
}

impl Tail {
    pub fn push(&mut self, index: u64, entry: Vec<u8>) {
        if self.entries.back().map(|(last, _)| *last) != index.checked_sub(1) {
            self.clear();
        }
        self.bytes += entry.len();
        self.entries.push_back((index, entry));
        while self.bytes > TAIL_BYTES
            && let Some((_, oldest)) = self.entries.pop_front()
        {
            self.bytes -= oldest.len();
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// `None` unless it has all of them.
    pub fn get(&self, indexes: Range<u64>) -> Option<impl Iterator<Item = &(u64, Vec<u8>)>> {
        let (first, _) = self.entries.front()?;
        let position = |index: u64| usize::try_from(index.checked_sub(*first)?).ok();
        let (start, end) = (position(indexes.start)?, position(indexes.end)?);
        (start <= end && end <= self.entries.len()).then(|| self.entries.range(start..end))
    }
}
