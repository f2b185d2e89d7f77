//! The keys that a scan passes on its way to a row, because they are deleted or too new for it.
//!
//! A scan has two ways to jump ahead. Each of its cursors can pass what a range tombstone hides. And
//! the [caches of deleted ranges](crate::read::deleted_ranges) know the streaks of tombstones that
//! earlier scans had to step over: one cache is the keyspace's, and one the snapshot's own.

use super::Scope;
use super::sources::Source;
use crate::base::clock::Timestamp;
use crate::base::error::Result;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::base::value::Key;
use crate::read::deleted_ranges::{DeletedRange, History};
use crate::structures::cursor::{Cursor, Direction, Entries, Merge};

/// After each so many deleted keys in a row, a scan asks whether it may jump over the rest.
const ASK_AFTER_KEYS: u64 = 8;
/// Stepping over fewer deleted keys than this is no slower than a jump,
const ADD_FROM_KEYS: u64 = 16;
/// but fewer are worth adding to a range that is known already.
const EXTEND_FROM_KEYS: u64 = 4;

#[derive(Default)]
pub(super) struct Streak<'a> {
    /// The bound that the scan sought, if it has given no row since. The streak reaches back to it.
    sought: Option<Option<&'a [u8]>>,
    /// The first and the last key passed, in the scan's direction.
    ends: Option<[Key; 2]>,
    keys: u64,
    /// How many of those keys are known to have been written after the scan's point in time.
    pub later_keys: u64,
    has_jumped: bool,
}

/// A deleted range that a scan has come to. All sources jump the same one. If one jumped further than
/// another, it could pass tombstones whose values the other still gives.
struct Jump {
    range: KeyRange,
    /// The snapshot's own cache knows of a transaction's writes, and the keyspace's does not.
    covers_pending: bool,
}

impl Jump {
    fn is_for(&self, source: &Source) -> bool {
        self.covers_pending || !source.is_pending()
    }
}

impl<'a> Streak<'a> {
    /// Seeks to `bound`, or past what is known to be deleted there. A jump over values that have expired
    /// raises `expired_by` to the latest of their deadlines.
    pub fn seek(
        merge: &mut Merge<Source>,
        scope: &Scope,
        bound: Option<&'a [u8]>,
        direction: Direction,
        expired_by: &mut Timestamp,
    ) -> Result<Self> {
        let mut streak = Self {
            sought: Some(bound),
            ..Self::default()
        };
        let jump = streak.ask(scope, bound, direction, expired_by);
        merge.seek_each(direction, |source| match &jump {
            Some(jump) if jump.is_for(source) => source.seek_past(&jump.range, direction),
            _ => source.seek(bound, direction),
        })?;
        Ok(streak)
    }

    /// Adds `key`, which `merge` has just passed, and jumps on if only more deleted keys lie ahead.
    #[cold]
    pub fn pass(
        &mut self,
        key: &[u8],
        merge: &mut Merge<Source>,
        scope: &Scope,
        direction: Direction,
        expired_by: &mut Timestamp,
    ) -> Result<()> {
        self.ends
            .get_or_insert_with(|| [key.into(), Key::default()])[1] = key.into();
        self.keys += 1;
        let Some(next) = merge
            .key()
            .filter(|_| self.keys.is_multiple_of(ASK_AFTER_KEYS))
        else {
            return Ok(());
        };
        let jump = match direction {
            Direction::Forward => self.ask(scope, Some(next.key), direction, expired_by),
            Direction::Backward => {
                self.ask(scope, Some(&successor(next.key)), direction, expired_by)
            }
        };
        // A seek must not take a source back to keys that it has passed.
        let is_within = |source: &Source, range: &KeyRange| {
            source.key().is_some_and(|it| range.contains(it.key))
        };
        merge.move_each(|source| match &jump {
            Some(jump) if jump.is_for(source) && is_within(source, &jump.range) => {
                source.seek_past(&jump.range, direction)
            }
            _ => source.pass_hidden(&scope.range_tombstones),
        })
    }

    /// Tells a cache of the streak, if it is long enough.
    #[inline(always)]
    pub fn finish(self, scope: &Scope, direction: Direction, expired_by: Timestamp) {
        let least = if self.has_jumped {
            EXTEND_FROM_KEYS
        } else {
            ADD_FROM_KEYS
        };
        if self.keys >= least {
            self.add_to_cache(scope, direction, expired_by);
        }
    }

    /// Asks the snapshot's own cache first.
    fn ask(
        &mut self,
        scope: &Scope,
        bound: Option<&[u8]>,
        direction: Direction,
        expired_by: &mut Timestamp,
    ) -> Option<Jump> {
        let own = scope
            .notes
            .as_ref()
            .map(|it| &it.deleted_ranges)
            .filter(|it| it.is_used());
        let own = own.and_then(|cache| cache.find(bound, direction, &own_history(scope)));
        let covers_pending = own.is_some();
        let found = own.or_else(|| {
            let cache = Some(&scope.view.deleted_ranges).filter(|it| it.is_used())?;
            cache.find(bound, direction, &store_history(scope))
        })?;
        (self.has_jumped, *expired_by) = (true, found.expired_by.max(*expired_by));
        Some(Jump {
            range: found.range,
            covers_pending,
        })
    }

    #[cold]
    fn add_to_cache(self, scope: &Scope, direction: Direction, expired_by: Timestamp) {
        let [first, last] = self.ends.unwrap_or_default();
        let (start, end) = match (direction, self.sought) {
            (Direction::Forward, Some(bound)) => {
                (bound.unwrap_or_default().into(), Some(successor(&last)))
            }
            (Direction::Forward, None) => (first.into(), Some(successor(&last))),
            (Direction::Backward, Some(bound)) => (last.into(), bound.map(<[u8]>::to_vec)),
            (Direction::Backward, None) => (last.into(), Some(successor(&first))),
        };
        let found = DeletedRange {
            range: KeyRange { start, end },
            expired_by,
        };
        // What only a transaction has deleted is still there for everyone else.
        let is_private = scope.pending.as_ref().is_some_and(|pending| {
            scope.range_tombstones.any_newer(&found.range, scope.seq)
                || pending.memtable.has_write_after(0, &found.range)
        });
        // The next scan of the present would have to cut each later key out of the keyspace's cache again.
        let is_outdated = 2 * self.later_keys > self.keys;
        let cache = &scope.view.deleted_ranges;
        let is_shared =
            !is_private && !is_outdated && cache.add(&found, self.keys, &store_history(scope));
        // Later puts cut the keyspace's cache up again, so a snapshot keeps a long streak for itself too.
        if (!is_shared || self.keys >= ADD_FROM_KEYS)
            && let Some(notes) = &scope.notes
        {
            notes
                .deleted_ranges
                .add(&found, self.keys, &own_history(scope));
        }
    }
}

fn store_history(scope: &Scope) -> History<'_> {
    let view = &scope.view;
    let oldest_memtable = &view.memtables[view.memtables.len() - 1];
    History {
        seq: scope.seq,
        memtables: &view.memtables,
        // An ingestion puts keys that no memtable has seen.
        complete_after: oldest_memtable.base_seq.max(view.tree().max_seq),
        clock: &view.clock,
    }
}

/// Nothing changes for a snapshot but a transaction's own writes.
fn own_history(scope: &Scope) -> History<'_> {
    let pending = scope.pending.as_ref();
    History {
        seq: pending.map_or(scope.seq, |it| it.seq),
        memtables: pending.map_or(&[], |it| std::slice::from_ref(&it.memtable)),
        complete_after: 0,
        clock: &scope.view.clock,
    }
}
