//! Carries out one step of a compaction, up to its commit.

use std::sync::Arc;

use super::claim::Claim;
use crate::base::error::{Malformed, Result};
use crate::base::range::KeyRange;
use crate::engine::policy::Sizes;
use crate::engine::policy::edit::Edit;
use crate::engine::policy::plan::{Action, Conditions};
use crate::engine::store::Store;
use crate::structures::cursor::{Entries, Merge};
use crate::table::{Table, TableMeta};
use crate::tree::filter_bits::table_settings;
use crate::tree::merge::merge;
use crate::tree::retention::Retention;
use crate::tree::run::{self, Output, Run, RunCursor};

/// Returns `None` if the store began to close meanwhile.
pub(super) fn take(
    store: &Store,
    claim: &mut Claim<'_>,
    sizes: &Sizes,
    output: &mut Output<'_>,
) -> Result<Option<Edit<Arc<Table>>>> {
    let (keyspace, compaction) = (&claim.keyspace, &claim.compaction);
    let runs = keyspace.version.runs();
    let settings = table_settings(keyspace.tree.id, &keyspace.options, &compaction.placement);
    let conditions = Conditions {
        sizes: *sizes,
        oldest_snapshot: store.snapshots.oldest(),
        filter_bits: settings.filter_bits(),
    };
    let step = compaction.next_step(runs, &conditions);
    let mut edit = Edit::new(&step.actions);
    let Some(Action::Merge(range)) = step.actions.last() else {
        claim.reached = step.end;
        return Ok(Some(edit));
    };

    let position = compaction.position(runs);
    let (inputs, below) = (&runs[position.clone()], &runs[position.end..]);
    let tables = inputs
        .iter()
        .flat_map(|run| &run.tables[run.overlapping(range)]);
    let max_seq = tables.map(|table| table.meta.max_seq).max().unwrap_or(0);
    let is_bottom = !run::any_overlap(below, range);
    let retention = Retention::new(store.snapshots.live(), is_bottom, max_seq)
        .dropping(&keyspace.version.ranges.tombstones, store.clock.now());
    let mut entries = RunCursor::merge(inputs, range)?;
    let full_bytes = output.bytes() + sizes.step_bytes;
    merge(&mut entries, retention, settings, output, |key, output| {
        let is_full = output.bytes() >= full_bytes && output.is_between_tables();
        is_full || range.ends_before(key) || store.is_closing()
    })?;
    if store.is_closing() {
        return Ok(None);
    }
    edit.written = output.end_run()?;

    let stop = entries
        .key()
        .map(|next| next.key)
        .filter(|key| !range.ends_before(key));
    claim.reached = stop.map_or(step.end, <[u8]>::to_vec);
    let merged = KeyRange {
        start: range.start.clone(),
        end: Some(claim.reached.clone()),
    };
    for run in inputs {
        let next_key = next_key_of(run, &entries)?;
        edit.consume(run, &merged, |table| trimmed(table, next_key))?;
    }
    Ok(Some(edit))
}

/// The first key of `run` that was not merged, if its cursor has any left.
fn next_key_of<'a>(run: &Run, entries: &'a Merge<RunCursor>) -> Result<Option<&'a [u8]>> {
    match entries.cursors().iter().find(|cursor| cursor.walks(run)) {
        Some(cursor) => cursor.checked_key(),
        None => Ok(None),
    }
}

/// What is left of `table` from `next_key` on. Its file stays as it is.
fn trimmed(table: &Table, next_key: Option<&[u8]>) -> Result<Arc<Table>> {
    let reader = table.file.reader()?;
    let Some(key) = next_key.filter(|key| *key <= &table.meta.largest_key[..]) else {
        let problem = Malformed("the table does not hold what the manifest says");
        return Err(reader.damage(reader.blocks() - 1, problem));
    };
    Ok(table.with_meta(TableMeta {
        smallest_key: key.to_vec(),
        trimmed_bytes: reader.span(reader.block_for(key)).start.max(1),
        ..table.meta.clone()
    }))
}
