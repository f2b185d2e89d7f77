//! Memory, disk and CPU time. These are counted for a whole process, so each test has its own.
//!
//! `cargo test --release -p naydb-raft resources -- --ignored --nocapture` makes the long runs.

use std::fs::{self, File};

use naydb::{Db, Options};
use naydb_raft::Command;
use openraft::RaftLogReader;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use peak_alloc::PeakAlloc;
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::support::{apply, entries, id, lone_leader, open};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MB: u64 = 1_000_000;

rusty_fork_test! {
    #[test]
    fn a_snapshot_is_sent_and_installed_in_bounded_memory() {
        send_and_install(40 * MB, &Options::new().table_bytes(2 << 20), 10 * MB);
    }

    #[test]
    #[ignore = "writes gigabytes"]
    fn a_snapshot_of_1_gb_is_installed_in_under_256_mb() {
        send_and_install(1 << 30, &Options::new(), 256 * MB);
    }

    #[test]
    fn appending_with_purges_stays_level() {
        append_and_purge(100_000, &Options::new().memtable_bytes(256 << 10), true);
    }

    #[test]
    #[ignore = "writes gigabytes"]
    fn appending_with_purges_stays_level_over_10_million_entries() {
        append_and_purge(10_000_000, &Options::new(), false);
    }

    #[test]
    #[ignore = "writes gigabytes"]
    fn a_running_node_holds_little_beyond_its_memtables() {
        overwrite_through_raft();
    }

    #[test]
    fn a_large_command_is_held_a_few_times_over() {
        write_a_large_command();
    }
}

/// The number at `position` among the words that follow `label`.
fn proc_number(file: &str, label: &str, position: usize) -> u64 {
    let text = fs::read_to_string(format!("/proc/self/{file}")).unwrap();
    let mut words = text.rsplit_once(label).unwrap().1.split_whitespace();
    words.nth(position).unwrap().parse().unwrap()
}

/// User and system time of all threads. Linux counts them in hundredths of a second.
fn cpu_millis() -> u64 {
    10 * (proc_number("stat", ")", 11) + proc_number("stat", ")", 12))
}

fn key(number: u64) -> [u8; 16] {
    u128::from(number).to_be_bytes()
}

fn value(number: u64) -> [u8; 100] {
    let mut value = [0; 100];
    fastrand::Rng::with_seed(number).fill(&mut value);
    value
}

#[tokio::main(flavor = "current_thread")]
async fn send_and_install(bytes: u64, options: &Options, limit: u64) {
    let (dir, pairs) = (TempDir::new().unwrap(), bytes.div_ceil(116));
    let path = |name| dir.path().join(name);
    let first_entry = || entries(0, [Command::put(key(0), "old")]);

    let (_, mut sender) = open(&options.open(path("sender")).unwrap());
    apply(&mut sender, first_entry()).await.unwrap();
    // It is quicker than a command for each.
    sender
        .data()
        .ingest((0..pairs).map(|it| (key(it), value(it))))
        .unwrap();
    HEAP.reset_peak_usage();
    let sent = sender.get_current_snapshot().await.unwrap().unwrap();
    sent.snapshot
        .write_to(File::create(path("stream")).unwrap())
        .unwrap();
    let sender_heap = HEAP.peak_usage() as u64;
    drop((sender, sent.snapshot));
    fs::remove_dir_all(path("sender")).unwrap();

    // This resets the peak of resident memory, which counts mapped tables too.
    fs::write("/proc/self/clear_refs", "5").unwrap();
    HEAP.reset_peak_usage();
    let resident_before = proc_number("status", "VmRSS:", 0) << 10;
    let (_, mut receiver) = open(&options.open(path("receiver")).unwrap());
    apply(&mut receiver, first_entry()).await.unwrap();
    let mut received = receiver.begin_receiving_snapshot();
    received
        .read_from(File::open(path("stream")).unwrap())
        .unwrap();
    receiver
        .install_snapshot(&sent.meta, received)
        .await
        .unwrap();
    let data = receiver.data();
    data.wait_for_compaction().unwrap();
    let (heap, resident) = (
        HEAP.peak_usage() as u64,
        proc_number("status", "VmHWM:", 0) << 10,
    );

    println!(
        "{pairs} pairs. Peak MB: sender's heap {:.1}, receiver's heap {:.1}, resident {:.1} from {:.1}",
        sender_heap as f64 / 1e6,
        heap as f64 / 1e6,
        resident as f64 / 1e6,
        resident_before as f64 / 1e6,
    );
    assert!(
        sender_heap
            .max(heap)
            .max(resident.saturating_sub(resident_before))
            < limit
    );
    assert_eq!(
        data.stats().upkeep.compaction_bytes,
        0,
        "it is written once"
    );
    let mut rows = data.iter().map(Result::unwrap);
    for number in 0..pairs {
        let row = rows.next().unwrap();
        assert!(*row.0 == key(number) && *row.1 == value(number));
    }
    assert!(rows.next().is_none());
}

/// What a tenth of the run cost: peaks first, then sums.
#[derive(Debug, Default, Clone, Copy)]
struct Cost {
    tables: u64,
    range_tombstones: u64,
    disk_bytes: u64,
    heap_bytes: u64,
    table_bytes_written: u64,
    entries_skipped: u64,
    cpu_millis: u64,
}

/// Makes a leader's calls, with openraft's default of a purge after every 5,000 entries that keeps
/// the last 1,000. A short run `waits` for the background threads, since its peaks would else
/// depend on how far they are behind.
#[tokio::main(flavor = "current_thread")]
async fn append_and_purge(total: u64, options: &Options, waits: bool) {
    const BATCH: u64 = 250;
    let dir = TempDir::new().unwrap();
    let db: Db = options.open(&dir).unwrap();
    let (mut log, _) = open(&db);
    let keyspace = db.existing_keyspace("log").unwrap();
    let mut costs = [Cost::default(); 10];
    for (tenth, cost) in (0..).zip(&mut costs) {
        HEAP.reset_peak_usage();
        let (before, started) = (keyspace.stats(), cpu_millis());
        for first in (tenth * total / 10..(tenth + 1) * total / 10).step_by(BATCH as usize) {
            let end = first + BATCH;
            let puts = (first..end).map(|it| Command::put(key(it), value(it)));
            log.blocking_append(entries(first, puts)).await.unwrap();
            log.save_committed(Some(id(1, end - 1))).await.unwrap();
            let read = log.try_get_log_entries(first..end).await.unwrap();
            assert_eq!(read.len() as u64, BATCH);
            if end.is_multiple_of(5000) {
                if waits {
                    keyspace.wait_for_compaction().unwrap();
                }
                let stats = keyspace.stats();
                cost.tables = cost.tables.max(stats.total().tables);
                cost.range_tombstones = cost.range_tombstones.max(stats.range_tombstones);
                cost.disk_bytes = cost.disk_bytes.max(db.total_disk_bytes());
                log.purge(id(1, end - 1001)).await.unwrap();
                assert_eq!(log.try_get_log_entries(..).await.unwrap().len(), 1000);
            }
        }
        let stats = keyspace.stats().since(&before);
        cost.table_bytes_written = stats.upkeep.flush_bytes + stats.upkeep.compaction_bytes;
        cost.entries_skipped = stats.scan_entries_skipped;
        (cost.heap_bytes, cost.cpu_millis) = (HEAP.peak_usage() as u64, cpu_millis() - started);
        println!("{cost:?}");
        // Unless the purged tables are gone by then, a scan steps over 8 entries before it seeks.
        assert!(cost.entries_skipped <= 8 * total / 10 / 5000);
    }

    // Anything that grows in step with the entries is twice as large in the second half.
    let counts: [fn(&Cost) -> u64; 5] = [
        |it| it.tables,
        |it| it.range_tombstones,
        |it| it.disk_bytes,
        |it| it.heap_bytes,
        |it| it.table_bytes_written,
    ];
    for count in counts {
        let [early, late] =
            [&costs[..5], &costs[5..]].map(|it| it.iter().map(count).max().unwrap());
        assert!(late <= early + early / 2 + 1, "{early} grew to {late}");
    }
}

#[tokio::main]
async fn overwrite_through_raft() {
    const CLIENTS: u64 = 50;
    const MEMTABLE_BYTES: usize = 16 << 20;
    let dir = TempDir::new().unwrap();
    let options = Options::new().memtable_bytes(MEMTABLE_BYTES);
    let raft = lone_leader(&options.open(&dir).unwrap()).await;
    for _tenth in 0..10 {
        HEAP.reset_peak_usage();
        let client = |client| {
            let raft = raft.clone();
            async move {
                for number in client * 400..(client + 1) * 400 {
                    let put = Command::put(key(number), value(number).repeat(10));
                    raft.client_write(put).await.unwrap();
                }
            }
        };
        JoinSet::from_iter((0..CLIENTS).map(client))
            .join_all()
            .await;
        let resident = ["RssAnon:", "RssFile:"].map(|it| proc_number("status", it, 0) >> 10);
        let heap = HEAP.peak_usage();
        println!(
            "MiB: heap {}, anonymous and mapped {resident:?}",
            heap >> 20
        );
        // Three write buffers, whose arenas may have reserved twice their size.
        assert!(heap < 6 * MEMTABLE_BYTES + (8 << 20));
    }
}

#[tokio::main]
async fn write_a_large_command() {
    const BYTES: usize = 32 << 20;
    let dir = TempDir::new().unwrap();
    let raft = lone_leader(&Db::open(&dir).unwrap()).await;
    let put = Command::put("large", vec![1; BYTES]);
    raft.client_write(put).await.unwrap();
    let copies = HEAP.peak_usage() as f64 / BYTES as f64;
    // Four at least. How many more depends on how soon its log entry is flushed.
    assert!(copies < 8.0, "{copies}");
}
