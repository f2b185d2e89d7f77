//! A memtable's range tombstones, as a reader at any sequence number sees them.

use std::collections::VecDeque;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use crate::base::entry::SeqNo;
use crate::structures::range_tombstones::{Fragments, RangeTombstone, RangeTombstones};

/// How many earlier states are kept for the snapshots and followers that read them.
const EARLIER_STATES: usize = 16;

#[derive(Default)]
pub(super) struct Ranges {
    latest: ArcSwap<RangeTombstones>,
    /// Oldest first.
    all: Mutex<Vec<RangeTombstone>>,
    /// Each with how many tombstones it has, the last to be built first.
    earlier: Mutex<VecDeque<(usize, Arc<RangeTombstones>)>>,
}

impl Ranges {
    pub fn push(&self, tombstone: RangeTombstone) {
        let mut latest = RangeTombstones::clone(&self.latest.load());
        latest.push(&tombstone);
        self.all.lock().push(tombstone);
        self.latest.store(latest.into());
    }

    pub fn at(&self, seq: SeqNo) -> Guard<Arc<RangeTombstones>> {
        let latest = self.latest.load();
        if latest.newest(SeqNo::MAX) <= seq {
            return latest;
        }
        Guard::from_inner(self.earlier_state(&latest, seq))
    }

    /// Keeps the layers that are old enough, and builds the rest again.
    #[cold]
    fn earlier_state(&self, latest: &RangeTombstones, seq: SeqNo) -> Arc<RangeTombstones> {
        let count = self.all.lock().partition_point(|it| it.seq <= seq);
        if let Some((_, state)) = self.earlier.lock().iter().find(|it| it.0 == count) {
            return state.clone();
        }
        let mut state = RangeTombstones::default();
        state.extend(latest, seq);
        state.add_layer(Fragments::of(&self.between(state.newest(seq), seq)));
        let (state, mut earlier) = (Arc::new(state), self.earlier.lock());
        earlier.push_front((count, state.clone()));
        earlier.truncate(EARLIER_STATES);
        state
    }

    /// Those numbered from `first` to `last`, oldest first.
    pub fn between(&self, first: SeqNo, last: SeqNo) -> Vec<RangeTombstone> {
        let all = self.all.lock();
        let newer = &all[all.partition_point(|it| it.seq < first)..];
        newer[..newer.partition_point(|it| it.seq <= last)].to_vec()
    }
}
