//! The job that takes steps of compactions, and commits them.

use std::sync::Arc;
use std::time::Instant;

use crate::base::error::{Malformed, Result};
use crate::base::options::Compression;
use crate::base::range::KeyRange;
use crate::engine::policy::Sizes;
use crate::engine::policy::edit::Edit;
use crate::engine::policy::pick::Reason;
use crate::engine::policy::plan::{Action, Compaction, Conditions};
use crate::engine::schedule::Step;
use crate::engine::store::Store;
use crate::structures::cursor::{Entries, Merge};
use crate::table::codec::Codec;
use crate::table::{self, Table, TableMeta};
use crate::tree::dictionaries;
use crate::tree::filter_bits::table_settings;
use crate::tree::keyspace::KeyspaceMeta;
use crate::tree::merge::merge;
use crate::tree::retention::Retention;
use crate::tree::run::{self, Output, Run, RunCursor};

/// What a step has done, and the key at which the next one starts.
type Taken = (Edit<Arc<Table>>, Vec<u8>);

pub(super) fn run(store: &Store, steps: &mut [Step], sizes: &Sizes) -> Result<()> {
    let (start, mut output, mut taken) = (
        Instant::now(),
        store.files.output(sizes.table_bytes),
        Vec::new(),
    );
    for step in steps.iter_mut() {
        let done = take(store, step, sizes, &mut output);
        let Some(done) = done.inspect_err(|_| step.outcome = Some(Err(())))? else {
            return Ok(());
        };
        taken.push(done);
    }

    let written: Vec<_> = taken
        .iter()
        .flat_map(|(edit, _)| &edit.written)
        .cloned()
        .collect();
    let committed = output.finish().and_then(|()| {
        store.commit_manifest(&written, |manifest| {
            for (step, (edit, reached)) in steps.iter_mut().zip(taken) {
                let keyspace = manifest.keyspaces.get_mut(&step.keyspace.identity.id);
                if let Some(keyspace) = keyspace.filter(|it| edit.fits(it.tree.runs())) {
                    apply(step, &edit, keyspace);
                    step.outcome = Some(Ok(reached));
                }
            }
        })
    });
    if committed.is_err() {
        steps
            .iter_mut()
            .for_each(|step| step.outcome = Some(Err(())));
    }
    committed?;
    let (count, bytes, time) = (written.len(), table::total_bytes(&written), start.elapsed());
    log::info!("compacted into {count} tables of {bytes} bytes in {time:.1?}");
    Ok(())
}

fn apply(Step { compaction, .. }: &Step, edit: &Edit<Arc<Table>>, keyspace: &mut KeyspaceMeta) {
    let runs = edit.apply(compaction, keyspace.tree.runs());
    keyspace.tree = keyspace.tree.with_runs(runs);
    keyspace.compaction_bytes += table::total_bytes(&edit.written);
    keyspace.read_credit = keyspace
        .read_credit
        .saturating_sub(compaction.read_credit_due());
}

/// Returns `None` if the store began to close meanwhile.
fn take(
    store: &Store,
    step: &Step,
    sizes: &Sizes,
    output: &mut Output<'_>,
) -> Result<Option<Taken>> {
    let (keyspace, compaction) = (&step.keyspace, &step.compaction);
    let (runs, snapshots) = (keyspace.tree.runs(), &store.timeline.snapshots());
    let tombstones = &keyspace.tree.ranges.tombstones;
    let settings_for = |place| table_settings(keyspace.identity.id, &keyspace.options, place);
    let conditions = Conditions {
        sizes: *sizes,
        snapshots,
        range_tombstones: tombstones,
        filter_bits: settings_for(&compaction.budget).filter_bits(),
    };
    let plan = compaction.plan_step(runs, &conditions);
    let mut edit = Edit::new(&plan.actions);
    let Some(Action::Merge(range)) = plan.actions.last() else {
        return Ok(Some((edit, plan.end)));
    };

    let position = compaction.position(runs);
    let (inputs, below) = (&runs[position.clone()], &runs[position.end..]);
    let tables = inputs
        .iter()
        .flat_map(|run| &run.tables[run.overlapping(range)]);
    let max_seq = tables.map(|table| table.meta.max_seq).max().unwrap_or(0);
    let is_bottom = !run::any_overlap(below, range);
    let retention = Retention::new(
        snapshots,
        tombstones,
        store.clock.safe_now(),
        is_bottom,
        max_seq,
    );
    let mut settings = settings_for(&compaction.placement);
    if settings.compression == Compression::Tokens {
        settings.codec = choose_codec(compaction, (inputs, range), &retention, sizes)?;
    }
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
    let reached = stop.map_or(plan.end, <[u8]>::to_vec);
    let merged = KeyRange {
        start: range.start.clone(),
        end: Some(reached.clone()),
    };
    for run in inputs {
        let next_key = next_key_of(run, &entries)?;
        edit.consume(run, &merged, |table| trimmed(table, next_key))?;
    }
    Ok(Some((edit, reached)))
}

fn choose_codec(
    compaction: &Compaction,
    (inputs, range): (&[Run], &KeyRange),
    retention: &Retention<'_>,
    sizes: &Sizes,
) -> Result<Codec> {
    let merged = || {
        inputs
            .iter()
            .flat_map(|run| &run.tables[run.overlapping(range)])
    };
    let job_bytes: u64 = merged().map(|it| it.meta.uncompressed_bytes()).sum();
    // What earlier steps have written is all that a call of `compact` may take a dictionary from.
    let written = inputs.iter().flat_map(|run| run.tables.iter().rev());
    let written = written
        .filter(|it| it.meta.largest_key < compaction.from)
        .take(1);
    let is_manual = matches!(compaction.reason, Reason::Manual { .. });
    let known = dictionaries::in_use(written.chain(merged().filter(|_| !is_manual)));
    Codec::choose((job_bytes, sizes.table_bytes), known, |bytes| {
        dictionaries::sample(inputs, range, retention, bytes)
    })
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
