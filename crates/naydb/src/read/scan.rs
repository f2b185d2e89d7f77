//! Ordered scans: the rows of a range, from either end, at one sequence number.

mod sources;

use std::sync::Arc;

use arc_swap::Guard;

use self::sources::Source;
use super::Reader;
use crate::base::counters::Counters;
use crate::base::cursor::{Cursor, Direction, Entries, Merge};
use crate::base::entry::{Kind, SeqNo};
use crate::base::error::Result;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::base::value::{Key, Value};
use crate::tree::view::View;

/// After each so many deleted keys in a row, a scan asks whether it may jump over the rest.
const ASK_AFTER_KEYS: u64 = 4;
/// Stepping over fewer deleted keys than this is no slower than a jump.
const NOTE_AFTER_KEYS: u64 = 16;

/// Which keys a scan is after.
pub(crate) struct Span {
    range: KeyRange,
    /// Whether the range is exactly the keys that start with `range.start`.
    is_prefix: bool,
}

impl Span {
    pub fn range(range: KeyRange) -> Self {
        Self {
            range,
            is_prefix: false,
        }
    }

    pub fn prefix(prefix: &[u8]) -> Self {
        Self {
            range: KeyRange::of_prefix(prefix),
            is_prefix: true,
        }
    }
}

pub(crate) struct Scan {
    scope: Scope,
    /// Each end is opened on first use, and rests on the next key that it has not consumed.
    front: Option<Merge<Source>>,
    back: Option<Merge<Source>>,
}

/// What a scan reads. The view keeps its memtables and tables alive, so it needs no snapshot.
struct Scope {
    view: Arc<View>,
    seq: SeqNo,
    span: Span,
    counters: Arc<Counters>,
}

/// The deleted keys that a scan has passed since its last row.
struct Deleted {
    /// The first and the last, in the scan's direction.
    ends: [Key; 2],
    keys: u64,
    has_jumped: bool,
}

impl Reader<'_> {
    pub fn scan(self, span: Span) -> Scan {
        let scope = Scope {
            counters: self.tree.counters.clone(),
            view: Guard::into_inner(self.view),
            seq: self.seq,
            span,
        };
        Scan {
            scope,
            front: None,
            back: None,
        }
    }
}

impl Scan {
    /// The next row from one end. After `None` or an error it must not be called again.
    #[inline]
    pub fn next(&mut self, direction: Direction) -> Result<Option<(Key, Value)>> {
        let scope = &self.scope;
        let (near, far) = match direction {
            Direction::Forward => (&mut self.front, &self.back),
            Direction::Backward => (&mut self.back, &self.front),
        };
        let near = match near {
            Some(near) => near,
            None => near.insert(sources::open(scope, direction)?),
        };
        let mut deleted = None;
        let row = loop {
            let Some(key) = near.key().map(|here| here.key) else {
                break None;
            };
            if scope.is_past_end(key, direction) || has_met(key, far.as_ref(), direction) {
                break None;
            }
            let key = Key::from(key);
            match scope.take_versions(near, &key, direction)? {
                Some(value) => break Some((key, value)),
                None => scope.pass_deleted(near, key, &mut deleted, direction)?,
            }
        };
        if let Some(deleted) = deleted {
            scope.note(deleted);
        }
        Ok(row)
    }
}

/// Whether the other end has already consumed `key`.
#[inline]
fn has_met(key: &[u8], far: Option<&Merge<Source>>, direction: Direction) -> bool {
    far.is_some_and(|far| {
        far.key()
            .is_none_or(|far| direction.orient(key.cmp(far.key)).is_gt())
    })
}

impl Scope {
    #[inline]
    fn is_past_end(&self, key: &[u8], direction: Direction) -> bool {
        match direction {
            Direction::Forward => self.span.range.ends_before(key),
            Direction::Backward => self.span.range.starts_after(key),
        }
    }

    /// Moves past all versions of `key`, and returns its visible value.
    #[inline]
    fn take_versions(
        &self,
        cursor: &mut Merge<Source>,
        key: &[u8],
        direction: Direction,
    ) -> Result<Option<Value>> {
        let (mut newest, mut value, mut versions) = (None, None, 0);
        let mut next = cursor.key().map(|here| (here.seq, here.kind));
        while let Some((seq, kind)) = next {
            if seq <= self.seq && Some(seq) > newest {
                newest = Some(seq);
                value = match kind {
                    Kind::Value => cursor.entry()?.map(|entry| Value::from(entry.value)),
                    Kind::Tombstone => None,
                };
            }
            cursor.step(direction)?;
            versions += 1;
            let same_key = cursor.key().filter(|here| here.key == key);
            next = same_key.map(|here| (here.seq, here.kind));
        }
        let skipped = versions - u64::from(value.is_some());
        if skipped > 0 {
            let counts = self.counters.local();
            counts.add(&counts.scan_entries_skipped, skipped);
        }
        Ok(value)
    }

    /// Adds `key` to `deleted`, and jumps ahead if an earlier scan found only more of them there.
    #[cold]
    fn pass_deleted(
        &self,
        cursor: &mut Merge<Source>,
        key: Key,
        deleted: &mut Option<Deleted>,
        direction: Direction,
    ) -> Result<()> {
        let deleted = deleted.get_or_insert_with(|| Deleted {
            ends: [key.clone(), Key::default()],
            keys: 0,
            has_jumped: false,
        });
        deleted.ends[1] = key;
        deleted.keys += 1;
        if deleted.keys.is_multiple_of(ASK_AFTER_KEYS)
            && let Some(range) =
                (self.view.active()).deleted_range_around(&deleted.ends[1], self.seq)
        {
            let bound = match direction {
                Direction::Forward => range.end.as_deref(),
                Direction::Backward => Some(&range.start[..]),
            };
            // A seek must not take it back to keys that it has passed.
            if cursor.key().is_some_and(|here| range.contains(here.key)) {
                cursor.seek(bound, direction)?;
                deleted.has_jumped = true;
            }
        }
        Ok(())
    }

    #[cold]
    fn note(
        &self,
        Deleted {
            ends,
            keys,
            has_jumped,
        }: Deleted,
    ) {
        // A jump alone adds nothing to what is known.
        if keys >= NOTE_AFTER_KEYS || has_jumped && keys > ASK_AFTER_KEYS {
            let (first, last) = ((&ends[0]).min(&ends[1]), (&ends[0]).max(&ends[1]));
            (self.view.active()).note_deleted_range(first.to_vec(), successor(last), self.seq);
        }
    }
}
