//! The deleted keys that a scan passes on its way to a row.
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
    has_jumped: bool,
    /// The latest deadline among the values that it passed because they had expired.
    pub expired_by: Timestamp,
}

/// The deleted ranges that a scan has come to.
#[derive(Default)]
struct Known {
    /// By the keyspace's cache, which knows nothing of a transaction's own writes.
    by_keyspace: Option<KeyRange>,
    /// By the snapshot's own cache, which does.
    by_snapshot: Option<KeyRange>,
}

impl Known {
    /// The range that `source` may jump, of those that pass `test`.
    fn for_source(&self, source: &Source, test: impl Fn(&KeyRange) -> bool) -> Option<&KeyRange> {
        let by_keyspace = self.by_keyspace.as_ref().filter(|_| !source.is_pending());
        self.by_snapshot
            .iter()
            .chain(by_keyspace)
            .find(|range| test(range))
    }
}

impl<'a> Streak<'a> {
    /// Seeks to `bound`, or past what is known to be deleted there.
    pub fn seek(
        merge: &mut Merge<Source>,
        scope: &Scope,
        bound: Option<&'a [u8]>,
        direction: Direction,
    ) -> Result<Self> {
        let mut streak = Self {
            sought: Some(bound),
            ..Self::default()
        };
        let known = streak.ask(scope, bound, direction);
        merge.seek_each(direction, |source| {
            match known.for_source(source, |_| true) {
                Some(range) => source.seek_past(range, direction),
                None => source.seek(bound, direction),
            }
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
        let known = match direction {
            Direction::Forward => self.ask(scope, Some(next.key), direction),
            Direction::Backward => self.ask(scope, Some(&successor(next.key)), direction),
        };
        merge.move_each(|source| {
            // A seek must not take a source back to keys that it has passed.
            let is_within =
                |range: &KeyRange| source.key().is_some_and(|it| range.contains(it.key));
            match known.for_source(source, is_within) {
                Some(range) => source.seek_past(range, direction),
                None => source.pass_hidden(&scope.range_tombstones),
            }
        })
    }

    /// Tells a cache of the streak, if it is long enough.
    #[inline(always)]
    pub fn finish(self, scope: &Scope, direction: Direction) {
        let least = if self.has_jumped {
            EXTEND_FROM_KEYS
        } else {
            ADD_FROM_KEYS
        };
        if self.keys >= least {
            self.add_to_cache(scope, direction);
        }
    }

    fn ask(&mut self, scope: &Scope, bound: Option<&[u8]>, direction: Direction) -> Known {
        let mut take = |found: Option<DeletedRange>| {
            let DeletedRange { range, expired_by } = found?;
            (self.has_jumped, self.expired_by) = (true, self.expired_by.max(expired_by));
            Some(range)
        };
        let mut known = Known::default();
        if scope.view.deleted_ranges.is_used() {
            let cache = &scope.view.deleted_ranges;
            known.by_keyspace = take(cache.find(bound, direction, &store_history(scope)));
        }
        if let Some(notes) = scope
            .notes
            .as_ref()
            .filter(|it| it.deleted_ranges.is_used())
        {
            known.by_snapshot = take(notes.deleted_ranges.find(
                bound,
                direction,
                &own_history(scope),
            ));
        }
        known
    }

    #[cold]
    fn add_to_cache(self, scope: &Scope, direction: Direction) {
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
            expired_by: self.expired_by,
        };
        // What only a transaction has deleted is still there for everyone else.
        let is_private = scope.pending.as_ref().is_some_and(|pending| {
            scope.range_tombstones.any_newer(&found.range, scope.seq)
                || pending.memtable.has_write_after(0, &found.range)
        });
        let cache = &scope.view.deleted_ranges;
        if (is_private || !cache.add(&found, self.keys, &store_history(scope)))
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
