//! Point lookups with the tables evicted from the page cache and only their filters loaded.

use naydb::Db;

use super::{meters, mixes, passes};
use crate::error::{Error, Result};
use crate::lab::{Lab, Store};
use crate::lookups::Lookups;
use crate::meter::Average;
use crate::results::{PAGE_BYTES, Pass, Row};
use crate::system;

/// With [`MAX_READS`], enough single calls for a p99.9.
const ROUNDS: u64 = 6;
/// Every read warms a page, so a round reads at most this share of the store.
const BLOCKS_PER_READ: u64 = 32;
const MAX_READS: u64 = 400;
const MIN_READS: u64 = 4;
const NOTHING_READ: &str = "present keys read little or nothing from the device after eviction: \
    the store is tiny, or its file system keeps a cache of its own (try another --dir)";

/// Gives each row its cold figures, or says why there are none. The stores must be closed.
pub(super) fn add_to(
    rows: &mut [Row],
    stored: Option<&[u64]>,
    lab: &Lab,
) -> Result<Option<&'static str>> {
    if let Some(reason) = system::why_never_cold(lab.scratch.path()) {
        return Ok(Some(reason));
    }
    let keys = stored.map_or(lab.data.count(), |stored| stored.len() as u64);
    if keys == 0 {
        return Ok(Some("the trace leaves no key in the store"));
    }
    let mixes = mixes(lab);
    lab.progress.phase(
        "Cold lookups",
        ROUNDS * (mixes.len() * lab.stores.len()) as u64,
    );
    let table_bytes = lab.stores[0].open_to_read()?.stats().total().bytes;
    let blocks = keys.min(table_bytes / PAGE_BYTES);
    let reads = (blocks / BLOCKS_PER_READ).clamp(MIN_READS, MAX_READS);

    let mut lookups = Lookups::new(lab.data, !lab.settings.seed);
    lookups.stored = stored;
    let mut meters = meters(lab, mixes.len());
    let mut contests = vec![lab.contest(); mixes.len()];
    for _ in 0..ROUNDS {
        for (mix, &miss_ratio) in mixes.iter().enumerate() {
            contests[mix].play(|at| {
                let store = &lab.stores[at];
                let each = reads_per_lookup(rows, store, miss_ratio);
                let most = lab.script_steps(1).min(lab.max_script_steps());
                let steps = ((reads as f64 / each) as u64).clamp(2, most);
                // A store that reads more for each lookup gets as many lookups, over more evictions.
                for _ in 0..each.round().max(1.0) as u64 {
                    let script = lookups.script(miss_ratio, steps);
                    meters[at][mix].measure(&open_cold(store)?, &[script])?;
                }
                lab.progress.advance(1)
            })?;
        }
    }

    let present = meters
        .iter()
        .filter_map(|meters| passes(lab, meters, 0.0, Average::AllRounds).present);
    let (kernel, store) = present.fold((0.0, 0.0), |(kernel, store), pass| {
        (
            kernel + pass.kernel_pages().unwrap_or(0.0),
            store + pass.blocks_read,
        )
    });
    if kernel <= store / 2.0 {
        return Ok(Some(NOTHING_READ));
    }
    for (store, meters) in lab.stores.iter().zip(&meters) {
        for row in rows.iter_mut().filter(|row| row.variant == store.variant) {
            row.cold = Some(passes(lab, meters, row.miss_ratio, Average::AllRounds));
        }
    }
    Ok(None)
}

/// The block reads that the warm passes lead one to expect.
fn reads_per_lookup(rows: &[Row], store: &Store, miss_ratio: f64) -> f64 {
    let row = rows
        .iter()
        .find(|row| row.variant == store.variant)
        .expect("each store has a row");
    let reads = |pass: &Option<Pass>| pass.as_ref().map_or(1.0, |pass| pass.blocks_read);
    miss_ratio * reads(&row.warm.absent) + (1.0 - miss_ratio) * reads(&row.warm.present).max(1.0)
}

fn open_cold(store: &Store) -> Result<Db> {
    // Tables are mapped at first use, and mapped pages cannot be evicted.
    let db = store.open_to_read()?;
    for table in db.tables() {
        system::evict(&table.path).map_err(Error::io("evict", &table.path))?;
        // Loads the filter and fences, and no data block.
        db.inspect_table(table.number)?;
    }
    Ok(db)
}
