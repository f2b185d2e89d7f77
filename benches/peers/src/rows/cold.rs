//! Gets that go to the device, with the kernel's count of reads and a bare read beside them.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use naydb_bench::format::number;
use naydb_bench::script::Script;
use rustix::fs::{Mode, OFlags, major, minor};

use super::Bench;
use crate::data::uniform;
use crate::pages::evict;
use crate::play::play;
use crate::report::{median, print_figures, print_ratios, print_times};
use crate::rounds::interleave;
use crate::store::{Engine, Tuning};

const PAGE_BYTES: usize = 4096;
const SECTOR_BYTES: f64 = 512.0;
/// With 25 or more keys to a page, a round touches under 0.4% of the pages: few gets find theirs
/// cached by an earlier one.
const KEYS_PER_GET: u64 = 10_000;
/// Absent gets bring in the filters, the indexes and most of a B-tree's branch pages.
const KEYS_PER_WARMING_GET: u64 = 1_000;

struct ColdTurn {
    micros: f64,
    bare_micros: f64,
    device_reads: f64,
    device_bytes: f64,
}

pub fn gets(bench: &Bench) -> Result<()> {
    let Bench {
        args, shelf, data, ..
    } = bench;
    let scratch = shelf.scratch()?;
    let Ok(device) = Device::holding(scratch.path()) else {
        eprintln!(
            "skipped the cold rows: --dir must be on a block device that allows direct reads"
        );
        return Ok(());
    };
    let warming = uniform(
        data.count(),
        data.count().div_ceil(KEYS_PER_WARMING_GET) as usize,
    );
    let warming = Script::absent(data, warming);
    let stores = bench.open(Engine::ALL, |engine| {
        let contender = shelf.open(engine, Tuning::Lookups, data)?;
        play(&warming, &*contender.store)?;
        Ok(contender)
    })?;

    // The keys loaded first have left the memtable.
    let order = data.load_order();
    let gets = data.count().div_ceil(KEYS_PER_GET) as usize;
    let script = || {
        Script::present(
            data,
            uniform(data.count() / 2, gets).map(|at| order[at as usize]),
        )
    };
    let turns = interleave(
        &args.engines(Engine::ALL),
        args.rounds,
        script,
        |at, script| {
            let before = device.reads_and_sectors()?;
            let elapsed = play(script, &*stores[at].store)?;
            let after = device.reads_and_sectors()?;
            Ok(ColdTurn {
                micros: elapsed.as_secs_f64() * 1e6 / gets as f64,
                bare_micros: device.bare_read_micros(gets)?,
                device_reads: (after.0 - before.0) / gets as f64,
                device_bytes: (after.1 - before.1) * SECTOR_BYTES / gets as f64,
            })
        },
    )?;

    print_times("Present key, cold (µs)", &turns.map(|turn| turn.micros));
    print_figures(
        "Device reads a cold get",
        &turns.map(|turn| turn.device_reads),
    );
    print_figures(
        "Bytes read a cold get",
        &turns.map(|turn| turn.device_bytes),
    );
    let bare = turns
        .0
        .iter()
        .flat_map(|(_, turns)| turns)
        .map(|turn| turn.bare_micros);
    let bare: Vec<_> = bare.collect();
    if !bare.is_empty() {
        let label = format!(
            "Cold get over a bare 4 KiB read of {} µs",
            number(median(&bare))
        );
        print_ratios(&label, &turns.map(|turn| turn.micros / turn.bare_micros));
    }
    Ok(())
}

/// The block device under the stores.
struct Device {
    counters: PathBuf,
    /// Opened for direct reads, which bypass the page cache.
    file: File,
}

/// Direct reads need an aligned buffer.
#[repr(align(4096))]
struct Page([u8; PAGE_BYTES]);

impl Device {
    const FILE_PAGES: u64 = 16_384;

    fn holding(dir: &Path) -> Result<Self> {
        let id = dir.metadata()?.dev();
        let counters =
            fs::canonicalize(format!("/sys/dev/block/{}:{}/stat", major(id), minor(id)))?;
        let path = dir.join("pages");
        let mut noise = vec![0; Self::FILE_PAGES as usize * PAGE_BYTES];
        fastrand::fill(&mut noise);
        fs::write(&path, noise)?;
        evict(dir)?;
        let file = rustix::fs::open(&path, OFlags::RDONLY | OFlags::DIRECT, Mode::empty())?.into();
        Ok(Self { counters, file })
    }

    /// The reads that the device has completed for all processes, and their sectors.
    fn reads_and_sectors(&self) -> Result<(f64, f64)> {
        let text = fs::read_to_string(&self.counters)?;
        let field = |at| {
            text.split_whitespace()
                .nth(at)
                .context("too few device counters")
        };
        Ok((field(0)?.parse()?, field(2)?.parse()?))
    }

    fn bare_read_micros(&self, reads: usize) -> Result<f64> {
        let mut page = Page([0; PAGE_BYTES]);
        let start = Instant::now();
        for index in uniform(Self::FILE_PAGES, reads) {
            self.file
                .read_exact_at(&mut page.0, index * PAGE_BYTES as u64)?;
        }
        Ok(start.elapsed().as_secs_f64() * 1e6 / reads as f64)
    }
}
