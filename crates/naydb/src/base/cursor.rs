//! Walking entries in order, and merging several such walks into one.

use std::cmp::Ordering;

use crate::base::error::Result;
use crate::base::key::Entry;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

/// A position among sorted entries. It moves one way, chosen when it is made.
pub(crate) trait Cursor {
    /// The entry here, or `None` past the end.
    fn entry(&self) -> Option<Entry<'_>>;
    /// Moves to the next entry. After an error the cursor must not be used again.
    fn advance(&mut self) -> Result<()>;
}

/// The entries of several cursors, in order. Going forward, a key's versions come newest first.
pub(crate) struct Merge<C> {
    cursors: Vec<C>,
    /// The cursors not yet at their end, next entry first. There are few, and the leader mostly
    /// stays the leader, so a sorted list takes fewer comparisons than a heap.
    order: Vec<usize>,
    direction: Direction,
}

impl<C: Cursor> Merge<C> {
    pub fn new(cursors: Vec<C>, direction: Direction) -> Self {
        let mut order: Vec<_> = (0..cursors.len())
            .filter(|&index| cursors[index].entry().is_some())
            .collect();
        order.sort_by(|&a, &b| compare(cursors[a].entry(), cursors[b].entry(), direction));
        Self {
            cursors,
            order,
            direction,
        }
    }
}

impl<C: Cursor> Cursor for Merge<C> {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        self.cursors[*self.order.first()?].entry()
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        let Some(&leader) = self.order.first() else {
            return Ok(());
        };
        self.cursors[leader].advance()?;
        let entry = self.cursors[leader].entry();
        if entry.is_none() {
            self.order.remove(0);
            return Ok(());
        }
        let is_ahead =
            |&other: &usize| compare(self.cursors[other].entry(), entry, self.direction).is_lt();
        if self.order.get(1).is_some_and(is_ahead) {
            let place = 1 + self.order[2..].partition_point(is_ahead);
            self.order[..=place].rotate_left(1);
        }
        Ok(())
    }
}

#[inline]
fn compare(a: Option<Entry<'_>>, b: Option<Entry<'_>>, direction: Direction) -> Ordering {
    let (Some(a), Some(b)) = (a, b) else {
        return Ordering::Equal;
    };
    let forward = a.key.cmp(b.key).then(b.seq.cmp(&a.seq));
    match direction {
        Direction::Forward => forward,
        Direction::Backward => forward.reverse(),
    }
}
