//! The deleted keys that a scan passes on its way to a row. It tells the memtable of long stretches
//! of them, and jumps over those that earlier scans have found or that range tombstones cover.

use super::Scope;
use super::pending::PENDING_SEQ;
use super::sources::Source;
use crate::base::error::Result;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::base::value::Key;
use crate::structures::cursor::{Cursor, Direction, Entries, Merge};

/// After each so many deleted keys in a row, a scan asks whether it may jump over the rest.
const ASK_AFTER_KEYS: u64 = 8;
/// Stepping over fewer deleted keys than this is no slower than a jump,
const NOTE_FROM_KEYS: u64 = 16;
/// but fewer are worth adding to a stretch that is known already.
const EXTEND_FROM_KEYS: u64 = 4;

#[derive(Default)]
pub(super) struct Deleted<'a> {
    /// The scan has given no row since it sought this bound, so the stretch reaches back to it.
    sought: Option<Option<&'a [u8]>>,
    /// The first and the last, in the scan's direction.
    ends: Option<[Key; 2]>,
    keys: u64,
    has_jumped: bool,
}

impl<'a> Deleted<'a> {
    /// Seeks to `bound`, or past what is known to be deleted there.
    pub fn seek(
        merge: &mut Merge<Source>,
        scope: &Scope,
        bound: Option<&'a [u8]>,
        direction: Direction,
    ) -> Result<Self> {
        let known = known_at(scope, bound, direction);
        let known = known.map(|known| short_of_pending(known, scope, bound, direction));
        match &known {
            Some(known) => merge.seek_past(known, direction)?,
            None => merge.seek(bound, direction)?,
        }
        Ok(Self {
            sought: Some(bound),
            has_jumped: known.is_some(),
            ..Self::default()
        })
    }

    /// Adds `key`, which `merge` has just passed, and jumps on if only more of them lie ahead.
    #[cold]
    pub fn pass(
        &mut self,
        key: &[u8],
        merge: &mut Merge<Source>,
        scope: &Scope,
        direction: Direction,
    ) -> Result<()> {
        let ends = self
            .ends
            .get_or_insert_with(|| [key.into(), Key::default()]);
        ends[1] = key.into();
        self.keys += 1;
        if !self.keys.is_multiple_of(ASK_AFTER_KEYS) {
            return Ok(());
        }
        // A seek must not take it back to keys that it has passed.
        let holds_next = |known: &KeyRange| merge.key().is_some_and(|it| known.contains(it.key));
        let known = known_at(scope, Some(key), Direction::Forward);
        let known = known.map(|known| short_of_pending(known, scope, Some(key), direction));
        if let Some(known) = known.filter(holds_next) {
            merge.seek_past(&known, direction)?;
            self.has_jumped = true;
        } else if !scope.range_tombstones.is_empty() {
            merge.move_each(|source| source.pass_hidden(&scope.range_tombstones))?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn finish(self, scope: &Scope, direction: Direction) {
        let least = if self.has_jumped {
            EXTEND_FROM_KEYS
        } else {
            NOTE_FROM_KEYS
        };
        if self.keys >= least {
            self.note(scope, direction);
        }
    }

    #[cold]
    fn note(self, scope: &Scope, direction: Direction) {
        let [first, last] = self.ends.unwrap_or_default();
        let (start, end) = match (direction, self.sought) {
            (Direction::Forward, Some(bound)) => {
                (bound.unwrap_or_default().into(), Some(successor(&last)))
            }
            (Direction::Forward, None) => (first.into(), Some(successor(&last))),
            (Direction::Backward, Some(bound)) => (last.into(), bound.map(<[u8]>::to_vec)),
            (Direction::Backward, None) => (last.into(), Some(successor(&first))),
        };
        let mut range = KeyRange { start, end };
        // What only a transaction has deleted is still there for everyone else.
        if let Some(pending) = &scope.pending {
            if pending
                .range_tombstones()
                .any_between(&range, 0, PENDING_SEQ)
            {
                return;
            }
            let near_end = direction.near_end(&range).map(<[u8]>::to_vec);
            pending.stop_short(&mut range, near_end.as_deref(), direction);
        }
        if !range.ends_before(&range.start) {
            scope
                .view
                .active()
                .note_deleted_range(range, scope.seq, self.keys);
        }
    }
}

fn known_at(scope: &Scope, bound: Option<&[u8]>, direction: Direction) -> Option<KeyRange> {
    let memtable = scope.view.active();
    memtable.deleted_range_at(bound, direction, scope.seq)
}

/// The memtable's notes know nothing of a transaction's own writes, so a jump stops at the first.
fn short_of_pending(
    mut known: KeyRange,
    scope: &Scope,
    bound: Option<&[u8]>,
    direction: Direction,
) -> KeyRange {
    if let Some(pending) = &scope.pending {
        pending.stop_short(&mut known, bound, direction);
    }
    known
}
