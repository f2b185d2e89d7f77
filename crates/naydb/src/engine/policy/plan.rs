//! One compaction's sweep across its runs, and what the next step of it does.

use std::iter;
use std::ops::Range;

use super::Sizes;
use super::pick::{self, Reason};
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::engine::tuning::{GARBAGE_SHARE, READ_STEPS, SPARE_FILTER_BITS};
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::{Described, TableMeta};
use crate::tree::filter_bits::Placement;
use crate::tree::garbage::GarbageBytes;
use crate::tree::run::{self, Run, RunId};
use crate::tree::snapshot_list::SnapshotList;

/// Neighbouring runs on their way to becoming one. Every step leaves a sound tree, so it can be
/// abandoned at any time.
#[derive(Clone)]
pub(crate) struct Compaction {
    pub reason: Reason,
    pub runs: Vec<RunId>,
    /// The keys before this are all in the oldest of the runs.
    pub from: Vec<u8>,
    pub is_long: bool,
    /// Sizes the filters that it writes. As for a flush, only the older entries in its range of keys count.
    /// Keys that arrive nearly in order would otherwise get bits for which a later compaction rewrites them.
    pub placement: Placement,
    /// The same with all older entries counted. It says how much memory the filter of a moved table may take.
    pub budget: Placement,
}

/// What a step does with a table, or with all tables in a range.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Action {
    /// The table overlaps no other, and goes to the oldest run as it is.
    Move(u64),
    /// The table holds only tombstones that hide nothing, and is deleted unread.
    Drop(u64),
    /// The entries are written afresh. It may stop early, so it comes last.
    Merge(KeyRange),
}

pub(crate) struct StepPlan {
    pub actions: Vec<Action>,
    /// Where the next starts, unless the merge stops early.
    pub end: Vec<u8>,
}

/// What a step depends on besides the runs.
pub(crate) struct Conditions<'a> {
    pub sizes: Sizes,
    pub snapshots: &'a SnapshotList,
    pub range_tombstones: &'a RangeTombstones,
    /// The bits a key that the compaction's [`budget`](Compaction::budget) allows.
    pub filter_bits: f64,
}

impl Compaction {
    /// Takes the runs at `position`. They must have been the newest runs when the compaction first began,
    /// because a merge may raise its entries to the highest sequence number of its input.
    pub fn new<T: Described>(
        runs: &[Run<T>],
        position: Range<usize>,
        reason: Reason,
        sizes: &Sizes,
    ) -> Self {
        let (inputs, below) = (&runs[position.clone()], &runs[position.end..]);
        let budget = Placement {
            level: inputs[inputs.len() - 1].level.max(1),
            is_last_level: below.is_empty(),
            entries: inputs.iter().map(Run::entries).sum(),
            other_runs: below.iter().map(Run::entries).collect(),
            is_final: reason == Reason::Manual { is_final: true },
        };
        let metas = || inputs.iter().flat_map(Run::metas);
        let first = metas().map(|meta| &meta.smallest_key[..]).min();
        let last = metas().map(|meta| &meta.largest_key[..]).max();
        let range = KeyRange::inclusive(first.unwrap_or_default(), last.unwrap_or_default());
        Self {
            reason,
            runs: inputs.iter().map(|run| run.id).collect(),
            from: Vec::new(),
            is_long: inputs.iter().map(Run::bytes).sum::<u64>() > sizes.long_compaction_bytes(),
            placement: Placement {
                other_runs: below.iter().map(|run| run.entries_around(&range)).collect(),
                ..budget.clone()
            },
            budget,
        }
    }

    /// Where those of its runs that still exist are among the keyspace's.
    pub fn position<T>(&self, runs: &[Run<T>]) -> Range<usize> {
        let is_ours = |run: &Run<T>| self.runs.contains(&run.id);
        let start = runs.iter().position(is_ours).unwrap_or(runs.len());
        start..start + runs[start..].iter().take_while(|run| is_ours(run)).count()
    }

    /// What the next step takes from the keyspace's read credit. The first step pays for the whole
    /// compaction, since a later open may take the others.
    pub fn read_credit_due(&self) -> u64 {
        match self.reason {
            Reason::Reads { cost } if self.from.is_empty() => cost,
            _ => 0,
        }
    }

    pub fn is_done<T: Described>(&self, runs: &[Run<T>]) -> bool {
        self.tables_ahead(&runs[self.position(runs)])
            .next()
            .is_none()
    }

    /// The size of what the sweep has yet to pass.
    pub fn bytes_ahead<T: Described>(&self, runs: &[Run<T>]) -> u64 {
        let tables = self.tables_ahead(&runs[self.position(runs)]);
        tables.map(|meta| meta.untrimmed(meta.bytes)).sum()
    }

    pub fn plan_step<T: Described>(
        &self,
        runs: &[Run<T>],
        conditions: &Conditions<'_>,
    ) -> StepPlan {
        let position = self.position(runs);
        let (inputs, below) = (&runs[position.clone()], &runs[position.end..]);
        let mut tables = self.tables_ahead(inputs).peekable();
        let (mut actions, mut end) = (Vec::new(), self.from.clone());
        let mut merge: Option<Merging> = None;
        while let Some(table) = tables.next() {
            let next = tables.peek().copied();
            let is_alone = table.smallest_key >= end
                && next.is_none_or(|next| next.smallest_key > table.largest_key);
            let is_small = |table: &TableMeta| table.bytes < conditions.sizes.small_table_bytes();
            let joins_others = is_small(table) && (merge.is_some() || next.is_some_and(is_small));
            let action = (is_alone && !joins_others)
                .then(|| self.move_or_drop(table, below, conditions))
                .flatten();
            match (action, &mut merge) {
                (Some(action), None) => actions.push(action),
                (Some(_), Some(_)) => break,
                // The merge would not get this far, so there is no need to look further.
                (None, Some(merge)) if merge.is_full(inputs.len(), &conditions.sizes) => {
                    end.clone_from(&table.smallest_key);
                    break;
                }
                (None, merge) => merge.get_or_insert_with(|| Merging::new(table)).add(table),
            }
            end = end.max(successor(&table.largest_key));
        }
        actions.extend(merge.map(|Merging { start, .. }| {
            let end = Some(end.clone());
            Action::Merge(KeyRange { start, end })
        }));
        StepPlan { actions, end }
    }

    /// How to spare a table that overlaps no other input from being rewritten, if there is a way.
    fn move_or_drop<T: Described>(
        &self,
        table: &TableMeta,
        below: &[Run<T>],
        conditions: &Conditions<'_>,
    ) -> Option<Action> {
        let is_bottom = table.tombstones > 0 && !run::any_overlap(below, &table.range());
        // A transaction must still find the tombstones that are newer than its snapshot.
        let is_old = table.max_seq <= conditions.snapshots.oldest_transaction;
        if is_bottom && is_old && table.tombstones == table.entries {
            return Some(Action::Drop(table.number));
        }
        let is_under_tombstone = || {
            conditions
                .range_tombstones
                .any_newer(&table.range(), table.applied_seq())
        };
        let share = match self.reason {
            Reason::Manual { .. } => return None,
            Reason::RangeTombstones if is_under_tombstone() => return None,
            Reason::Garbage(share) => share,
            Reason::Runs | Reason::Reads { .. } | Reason::RangeTombstones => GARBAGE_SHARE,
        };
        let garbage = GarbageBytes::of(table, conditions.snapshots);
        let freed = garbage.dead + if is_bottom { garbage.tombstones } else { 0 };
        let is_clean = pick::is_tolerated(freed, table, share);
        // A small table's filter takes little memory whatever its bits, so it stays unless none is wanted.
        let keeps_budget = table.bits_per_key <= conditions.filter_bits + SPARE_FILTER_BITS
            || conditions.filter_bits > 0.0 && table.bytes < conditions.sizes.small_table_bytes();
        (is_clean && keeps_budget).then_some(Action::Move(table.number))
    }

    /// The tables of `inputs` that the sweep has not passed, by their smallest keys.
    fn tables_ahead<'a, T: Described>(
        &self,
        inputs: &'a [Run<T>],
    ) -> impl Iterator<Item = &'a TableMeta> + use<'a, T> {
        let is_passed = |table: &T| table.meta().largest_key < self.from;
        let mut rests: Vec<_> = inputs
            .iter()
            .map(|run| &run.tables[run.tables.partition_point(is_passed)..])
            .collect();
        iter::from_fn(move || {
            let unfinished = rests.iter_mut().filter(|rest| !rest.is_empty());
            let first = unfinished.min_by_key(|rest| &rest[0].meta().smallest_key)?;
            first.split_off_first().map(T::meta)
        })
    }
}

/// The tables that a step's merge is to read.
struct Merging {
    start: Vec<u8>,
    tables: usize,
    bytes: u64,
}

impl Merging {
    fn new(first: &TableMeta) -> Self {
        Self {
            start: first.smallest_key.clone(),
            tables: 0,
            bytes: 0,
        }
    }

    fn add(&mut self, table: &TableMeta) {
        self.tables += 1;
        self.bytes += table.bytes;
    }

    /// One table of each run may reach far beyond the step, so those do not count.
    fn is_full(&self, runs: usize, sizes: &Sizes) -> bool {
        let counted = self.tables.saturating_sub(runs) as u64;
        self.bytes / self.tables as u64 * counted >= READ_STEPS * sizes.step_bytes
    }
}
