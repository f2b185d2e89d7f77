//! Ordered scans at one sequence number: the rows of a range from either end, or a cursor.

mod rows;
mod sources;
mod streak;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::rows::{QuickStep, Rows};
use super::Reader;
use super::deleted_ranges::DeletedRanges;
use super::pending::Pending;
use super::view::View;
use crate::base::clock::{Clock, Timestamp};
use crate::base::entry::{SeqNo, Stored};
use crate::base::error::{Error, Result};
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::structures::counters::Counters;
use crate::structures::cursor::Direction;
use crate::structures::range_tombstones::RangeTombstones;

/// A key and its value, lent by a scan.
pub(crate) type Row<'a> = (&'a [u8], Stored<'a>);

/// What the reads of one snapshot or transaction have learnt about one keyspace.
pub(crate) struct SnapshotNotes {
    /// The long streaks that its scans have found, and those that the keyspace's cache cannot take.
    deleted_ranges: DeletedRanges,
    /// Of the stored values that they have returned. A transaction must commit before it.
    earliest_deadline: AtomicU64,
}

impl Default for SnapshotNotes {
    fn default() -> Self {
        Self {
            deleted_ranges: DeletedRanges::default(),
            earliest_deadline: AtomicU64::new(Timestamp::MAX),
        }
    }
}

impl SnapshotNotes {
    pub fn add_deadline(&self, deadline: Timestamp) {
        if deadline < self.earliest_deadline.load(Relaxed) {
            self.earliest_deadline.fetch_min(deadline, Relaxed);
        }
    }

    /// Whether any value that the reads have returned has expired since.
    pub fn has_expired(&self, clock: &Clock) -> bool {
        let earliest = self.earliest_deadline.load(Relaxed);
        earliest != Timestamp::MAX && earliest <= clock.now()
    }
}

/// What a scan reads. The view keeps its memtables and tables alive, so it needs no snapshot.
pub(crate) struct Scope {
    view: Arc<View>,
    seq: SeqNo,
    range: KeyRange,
    /// All that it sees.
    range_tombstones: RangeTombstones,
    pending: Option<Pending>,
    notes: Option<Arc<SnapshotNotes>>,
}

impl Reader<'_> {
    /// A snapshot brings its `notes`, and a transaction also its `pending` writes.
    pub fn scope(
        self,
        range: KeyRange,
        notes: Option<Arc<SnapshotNotes>>,
        pending: Option<Pending>,
    ) -> Scope {
        let mut range_tombstones = self.view.range_tombstones(self.seq);
        if let Some(Pending { memtable, seq }) = &pending {
            memtable.add_range_tombstones_to(&mut range_tombstones, *seq);
        }
        Scope {
            view: self.view.clone(),
            seq: self.seq,
            range,
            range_tombstones,
            pending,
            notes,
        }
    }
}

impl Scope {
    fn counters(&self) -> &Arc<Counters> {
        &self.view.meta.identity.counters
    }
}

/// Takes rows off both ends of a range until they meet.
pub(crate) struct Scan {
    scope: Scope,
    /// Each end is opened on first use, and rests on the last row that it gave.
    front: Option<Rows>,
    back: Option<Rows>,
}

impl Scan {
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            front: None,
            back: None,
        }
    }

    /// The next row from one end, whose value is read only if it is wanted. After `None` or an
    /// error it must not be called again.
    #[inline(always)]
    pub fn next(&mut self, direction: Direction, wants_value: bool) -> Result<Option<Row<'_>>> {
        let step = match (direction, &mut self.front, &self.back) {
            (Direction::Forward, Some(front), None) => front.step_quickly(&self.scope, wants_value),
            _ => QuickStep::Stayed,
        };
        match step {
            QuickStep::OnRow => Ok(self.front.as_ref().and_then(
                #[inline(always)]
                |it| it.plain_row(),
            )),
            _ => {
                let Some(rows) = self.finish_step(direction, step, wants_value)? else {
                    return Ok(None);
                };
                Ok(Some(rows.row()))
            }
        }
    }

    /// Returns the end that has moved, if it is on a row.
    #[inline(never)]
    fn finish_step(
        &mut self,
        direction: Direction,
        step: QuickStep,
        wants_value: bool,
    ) -> Result<Option<&Rows>> {
        let scope = &self.scope;
        let (near, far) = match direction {
            Direction::Forward => (&mut self.front, &self.back),
            Direction::Backward => (&mut self.back, &self.front),
        };
        let (is_on_row, near) = match near {
            Some(near) => (near.finish_step(scope, step, wants_value)?, near),
            None => {
                let (near, bound) = (near.insert(Rows::open(scope)?), &scope.range);
                let bound = direction.near_end(bound);
                (near.seek(scope, bound, direction, wants_value)?, near)
            }
        };
        let has_met = |far: &Rows| direction.orient(near.key().cmp(far.key())).is_ge();
        if !is_on_row || far.as_ref().is_some_and(has_met) {
            return Ok(None);
        }
        Ok(Some(near))
    }
}

/// Rests on one row at a time, and moves either way.
pub(crate) struct RowCursor {
    scope: Scope,
    rows: Rows,
    position: Position,
}

enum Position {
    /// A move in either direction starts from that end.
    Outside,
    OnRow,
    /// It has gone past the last row in its direction.
    PastEnd,
    /// Until the next seek.
    Failed(Error),
}

impl From<Result<bool>> for Position {
    fn from(is_on_row: Result<bool>) -> Self {
        match is_on_row {
            Ok(true) => Self::OnRow,
            Ok(false) => Self::PastEnd,
            Err(error) => Self::Failed(error),
        }
    }
}

impl RowCursor {
    pub fn new(scope: Scope) -> Result<Self> {
        Ok(Self {
            rows: Rows::open(&scope)?,
            scope,
            position: Position::Outside,
        })
    }

    /// As [`Cursor::seek`](crate::structures::cursor::Cursor::seek).
    pub fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<Option<Row<'_>>> {
        self.go_to(bound, direction);
        self.current()
    }

    #[inline(always)]
    pub fn step(&mut self, direction: Direction) -> Result<Option<Row<'_>>> {
        let step = match (direction, &self.position) {
            (Direction::Forward, Position::OnRow) => self.rows.step_quickly(&self.scope, true),
            _ => QuickStep::Stayed,
        };
        match step {
            QuickStep::OnRow => Ok(self.rows.plain_row()),
            _ => {
                self.finish_step(direction, step);
                self.current()
            }
        }
    }

    #[inline(never)]
    fn finish_step(&mut self, direction: Direction, step: QuickStep) {
        let turns = direction != self.rows.direction();
        match (&self.position, turns) {
            (Position::OnRow, false) => {
                self.position = self.rows.finish_step(&self.scope, step, true).into();
            }
            (Position::OnRow, true) => {
                let bound = match direction {
                    Direction::Forward => successor(self.rows.key()),
                    Direction::Backward => self.rows.key().to_vec(),
                };
                self.go_to(Some(&bound), direction);
            }
            (Position::Outside, _) | (Position::PastEnd, true) => self.go_to(None, direction),
            (Position::PastEnd, false) | (Position::Failed(_), _) => {}
        }
    }

    fn go_to(&mut self, bound: Option<&[u8]>, direction: Direction) {
        self.position = self.rows.seek(&self.scope, bound, direction, true).into();
    }

    /// The row that the last move gave.
    #[inline(always)]
    pub fn current(&self) -> Result<Option<Row<'_>>> {
        match &self.position {
            Position::OnRow => Ok(Some(self.rows.row())),
            Position::Outside | Position::PastEnd => Ok(None),
            Position::Failed(error) => Err(error.clone()),
        }
    }
}
