//! A transaction's own writes to one keyspace, which its reads see on top of its snapshot.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use crate::base::change::Change;
use crate::base::entry::{InternalKey, Kind, SeqNo};
use crate::base::error::Result;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::base::value::{Key, Value};
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::structures::range_tombstones::{RangeTombstone, RangeTombstones};

/// They are newer than all that is in the store.
pub(super) const PENDING_SEQ: SeqNo = SeqNo::MAX;

/// A scan copies up to this many rather than share the rest.
const MAX_COPIED: usize = 32;

#[derive(Clone, Default)]
pub(crate) struct PendingWrites {
    /// Only those that no later range delete has covered.
    entries: BTreeMap<Key, (Kind, Value)>,
    range_tombstones: RangeTombstones,
}

impl PendingWrites {
    /// Returns the size of each write that `change` replaces to `replaced`.
    pub fn add(&mut self, change: &Change<'_>, mut replaced: impl FnMut(usize)) {
        let Change { key, kind, value } = change;
        if *kind != Kind::RangeTombstone {
            let old = self
                .entries
                .insert(key[..].into(), (*kind, value[..].into()));
            old.inspect(|(_, old)| replaced(key.len() + old.len()));
            return;
        }
        let tombstone = RangeTombstone::new(key, value, PENDING_SEQ);
        let end = tombstone.range.end.as_deref().map(Key::from);
        let covered = (
            Included(Key::from(&key[..])),
            end.map_or(Unbounded, Excluded),
        );
        for (key, (_, value)) in self.entries.extract_if(covered, |_, _| true) {
            replaced(key.len() + value.len());
        }
        self.range_tombstones.push(&tombstone);
    }

    /// What it says of `key`, if anything.
    pub fn find(&self, key: &[u8]) -> Option<(Kind, &[u8])> {
        match self.entries.get(key) {
            Some((kind, value)) => Some((*kind, value)),
            None if self.range_tombstones.hides(key, 0, PENDING_SEQ) => {
                Some((Kind::Tombstone, &[]))
            }
            None => None,
        }
    }

    /// Gives `apply` changes that have the same effect, in order.
    pub fn replay(&self, mut apply: impl FnMut(&Change<'_>) -> Result<()>) -> Result<()> {
        for tombstone in self.range_tombstones.sorted() {
            apply(&Change::delete_range(tombstone.range))?;
        }
        for (key, &(kind, ref value)) in &self.entries {
            let (key, value) = (key[..].into(), value[..].into());
            apply(&Change { key, kind, value })?;
        }
        Ok(())
    }

    pub(super) fn range_tombstones(&self) -> &RangeTombstones {
        &self.range_tombstones
    }

    /// Those that a scan of `range` needs. A write while a scan shares them has to copy them all,
    /// so a loop that looks into a range and then writes would otherwise take quadratic time.
    pub(super) fn for_scan(self: &Arc<Self>, range: &KeyRange) -> Arc<Self> {
        let from = (Included(&range.start[..]), Unbounded);
        let within = || {
            let later = self.entries.range::<[u8], _>(from);
            later.take_while(|(key, _)| !range.ends_before(key))
        };
        if self.entries.len() <= MAX_COPIED || within().nth(MAX_COPIED).is_some() {
            return self.clone();
        }
        let copies = within().map(|(key, entry)| (key.clone(), entry.clone()));
        Arc::new(Self {
            entries: copies.collect(),
            range_tombstones: self.range_tombstones.clone(),
        })
    }

    /// Ends `range` before the first entry that a seek to `bound` would find, if that is in it.
    pub(super) fn stop_short(&self, range: &mut KeyRange, bound: Option<&[u8]>, to: Direction) {
        match (self.seek(bound, to), to) {
            (Some((key, _)), _) if !range.contains(&key) => {}
            (Some((key, _)), Direction::Forward) => range.end = Some(key.into()),
            (Some((key, _)), Direction::Backward) => range.start = successor(&key),
            (None, _) => {}
        }
    }

    fn seek(&self, bound: Option<&[u8]>, direction: Direction) -> Option<(Key, Kind)> {
        let range = |bounds| self.entries.range::<[u8], _>(bounds);
        let found = match direction {
            Direction::Forward => range((bound.map_or(Unbounded, Included), Unbounded)).next(),
            Direction::Backward => {
                range((Unbounded, bound.map_or(Unbounded, Excluded))).next_back()
            }
        };
        found.map(|(key, (kind, _))| (key.clone(), *kind))
    }
}

pub(super) struct PendingCursor {
    writes: Arc<PendingWrites>,
    here: Option<(Key, Kind)>,
    direction: Direction,
}

impl PendingCursor {
    pub fn new(writes: Arc<PendingWrites>) -> Self {
        Self {
            writes,
            here: None,
            direction: Direction::Forward,
        }
    }
}

impl Entries for PendingCursor {
    #[inline(never)]
    fn key(&self) -> Option<InternalKey<'_>> {
        let (&(ref key, kind), seq) = (self.here.as_ref()?, PENDING_SEQ);
        Some(InternalKey { key, seq, kind })
    }

    #[inline(never)]
    fn value(&self) -> Option<&[u8]> {
        Some(&self.writes.entries[&self.here.as_ref()?.0].1)
    }

    #[inline(never)]
    fn advance(&mut self) -> Result<()> {
        match (self.here.take(), self.direction) {
            (None, _) => Ok(()),
            (Some((key, _)), Direction::Forward) => {
                let mut later = self.writes.entries.range((Excluded(key), Unbounded));
                self.here = later.next().map(|(key, (kind, _))| (key.clone(), *kind));
                Ok(())
            }
            (Some((key, _)), Direction::Backward) => self.seek(Some(&key), Direction::Backward),
        }
    }
}

impl Cursor for PendingCursor {
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        self.here = self.writes.seek(bound, direction);
        self.direction = direction;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_over_few_of_many_writes_takes_a_copy_of_just_those() {
        let mut writes = PendingWrites::default();
        writes.add(&Change::delete_range(([200]..).into()), drop);
        for key in 0..100 {
            writes.add(&Change::put(&[key], b"").unwrap(), drop);
        }
        let writes = Arc::new(writes);
        let copy = writes.for_scan(&([7]..[9]).into());
        assert_eq!(Arc::strong_count(&writes), 1);
        assert!(copy.entries.keys().map(|key| key[0]).eq(7..9));
        assert_eq!(copy.find(&[201]), Some((Kind::Tombstone, &[][..])));
        assert!(Arc::ptr_eq(&writes, &writes.for_scan(&([7]..).into())));
    }
}
