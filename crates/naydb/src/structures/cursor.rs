//! Cursors over sorted entries, and the merge of several into one.

use std::cmp::Ordering;
use std::mem;
use std::ops::Range;

use crate::base::clock::Timestamp;
use crate::base::entry::{Encoding, Entry, InternalKey};
use crate::base::error::Result;
use crate::base::key::{is_same, word_at};
use crate::base::range::KeyRange;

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

    /// The bound to seek to for a pass through `range`.
    #[inline]
    pub fn near_end(self, range: &KeyRange) -> Option<&[u8]> {
        match self {
            Self::Forward => Some(&range.start),
            Self::Backward => range.end.as_deref(),
        }
    }

    /// The bound to seek to for a pass beyond `range`, if any key can be there.
    pub fn far_end(self, range: &KeyRange) -> Option<&[u8]> {
        match self {
            Self::Forward => range.end.as_deref(),
            Self::Backward => Some(&range.start),
        }
    }

    /// Turns an order of keys into the order in which a cursor meets them.
    #[inline]
    pub fn orient(self, ascending: Ordering) -> Ordering {
        match self {
            Self::Forward => ascending,
            Self::Backward => ascending.reverse(),
        }
    }
}

/// A pass through sorted entries. After an error it must not be used again.
pub(crate) trait Entries {
    /// The entry here without its value, or `None` past the end.
    fn key(&self) -> Option<InternalKey<'_>>;
    /// Its value, or `None` if that is large or encoded and has not been read.
    fn value(&self) -> Option<&[u8]>;
    /// Whether reading its value would read a block.
    fn is_value_far(&self) -> bool {
        false
    }
    /// Its value as it is stored, if that is not raw and a table with this dictionary could hold it.
    fn encoded_value(&self, _dictionary_id: u64) -> Option<(Encoding, &[u8])> {
        None
    }
    /// Its deadline, if it has one. This reads no value.
    fn deadline(&self) -> Option<Timestamp> {
        self.key()?.with_value(self.value()?).deadline()
    }
    /// Reads a large value, or decodes an encoded one.
    fn read_value(&mut self) -> Result<()> {
        Ok(())
    }
    /// The whole entry.
    #[inline]
    fn entry(&mut self) -> Result<Option<Entry<'_>>> {
        self.read_value()?;
        Ok(self
            .key()
            .zip(self.value())
            .map(|(key, it)| key.with_value(it)))
    }
    /// Moves to the next entry.
    fn advance(&mut self) -> Result<()>;
    /// Advances only if it can tell at once that the next entry is not of this key, and says whether it
    /// has moved. It may move past the end. The cursor must be going forward. This is how a scan takes
    /// nearly every step.
    fn advance_to_new_key(&mut self) -> bool {
        false
    }
}

/// A pass that can start anywhere and go either way. It has no entry before its first seek.
pub(crate) trait Cursor: Entries {
    /// Moves to the first entry whose key is at least `bound`, or going backward to the last whose
    /// key is less. `None` is the near end. From then on it advances in `direction`.
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()>;
    /// Moves past the last entry.
    fn end(&mut self);
    /// Seeks to the first entry beyond `range`.
    fn seek_past(&mut self, range: &KeyRange, direction: Direction) -> Result<()> {
        match direction.far_end(range) {
            Some(bound) => return self.seek(Some(bound), direction),
            None => self.end(),
        }
        Ok(())
    }
}

/// The entries of several cursors, in order. Going forward, a key's versions come newest first.
pub(crate) struct Merge<C> {
    cursors: Vec<C>,
    /// The cursors not yet at their end, next entry first. There are few, and the leader mostly
    /// stays the leader, so a sorted list takes fewer comparisons than a heap. A lone cursor that
    /// [`step_to_new_key`](Self::step_to_new_key) takes to its end stays listed.
    order: Vec<Head>,
    direction: Direction,
}

#[derive(Clone, Copy)]
struct Head {
    /// The start of the cursor's key, inverted going backward. Only a tie needs the key itself.
    /// That of a lone cursor goes stale, since nothing is compared with it.
    word: u64,
    cursor: usize,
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

    /// The cursor whose entry is next.
    #[inline(always)]
    pub fn leader(&self) -> Option<&C> {
        self.cursors.get(self.order.first()?.cursor)
    }

    /// As [`Entries::advance_to_new_key`]. If it has moved, it returns the new leader.
    #[inline(always)]
    pub fn step_to_new_key(&mut self) -> Option<&mut C> {
        match self.order[..] {
            [only] => {
                let only = self.cursors.get_mut(only.cursor)?;
                only.advance_to_new_key().then_some(only)
            }
            _ => self.step_leader_to_new_key(),
        }
    }

    /// Lets `change` move each cursor that is not at its end, onward only.
    pub fn move_each(&mut self, mut change: impl FnMut(&mut C) -> Result<()>) -> Result<()> {
        for head in &self.order {
            change(&mut self.cursors[head.cursor])?;
        }
        let mut order = mem::take(&mut self.order);
        order.retain_mut(|head| self.head_of(head.cursor).map(|new| *head = new).is_some());
        order.sort_by(|&a, &b| self.compare(a, b));
        self.order = order;
        Ok(())
    }

    /// Lets `seek` place every cursor afresh, to advance in `direction`.
    pub fn seek_each(
        &mut self,
        direction: Direction,
        seek: impl FnMut(&mut C) -> Result<()>,
    ) -> Result<()> {
        self.direction = direction;
        self.order.clear();
        let all = (0..self.cursors.len()).map(|cursor| Head { word: 0, cursor });
        self.order.extend(all);
        self.move_each(seek)
    }

    /// As [`Cursor::seek`].
    pub fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        self.seek_each(direction, |cursor| cursor.seek(bound, direction))
    }

    #[inline(always)]
    fn head_of(&self, cursor: usize) -> Option<Head> {
        let word = word_at(self.cursors[cursor].key()?.key, 0);
        let word = match self.direction {
            Direction::Forward => word,
            Direction::Backward => !word,
        };
        Some(Head { word, cursor })
    }

    #[inline(always)]
    fn compare(&self, a: Head, b: Head) -> Ordering {
        a.word.cmp(&b.word).then_with(|| self.break_tie(a, b))
    }

    /// Apart, so that a scan of one run does not carry its code.
    #[inline(never)]
    fn step_leader_to_new_key(&mut self) -> Option<&mut C> {
        let [leader, second, ..] = self.order[..] else {
            return None;
        };
        let key_of = |head: Head| self.cursors[head.cursor].key().map_or(&[][..], |it| it.key);
        // The second cursor may hold an older version of the leader's key, which the scan must pass.
        let has_twin = leader.word == second.word && is_same(key_of(leader), key_of(second));
        if has_twin || !self.cursors[leader.cursor].advance_to_new_key() {
            return None;
        }
        self.reorder_leader();
        Some(&mut self.cursors[self.order[0].cursor])
    }

    /// Moves the first cursor, which has advanced, to its place in the order.
    #[inline(always)]
    fn reorder_leader(&mut self) {
        let Some(head) = self.head_of(self.order[0].cursor) else {
            self.order.remove(0);
            return;
        };
        let is_ahead = |&other: &Head| self.compare(other, head).is_lt();
        let mut place = 0;
        if self.order.get(1).is_some_and(is_ahead) {
            place = 1 + self.order[2..].partition_point(is_ahead);
            self.order.copy_within(1..=place, 0);
        }
        self.order[place] = head;
    }

    fn break_tie(&self, a: Head, b: Head) -> Ordering {
        let keys = self.cursors[a.cursor]
            .key()
            .zip(self.cursors[b.cursor].key());
        keys.map_or(Ordering::Equal, |(a, b)| {
            self.direction.orient(a.compare(&b))
        })
    }
}

impl<C: Cursor> Entries for Merge<C> {
    #[inline(always)]
    fn key(&self) -> Option<InternalKey<'_>> {
        self.cursors[self.order.first()?.cursor].key()
    }

    #[inline(always)]
    fn value(&self) -> Option<&[u8]> {
        self.cursors[self.order.first()?.cursor].value()
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.cursors[self.order.first()?.cursor].deadline()
    }

    fn is_value_far(&self) -> bool {
        self.order
            .first()
            .is_some_and(|it| self.cursors[it.cursor].is_value_far())
    }

    #[inline]
    fn encoded_value(&self, dictionary_id: u64) -> Option<(Encoding, &[u8])> {
        self.cursors[self.order.first()?.cursor].encoded_value(dictionary_id)
    }

    #[inline(always)]
    fn read_value(&mut self) -> Result<()> {
        match self.order.first() {
            Some(leader) => self.cursors[leader.cursor].read_value(),
            None => Ok(()),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        if let Some(&Head { cursor, .. }) = self.order.first() {
            let leader = &mut self.cursors[cursor];
            leader.advance()?;
            if self.order.len() > 1 || leader.key().is_none() {
                self.reorder_leader();
            }
        }
        Ok(())
    }
}
