//! Turns the merged entries of a scan into rows: for each key, the newest version that the scan
//! sees, unless that is deleted or has expired.

use super::sources::{self, Source};
use super::streak::Streak;
use super::{Row, Scope};
use crate::base::clock::Timestamp;
use crate::base::entry::{Kind, SeqNo, Stored};
use crate::base::error::Result;
use crate::base::key::is_same;
use crate::read::pending::FIRST_PENDING_SEQ;
use crate::structures::cursor::{Direction, Entries, Merge};

/// Going forward, the merge rests on the row's entry. Going backward a key's oldest version comes
/// first, so the merge has passed them all before the row is known, and the value is a copy.
pub(super) struct Rows {
    merge: Merge<Source>,
    direction: Direction,
    /// The key that it is passing, and going backward that of the row.
    key: Vec<u8>,
    /// The kind of the version that was judged last, and going backward the row's value.
    kind: Kind,
    value: Vec<u8>,
    /// Entries that gave no row and are not yet counted.
    skipped: u64,
    /// The latest deadline among the values that it has passed since its seek because they had expired.
    /// It outlasts a streak, since a jump can reach beyond a row of a transaction's own, into later streaks.
    expired_by: Timestamp,
}

/// How far [`Rows::step_quickly`] has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QuickStep {
    /// It has not moved, so the whole step is still to be taken.
    Stayed,
    /// It is on an entry of another key, which must still be judged, or past the end.
    Moved,
    /// It is on the next row.
    OnRow,
}

impl Rows {
    /// It must seek before anything else.
    pub fn open(scope: &Scope) -> Result<Self> {
        Ok(Self {
            merge: Merge::new(sources::open(scope)?),
            direction: Direction::Forward,
            key: Vec::new(),
            kind: Kind::Value,
            value: Vec::new(),
            skipped: 0,
            expired_by: 0,
        })
    }

    #[inline]
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// Of the row that it is on.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.row().0
    }

    /// The row that it is on. The value means nothing unless it was wanted.
    #[inline(always)]
    pub fn row(&self) -> Row<'_> {
        let (key, kind, value) = match (self.direction, self.merge.key()) {
            (Direction::Forward, Some(here)) => {
                (here.key, here.kind, self.merge.value().unwrap_or_default())
            }
            _ => (&self.key[..], self.kind, &self.value[..]),
        };
        (key, kind.stored(value).unwrap_or_default())
    }

    /// As [`row`](Self::row), but only after [`QuickStep::OnRow`], when the row has no deadline.
    #[inline(always)]
    pub fn plain_row(&self) -> Option<Row<'_>> {
        let (key, value) = match self.merge.leader()? {
            Source::Run(cursor) => (cursor.key()?.key, cursor.value()),
            Source::Memtable(cursor) => (cursor.key()?.key, cursor.value()),
        };
        let (value, deadline) = (value.unwrap_or_default(), None);
        Some((key, Stored { value, deadline }))
    }

    /// Moves to the first row from `bound` on, and says whether there is one.
    pub fn seek(
        &mut self,
        scope: &Scope,
        bound: Option<&[u8]>,
        direction: Direction,
        wants_value: bool,
    ) -> Result<bool> {
        (self.direction, self.expired_by) = (direction, 0);
        let counts = scope.counters().local();
        let runs = self
            .merge
            .cursors()
            .partition_point(|it| matches!(it, Source::Run(_)));
        counts.add(&counts.scan_extra_seeks, runs.saturating_sub(1) as u64);
        let streak = Streak::seek(
            &mut self.merge,
            scope,
            bound,
            direction,
            &mut self.expired_by,
        )?;
        self.find_row(scope, streak, wants_value)
    }

    /// Going forward, moves from a row to the next entry if that is quick and the entry is of another key.
    /// Nearly always it is, and the entry is a row that needs no judging.
    #[inline(always)]
    pub fn step_quickly(&mut self, scope: &Scope, wants_value: bool) -> QuickStep {
        if self.direction == Direction::Backward {
            return QuickStep::Stayed;
        }
        let Some(leader) = self.merge.step_to_new_key() else {
            return QuickStep::Stayed;
        };
        let is_plain = match leader {
            Source::Run(cursor) => take_if_plain(cursor, scope, wants_value),
            Source::Memtable(cursor) => take_if_plain(cursor, scope, wants_value),
        };
        if is_plain {
            QuickStep::OnRow
        } else {
            QuickStep::Moved
        }
    }

    /// Moves on from where the quick step has left it, and says whether there is a next row.
    #[inline]
    pub fn finish_step(&mut self, scope: &Scope, step: QuickStep, wants: bool) -> Result<bool> {
        if self.direction == Direction::Forward && step == QuickStep::Stayed {
            if let Some(here) = self.merge.key() {
                here.key.clone_into(&mut self.key);
            }
            self.pass_versions()?;
        }
        self.find_row(scope, Streak::default(), wants)
    }

    #[inline(never)]
    fn find_row(&mut self, scope: &Scope, mut streak: Streak<'_>, wants: bool) -> Result<bool> {
        let is_on_row = loop {
            let Some(here) = self.merge.key() else {
                break false;
            };
            let is_past_end = match self.direction {
                Direction::Forward => scope.range.ends_before(here.key),
                Direction::Backward => scope.range.starts_after(here.key),
            };
            if is_past_end {
                break false;
            }
            here.key.clone_into(&mut self.key);
            let version = (here.seq, here.kind);
            let is_row = match self.direction {
                Direction::Forward => self.stop_at_newest(scope, version, wants)?,
                Direction::Backward => self.pass_to_newest(scope, version, wants)?,
            };
            if is_row {
                break true;
            }
            streak.later_keys += u64::from(!sees(scope, version.0));
            let (merge, expired_by) = (&mut self.merge, &mut self.expired_by);
            streak.pass(&self.key, merge, scope, self.direction, expired_by)?;
        };
        streak.finish(scope, self.direction, self.expired_by);
        if self.skipped > 0 {
            let counts = scope.counters().local();
            counts.add(&counts.scan_entries_skipped, self.skipped);
            self.skipped = 0;
        }
        Ok(is_on_row)
    }

    /// Going forward: rests on the key's row, or else passes the key.
    #[inline(always)]
    fn stop_at_newest(
        &mut self,
        scope: &Scope,
        mut version: (SeqNo, Kind),
        wants: bool,
    ) -> Result<bool> {
        while !sees(scope, version.0) {
            self.skipped += 1;
            match self.next_version()? {
                Some(older) => version = older,
                None => return Ok(false),
            }
        }
        self.kind = version.1;
        if self.is_row(scope, version, self.deadline()) {
            if wants {
                self.merge.read_value()?;
            }
            return Ok(true);
        }
        self.skipped += 1;
        self.pass_versions().map(|()| false)
    }

    /// Going backward: passes the key, and keeps its row if it has one.
    fn pass_to_newest(&mut self, scope: &Scope, first: (SeqNo, Kind), wants: bool) -> Result<bool> {
        let (mut next, mut newest, mut is_put_off) = (Some(first), None, false);
        while let Some(version @ (seq, kind)) = next {
            if sees(scope, seq) {
                self.kind = kind;
                newest = Some((version, self.deadline()));
                // A newer version may yet hide a large value, which then need not be read.
                is_put_off = wants && self.merge.is_value_far();
                if wants && !is_put_off {
                    self.copy_value()?;
                }
            }
            self.skipped += 1;
            next = self.next_version()?;
        }
        let Some(((seq, _), _)) = newest.filter(|it| self.is_row(scope, it.0, it.1)) else {
            return Ok(false);
        };
        if is_put_off {
            self.go_back_for_value(seq)?;
        }
        self.skipped -= 1;
        Ok(true)
    }

    /// Of the entry that the merge is on, whose kind is `self.kind`.
    #[inline(always)]
    fn deadline(&self) -> Option<Timestamp> {
        (self.kind == Kind::ExpiringValue).then(|| self.merge.deadline())?
    }

    /// Whether the newest visible version of the key is a value that has not been deleted or expired.
    #[inline(always)]
    fn is_row(
        &mut self,
        scope: &Scope,
        (seq, kind): (SeqNo, Kind),
        deadline: Option<Timestamp>,
    ) -> bool {
        if !kind.is_put() || scope.range_tombstones.hides(&self.key, seq, SeqNo::MAX) {
            return false;
        }
        let Some(deadline) = deadline else {
            return true;
        };
        if deadline <= scope.view.clock.now() {
            self.expired_by = self.expired_by.max(deadline);
            return false;
        }
        if let Some(notes) = scope.notes.as_ref().filter(|_| seq <= scope.seq) {
            notes.add_deadline(deadline);
        }
        true
    }

    /// Moves on one entry, and returns it if it is of the same key.
    #[inline(always)]
    fn next_version(&mut self) -> Result<Option<(SeqNo, Kind)>> {
        self.merge.advance()?;
        let same_key = self.merge.key().filter(|here| is_same(here.key, &self.key));
        Ok(same_key.map(|here| (here.seq, here.kind)))
    }

    fn pass_versions(&mut self) -> Result<()> {
        while self.next_version()?.is_some() {
            self.skipped += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn copy_value(&mut self) -> Result<()> {
        self.merge.read_value()?;
        let value = self.merge.value().unwrap_or_default();
        self.value.clear();
        self.value.extend_from_slice(value);
        Ok(())
    }

    /// Reads the version numbered `seq` of the key that a backward scan has just passed.
    #[cold]
    fn go_back_for_value(&mut self, seq: SeqNo) -> Result<()> {
        self.merge.seek(Some(&self.key), Direction::Forward)?;
        while self.merge.key().is_some_and(|here| here.seq > seq) {
            self.merge.advance()?;
        }
        self.copy_value()?;
        self.merge.seek(Some(&self.key), Direction::Backward)
    }
}

/// Whether the entry here is a row that needs no judging: a visible value with no deadline, in range, in a
/// scan with no range tombstones. It then decodes the value, if that is wanted. If decoding fails, the
/// slower step tries again and reports the error.
#[inline(always)]
fn take_if_plain(cursor: &mut impl Entries, scope: &Scope, wants_value: bool) -> bool {
    let Some(here) = cursor.key() else {
        return false;
    };
    here.kind == Kind::Value
        && here.seq <= scope.seq
        && !scope.range.ends_before(here.key)
        && scope.range_tombstones.is_empty()
        && (!wants_value || !cursor.is_value_far() && cursor.read_value().is_ok())
}

/// Whether the entry numbered `seq` was in the store, or among a transaction's own writes, when the scan
/// was made.
#[inline(always)]
fn sees(scope: &Scope, seq: SeqNo) -> bool {
    seq <= scope.seq
        || seq >= FIRST_PENDING_SEQ && scope.pending.as_ref().is_some_and(|it| seq <= it.seq)
}
