//! Ordered scans: a merge of all memtables and runs, from either end, at one sequence number.

use std::ops::Range;
use std::sync::Arc;

use arc_swap::Guard;

use super::Moment;
use crate::base::counters::Counters;
use crate::base::cursor::{Cursor, Direction, Merge};
use crate::base::error::Result;
use crate::base::key::{Entry, SeqNo};
use crate::base::range::KeyRange;
use crate::base::value::{Key, Value};
use crate::memtable::MemtableCursor;
use crate::tree::run::{Run, RunCursor};
use crate::tree::view::View;

enum Source {
    Memtable(MemtableCursor),
    Run(RunCursor),
}

impl Cursor for Source {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        match self {
            Self::Memtable(cursor) => cursor.entry(),
            Self::Run(cursor) => cursor.entry(),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.advance(),
            Self::Run(cursor) => cursor.advance(),
        }
    }
}

/// Which keys a scan is after.
pub(crate) struct Span {
    range: Arc<KeyRange>,
    /// Whether the range is exactly the keys that start with `range.start`.
    is_prefix: bool,
}

impl Span {
    pub fn range(range: KeyRange) -> Self {
        Self {
            range: range.into(),
            is_prefix: false,
        }
    }

    pub fn prefix(prefix: &[u8]) -> Self {
        Self {
            range: KeyRange::of_prefix(prefix).into(),
            is_prefix: true,
        }
    }
}

/// The view keeps its memtables and tables alive, so a scan needs no snapshot.
pub(crate) struct Scan {
    view: Arc<View>,
    seq: SeqNo,
    span: Span,
    counters: Arc<Counters>,
    /// Each end is opened on first use, and rests on the next key that it has not consumed.
    front: Option<Merge<Source>>,
    back: Option<Merge<Source>>,
}

impl Moment<'_> {
    pub fn scan(self, span: Span) -> Scan {
        let counters = self.tree.counters.clone();
        Scan {
            view: Guard::into_inner(self.view),
            seq: self.seq,
            span,
            counters,
            front: None,
            back: None,
        }
    }
}

impl Scan {
    /// The next row from one end. After `None` or an error it must not be called again.
    #[inline]
    pub fn next(&mut self, direction: Direction) -> Result<Option<(Key, Value)>> {
        let (near, far) = match direction {
            Direction::Forward => (&mut self.front, &self.back),
            Direction::Backward => (&mut self.back, &self.front),
        };
        let near = match near {
            Some(near) => near,
            None => near.insert(open(
                &self.view,
                self.seq,
                &self.span,
                &self.counters,
                direction,
            )?),
        };
        while let Some(Entry { key, .. }) = near.entry() {
            let far_key = far.as_ref().map(|far| far.entry().map(|entry| entry.key));
            let is_past = match direction {
                Direction::Forward => {
                    self.span.range.ends_before(key)
                        || far_key.is_some_and(|far| far.is_none_or(|far| key > far))
                }
                Direction::Backward => {
                    self.span.range.starts_after(key)
                        || far_key.is_some_and(|far| far.is_none_or(|far| key < far))
                }
            };
            if is_past {
                break;
            }
            let key = Key::from(key);
            if let Some(value) = take_versions(near, &key, self.seq)? {
                return Ok(Some((key, value)));
            }
        }
        Ok(None)
    }
}

/// Moves past all versions of `key`, and returns the value visible at `seq`.
#[inline]
fn take_versions(cursor: &mut impl Cursor, key: &[u8], seq: SeqNo) -> Result<Option<Value>> {
    let (mut newest, mut value) = (None, None);
    let mut next = cursor.entry();
    while let Some(entry) = next {
        if entry.seq <= seq && Some(entry.seq) > newest {
            (newest, value) = (Some(entry.seq), entry.value.map(Value::from));
        }
        cursor.advance()?;
        next = cursor.entry().filter(|entry| entry.key == key);
    }
    Ok(value)
}

fn open(
    view: &View,
    seq: SeqNo,
    span: &Span,
    counters: &Arc<Counters>,
    direction: Direction,
) -> Result<Merge<Source>> {
    let mut sources = Vec::with_capacity(view.used_memtables().len() + view.version.runs().len());
    for memtable in view.used_memtables() {
        sources.push(Source::Memtable(MemtableCursor::new(
            memtable.clone(),
            &span.range,
            seq,
            direction,
        )));
    }
    for run in view.version.runs() {
        let tables = tables_to_read(run, span, counters)?;
        if !tables.is_empty() {
            sources.push(Source::Run(RunCursor::new(
                run,
                tables,
                &span.range,
                direction,
                Some(counters.clone()),
            )?));
        }
    }
    Ok(Merge::new(sources, direction))
}

fn tables_to_read(run: &Run, span: &Span, counters: &Counters) -> Result<Range<usize>> {
    let tables = run.overlapping(&span.range);
    // If several tables meet a prefix, each starts or ends within it, so each has it.
    if span.is_prefix
        && tables.len() == 1
        && !run.tables[tables.start]
            .reader()?
            .may_contain_prefix(&span.range.start)
    {
        counters.local().scan_tables_skipped.add(1);
        return Ok(0..0);
    }
    Ok(tables)
}
