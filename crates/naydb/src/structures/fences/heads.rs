//! The root's heads, in groups that shorten the search of a long window.
//!
//! Heads of text, such as decimal numbers, fill few of the directory's buckets and so make long windows.

use std::ops::Range;

use crate::structures::prefetch;

/// The heads form groups of this many, and the last steps of a long search stay within one.
pub(super) const GROUP_LEN: usize = 32;

#[derive(Debug)]
pub(super) struct Heads {
    pub all: Box<[u64]>,
    /// The first head of each group. These stay in the CPU's cache when the others do not.
    firsts: Box<[u64]>,
}

impl Heads {
    pub fn new(all: Vec<u64>) -> Self {
        Self {
            firsts: all.iter().copied().step_by(GROUP_LEN).collect(),
            all: all.into(),
        }
    }

    /// The start and length of the group that `head` falls in, which meets `window`. The window must be
    /// longer than a group.
    #[inline(never)]
    pub fn group_of(&self, head: u64, window: Range<usize>) -> (usize, usize) {
        // The count does not depend on where the window starts, so the CPU predicts the search's length.
        let count = (window.len() / GROUP_LEN + 2).min(self.firsts.len());
        let first = (window.start / GROUP_LEN).min(self.firsts.len() - count);
        let later = &self.firsts[first + 1..first + count];
        let start = GROUP_LEN * (first + later.partition_point(|&other| other <= head));
        let start = start.min(self.all.len() - GROUP_LEN);
        prefetch::items(&self.all[start..start + GROUP_LEN]);
        (start, GROUP_LEN)
    }
}
