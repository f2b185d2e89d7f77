//! Ordered scans: the rows of a range, from either end, at one sequence number.

mod deleted;
mod sources;

use std::sync::Arc;

use arc_swap::Guard;

use self::deleted::Deleted;
use self::sources::Source;
use super::Reader;
use crate::base::counters::Counters;
use crate::base::cursor::{Cursor, Direction, Entries, Merge};
use crate::base::entry::{Kind, SeqNo};
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::base::value::{Key, Value};
use crate::tree::view::View;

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
        let mut deleted = Deleted::default();
        let near = match near {
            Some(near) => near,
            None => {
                let range = deleted.start(scope, direction);
                near.insert(sources::open(scope, &range, direction)?)
            }
        };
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
                None => deleted.pass(key, near, scope, direction)?,
            }
        };
        deleted.finish(scope, direction);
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
        let mut is_put_off = false;
        let mut next = cursor.key().map(|here| (here.seq, here.kind));
        while let Some((seq, kind)) = next {
            if seq <= self.seq && Some(seq) > newest {
                newest = Some(seq);
                // Going backward the oldest version comes first, and a newer one may yet hide it.
                is_put_off = direction == Direction::Backward && cursor.has_unread_value();
                value = match kind {
                    _ if is_put_off => None,
                    Kind::Value => cursor.entry()?.map(|entry| Value::from(entry.value)),
                    Kind::Tombstone => None,
                };
            }
            cursor.step(direction)?;
            versions += 1;
            let same_key = cursor.key().filter(|here| here.key == key);
            next = same_key.map(|here| (here.seq, here.kind));
        }
        if is_put_off {
            value = self.go_back_for_value(cursor, key)?;
        }
        let skipped = versions - u64::from(value.is_some());
        if skipped > 0 {
            let counts = self.counters.local();
            counts.add(&counts.scan_entries_skipped, skipped);
        }
        Ok(value)
    }

    /// Reads the visible value of `key`, which a backward scan has just passed.
    #[cold]
    fn go_back_for_value(&self, cursor: &mut Merge<Source>, key: &[u8]) -> Result<Option<Value>> {
        cursor.step(Direction::Forward)?;
        while cursor
            .key()
            .is_some_and(|here| here.key < key || here.seq > self.seq)
        {
            cursor.advance()?;
        }
        let value = cursor.entry()?.map(|entry| Value::from(entry.value));
        cursor.seek(Some(key), Direction::Backward)?;
        Ok(value)
    }
}
