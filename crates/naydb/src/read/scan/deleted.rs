//! The deleted keys that a scan passes on its way to a row. It tells the memtable of long stretches
//! of them, and jumps over those that earlier scans have found.

use std::borrow::Cow;

use super::{Scope, Source};
use crate::base::cursor::{Cursor, Direction, Entries, Merge};
use crate::base::error::Result;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::base::value::Key;

/// After each so many deleted keys in a row, a scan asks whether it may jump over the rest.
const ASK_AFTER_KEYS: u64 = 8;
/// Stepping over fewer deleted keys than this is no slower than a jump,
const NOTE_FROM_KEYS: u64 = 16;
/// but fewer are worth adding to a stretch that is known already.
const EXTEND_FROM_KEYS: u64 = 4;

#[derive(Default)]
pub(super) struct Deleted {
    /// The scan has given no row from this end, so the stretch reaches back to its bound.
    is_at_start: bool,
    /// The first and the last, in the scan's direction.
    ends: Option<[Key; 2]>,
    keys: u64,
    has_jumped: bool,
}

impl Deleted {
    /// The scan's range, without what is known to be deleted at its near end.
    pub fn start<'a>(&mut self, scope: &'a Scope, direction: Direction) -> Cow<'a, KeyRange> {
        let range = &scope.span.range;
        self.is_at_start = true;
        let known =
            scope
                .view
                .active()
                .deleted_range_at(direction.near_end(range), direction, scope.seq);
        self.has_jumped = known.is_some();
        Cow::Owned(match (known, direction) {
            (
                Some(KeyRange {
                    end: Some(start), ..
                }),
                Direction::Forward,
            ) => KeyRange {
                start,
                end: range.end.clone(),
            },
            (Some(known), Direction::Backward) => KeyRange {
                start: range.start.clone(),
                end: Some(known.start),
            },
            (Some(_), Direction::Forward) => KeyRange::empty(),
            (None, _) => return Cow::Borrowed(range),
        })
    }

    /// Adds `key`, which `cursor` has just passed, and jumps on if only more of them lie ahead.
    #[cold]
    pub fn pass(
        &mut self,
        key: Key,
        cursor: &mut Merge<Source>,
        scope: &Scope,
        direction: Direction,
    ) -> Result<()> {
        let ends = self
            .ends
            .get_or_insert_with(|| [key.clone(), Key::default()]);
        ends[1] = key;
        self.keys += 1;
        if !self.keys.is_multiple_of(ASK_AFTER_KEYS) {
            return Ok(());
        }
        let memtable = scope.view.active();
        let known = memtable.deleted_range_at(Some(&ends[1]), Direction::Forward, scope.seq);
        // A seek must not take it back to keys that it has passed.
        let holds_next = |known: &KeyRange| cursor.key().is_some_and(|it| known.contains(it.key));
        if let Some(known) = known.filter(holds_next) {
            match (direction, &known.end) {
                (Direction::Forward, Some(end)) => cursor.seek(Some(end), direction)?,
                (Direction::Forward, None) => *cursor = Merge::new(Vec::new()),
                (Direction::Backward, _) => cursor.seek(Some(&known.start), direction)?,
            }
            self.has_jumped = true;
        }
        Ok(())
    }

    #[inline]
    pub fn finish(self, scope: &Scope, direction: Direction) {
        let least = if self.has_jumped {
            EXTEND_FROM_KEYS
        } else {
            NOTE_FROM_KEYS
        };
        if let Some([first, last]) = self.ends.filter(|_| self.keys >= least) {
            let bounds = &scope.span.range;
            let (start, end) = match (direction, self.is_at_start) {
                (Direction::Forward, true) => (bounds.start.clone(), Some(successor(&last))),
                (Direction::Forward, false) => (first.into(), Some(successor(&last))),
                (Direction::Backward, true) => (last.into(), bounds.end.clone()),
                (Direction::Backward, false) => (last.into(), Some(successor(&first))),
            };
            scope
                .view
                .active()
                .note_deleted_range(KeyRange { start, end }, scope.seq);
        }
    }
}
