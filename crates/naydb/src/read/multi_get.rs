//! Many lookups at once: the steps of [`lookup`](super::get::lookup), each taken for a whole group of
//! keys before the next, so that one key's cache miss or device read overlaps the others'.

use std::ops::ControlFlow::{Break, Continue};
use std::slice;
use std::time::{Duration, Instant};

use super::Reader;
use super::get::{Answer, next_maybe, prefetch_filters, search_memtables, search_table};
use super::observer::Observer;
use crate::base::entry::{Query, Stored};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::table::TableReader;
use crate::tree::shape::Candidate;

/// Enough to keep memory and the device busy, and few enough that what was prefetched stays.
const GROUP_KEYS: usize = 64;
/// Blocks asked for together overlap their page-table walks, and arrive while the next are found.
const BURST_BLOCKS: usize = 16;

/// A key's record is prefetched while this many lookups are still to be done before that key's.
const LEAD_RECORDS: usize = 8;

/// Asking the kernel to read a block ahead costs more than a lookup in memory. So a group asks only once
/// its lookups have taken [`DEVICE_TIME`], which shows that they waited for the device. The first two
/// are timed one by one, so that a cold group finds that out early. The others are timed this many at
/// once, since reading the clock takes time too.
const TIMED_BLOCKS: usize = 8;
const DEVICE_TIME: Duration = Duration::from_micros(25);

#[derive(Clone)]
struct Lookup<'a> {
    position: usize,
    query: Query<'a>,
    candidates: slice::Iter<'a, Candidate>,
}

/// A lookup that a filter has sent to a block.
struct Reading<'a> {
    lookup: Lookup<'a>,
    candidate: &'a Candidate,
    table: &'a TableReader,
    block: usize,
}

impl Reader<'_> {
    /// `copy` makes the answer from each value that is found.
    pub fn multi_get(
        &self,
        keys: &[&[u8]],
        mut copy: impl FnMut(Stored<'_>) -> Value,
    ) -> Result<Vec<Option<Value>>> {
        let mut values = vec![None; keys.len()];
        for (keys, values) in keys.chunks(GROUP_KEYS).zip(values.chunks_mut(GROUP_KEYS)) {
            self.get_group(keys, values, &mut copy)?;
        }
        Ok(values)
    }

    fn get_group(
        &self,
        keys: &[&[u8]],
        values: &mut [Option<Value>],
        copy: &mut impl FnMut(Stored<'_>) -> Value,
    ) -> Result<()> {
        let counts = &mut self.identity.counters.local();
        let (view, memtables) = (&**self.view, self.view.used_memtables());
        let start = |(position, key)| {
            counts.lookup();
            let (query, candidates) = (Query::new(key, self.seq), view.tree().candidates(key));
            prefetch_filters(memtables, candidates, query.hash);
            Lookup {
                position,
                query,
                candidates: candidates.iter(),
            }
        };
        let mut pending: Vec<_> = keys.iter().copied().enumerate().map(start).collect();
        if !memtables.is_empty() {
            pending.retain(|lookup| {
                let found = search_memtables(view, memtables, &lookup.query, counts);
                let found = found.map_break(|stored| stored.map(&mut *copy));
                is_undecided(found, &mut values[lookup.position])
            });
        }

        // A false positive sends its key round again.
        let mut reading = Vec::with_capacity(pending.len());
        while !pending.is_empty() {
            for mut lookup in pending.drain(..) {
                if let Some((candidate, table)) =
                    next_maybe(&mut lookup.candidates, &lookup.query, counts)?
                {
                    reading.push(Reading {
                        lookup,
                        candidate,
                        table,
                        block: 0,
                    });
                }
            }
            reading.chunks_mut(BURST_BLOCKS).for_each(locate);
            let mut pace = Pace::start(&reading);
            for (done, read) in reading.iter().enumerate() {
                pace.look_ahead(done, &reading);
                let (place, lookup) = ((read.candidate, read.table, read.block), &read.lookup);
                let found = search_table(view, place, &lookup.query, counts, &mut *copy)?;
                if is_undecided(found, &mut values[lookup.position]) {
                    pending.push(lookup.clone());
                }
            }
            reading.clear();
        }
        Ok(())
    }
}

/// Records an answer, or says that older runs must be asked.
#[inline(always)]
fn is_undecided<F>(found: Answer<Value, F>, answer: &mut Option<Value>) -> bool {
    match found {
        Break(value) => *answer = value,
        Continue(_) => return true,
    }
    false
}

/// Finds each key's block, and starts loading its header.
fn locate(reads: &mut [Reading<'_>]) {
    for read in reads.iter_mut() {
        read.block = read.table.block_for(read.lookup.query.key);
    }
    reads
        .iter()
        .for_each(|read| read.table.prefetch_header(read.block));
}

/// Keeps records on their way to the CPU ahead of the lookups, and turns to the device when they are slow.
struct Pace {
    /// How many records have been asked for.
    fetched: usize,
    /// When the time was last taken, until the device has been asked for all blocks.
    clock: Option<Instant>,
}

impl Pace {
    fn start(reading: &[Reading<'_>]) -> Self {
        let clock = (reading.len() > 1).then(Instant::now);
        Self { fetched: 0, clock }
    }

    /// Called before each lookup, with the number that are done.
    #[inline]
    fn look_ahead(&mut self, done: usize, reading: &[Reading<'_>]) {
        // The lead starts short, since a cold record makes its fetch wait for the device.
        let lead = (2 * done + 1).min(done + LEAD_RECORDS).min(reading.len());
        if let Some(before) = self.clock
            && ((1..=2).contains(&done) || done > 0 && done.is_multiple_of(TIMED_BLOCKS))
        {
            self.clock = Some(Instant::now()).filter(|&now| now - before < DEVICE_TIME);
            for read in reading[done..].iter().filter(|_| self.clock.is_none()) {
                read.table
                    .read_ahead_for(read.block, read.lookup.query.hash);
            }
        }
        for read in &reading[self.fetched..lead] {
            read.table
                .prefetch_record(read.block, read.lookup.query.hash);
        }
        self.fetched = lead;
    }
}
