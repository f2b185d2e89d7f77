//! Walking entries in order, and merging several such walks into one.

use std::cmp::Ordering;
use std::ops::Range;

use super::entry::{Entry, InternalKey};
use super::error::Result;
use super::key::successor;
use super::range::KeyRange;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// Takes the next index off the near end of `remaining`.
    #[inline]
    pub fn take(self, remaining: &mut Range<usize>) -> Option<usize> {
        match self {
            Self::Forward => remaining.next(),
            Self::Backward => remaining.next_back(),
        }
    }

    /// The bound to seek to for a walk through `range`.
    #[inline]
    pub fn near_end(self, range: &KeyRange) -> Option<&[u8]> {
        match self {
            Self::Forward => Some(&range.start),
            Self::Backward => range.end.as_deref(),
        }
    }

    /// Turns an order of keys into the order in which a walk meets them.
    #[inline]
    pub fn orient(self, ascending: Ordering) -> Ordering {
        match self {
            Self::Forward => ascending,
            Self::Backward => ascending.reverse(),
        }
    }
}

/// A walk through sorted entries. After an error it must not be used again.
pub(crate) trait Entries {
    /// The entry here without its value, or `None` past the end.
    fn key(&self) -> Option<InternalKey<'_>>;
    /// The whole entry. A large value is read only now.
    fn entry(&mut self) -> Result<Option<Entry<'_>>>;
    /// Whether [`entry`](Self::entry) would have such a value to read.
    fn has_unread_value(&self) -> bool {
        false
    }
    /// Moves to the next entry.
    fn advance(&mut self) -> Result<()>;
}

/// A walk that can start anywhere and go either way. It has no entry before its first seek.
pub(crate) trait Cursor: Entries {
    /// Moves to the first entry whose key is at least `bound`, or going backward to the last whose
    /// key is less. `None` is the near end. From then on it advances in `direction`.
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()>;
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
    pub fn new(cursors: Vec<C>) -> Self {
        Self {
            order: Vec::with_capacity(cursors.len()),
            cursors,
            direction: Direction::Forward,
        }
    }

    pub fn cursors(&self) -> &[C] {
        &self.cursors
    }

    /// Moves to the neighbouring entry in `direction`, turning round if need be.
    #[inline]
    pub fn step(&mut self, direction: Direction) -> Result<()> {
        if direction == self.direction {
            self.advance()
        } else {
            self.turn(direction)
        }
    }

    /// All cursors but the leader rest on the wrong side of it, so each seeks again.
    #[cold]
    fn turn(&mut self, direction: Direction) -> Result<()> {
        let Some(InternalKey { key, seq, kind }) = self.key() else {
            return self.seek(None, direction);
        };
        let key = &key.to_vec();
        match direction {
            Direction::Forward => self.seek(Some(key), direction)?,
            Direction::Backward => self.seek(Some(&successor(key)), direction)?,
        }
        let turned_at = InternalKey { key, seq, kind };
        while compare(self.key(), Some(turned_at), direction).is_le() {
            self.advance()?;
        }
        Ok(())
    }
}

impl<C: Cursor> Entries for Merge<C> {
    #[inline]
    fn key(&self) -> Option<InternalKey<'_>> {
        self.cursors[*self.order.first()?].key()
    }

    #[inline]
    fn entry(&mut self) -> Result<Option<Entry<'_>>> {
        match self.order.first() {
            Some(&leader) => self.cursors[leader].entry(),
            None => Ok(None),
        }
    }

    #[inline]
    fn has_unread_value(&self) -> bool {
        let leader = self.order.first();
        leader.is_some_and(|&leader| self.cursors[leader].has_unread_value())
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        let Some(&leader) = self.order.first() else {
            return Ok(());
        };
        self.cursors[leader].advance()?;
        let key = self.cursors[leader].key();
        if key.is_none() {
            self.order.remove(0);
            return Ok(());
        }
        let is_ahead =
            |&other: &usize| compare(self.cursors[other].key(), key, self.direction).is_lt();
        if self.order.get(1).is_some_and(is_ahead) {
            let place = 1 + self.order[2..].partition_point(is_ahead);
            self.order[..=place].rotate_left(1);
        }
        Ok(())
    }
}

impl<C: Cursor> Cursor for Merge<C> {
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        self.direction = direction;
        self.order.clear();
        for (index, cursor) in self.cursors.iter_mut().enumerate() {
            cursor.seek(bound, direction)?;
            if cursor.key().is_some() {
                self.order.push(index);
            }
        }
        let cursors = &self.cursors;
        self.order
            .sort_by(|&a, &b| compare(cursors[a].key(), cursors[b].key(), direction));
        Ok(())
    }
}

/// The end of a walk comes after every entry.
#[inline]
fn compare(a: Option<InternalKey<'_>>, b: Option<InternalKey<'_>>, way: Direction) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) => way.orient(a.compare(&b)),
        _ => a.is_none().cmp(&b.is_none()),
    }
}
