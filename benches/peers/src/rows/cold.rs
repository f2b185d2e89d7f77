//! Gets that go to the device, with the kernel's count of reads and a bare read beside them.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use naydb_bench::rounds::median;
use naydb_bench::script::Script;
use naydb_text::number;
use rustix::fs::{Mode, OFlags};

use super::Bench;
use crate::contender::store_of;
use crate::data::uniform;
use crate::device::{Device, Reads};
use crate::pages::evict;
use crate::play::play;
use crate::results::Rival;
use crate::rounds::Turn;
use crate::store::{Engine, Tuning};

const PAGE_BYTES: usize = 4096;
/// With 25 or more keys to a page, a round touches under 0.4% of the pages: few gets find theirs
/// cached by an earlier one.
const KEYS_PER_GET: u64 = 10_000;
/// Absent gets bring in the filters, the indexes and most of a B-tree's branch pages.
const KEYS_PER_WARMING_GET: u64 = 1_000;

struct ColdTurn {
    micros: f64,
    bare_micros: f64,
    reads: Reads,
}

impl Turn for ColdTurn {
    fn figure(&self) -> f64 {
        self.micros
    }
}

pub fn gets(bench: &Bench) -> Result<()> {
    let Bench { shelf, data, .. } = bench;
    let scratch = shelf.scratch()?;
    let dir = scratch.path();
    let (Ok(device), Ok(bare)) = (Device::holding(dir), BareFile::create(dir)) else {
        eprintln!("skipped `cold`: --dir must be on a block device that allows direct reads");
        return Ok(());
    };
    let warming_gets = data.count().div_ceil(KEYS_PER_WARMING_GET) as usize;
    let warming = Script::absent(data, uniform(data.count(), warming_gets));
    // PlainTable and lkv are made for data in memory.
    let stores = bench.open(Engine::ORDERED, |engine| {
        let contender = shelf.open(engine, Tuning::Lookups, data)?;
        play(&warming, &*contender.store)?;
        Ok(contender)
    })?;

    let gets = data.count().div_ceil(KEYS_PER_GET) as usize;
    let turns = bench.contest(Engine::ORDERED, Rival::USUAL).run(
        || Script::present(data, uniform(data.count(), gets)),
        |entrant, script| {
            let (elapsed, reads) =
                device.watch(gets, || play(script, store_of(&stores, entrant)))?;
            Ok(ColdTurn {
                micros: elapsed.as_secs_f64() * 1e6 / gets as f64,
                bare_micros: bare.read_micros(gets)?,
                reads,
            })
        },
    )?;

    bench
        .print
        .times("Present key, cold (µs)", &turns.map(|turn| turn.micros));
    bench
        .print
        .figures("Device reads a cold get", &turns.map(|it| it.reads.count));
    bench
        .print
        .figures("Bytes read a cold get", &turns.map(|it| it.reads.bytes));
    let bare: Vec<_> = turns.all().map(|turn| turn.bare_micros).collect();
    if !bare.is_empty() {
        let label = format!(
            "Cold get over a bare 4 KiB read of {} µs",
            number(median(&bare))
        );
        bench
            .print
            .ratios(&label, &turns.map(|turn| turn.micros / turn.bare_micros));
    }
    Ok(())
}

/// A file opened for direct reads, which bypass the page cache.
struct BareFile(File);

/// Direct reads need an aligned buffer.
#[repr(align(4096))]
struct Page([u8; PAGE_BYTES]);

impl BareFile {
    const PAGES: u64 = 16_384;

    fn create(dir: &Path) -> Result<Self> {
        let path = dir.join("pages");
        let mut noise = vec![0; Self::PAGES as usize * PAGE_BYTES];
        fastrand::fill(&mut noise);
        fs::write(&path, noise)?;
        evict(dir)?;
        let file = rustix::fs::open(&path, OFlags::RDONLY | OFlags::DIRECT, Mode::empty())?;
        Ok(Self(file.into()))
    }

    fn read_micros(&self, reads: usize) -> Result<f64> {
        let mut page = Page([0; PAGE_BYTES]);
        let start = Instant::now();
        for index in uniform(Self::PAGES, reads) {
            self.0
                .read_exact_at(&mut page.0, index * PAGE_BYTES as u64)?;
        }
        Ok(start.elapsed().as_secs_f64() * 1e6 / reads as f64)
    }
}
