//! What openraft's suite leaves out of the log store.

use std::io::ErrorKind;
use std::sync::Arc;
use std::thread;

use futures_util::FutureExt;
use naydb::Options;
use naydb_raft::{Command, LogStore};
use naydb_tests::sim::{Op, SimDisk};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::{Config, EntryPayload, RaftLogReader};
use parking_lot::Mutex;

use crate::support::{Entry, Log, entries, id, in_memory, open};

openraft::declare_raft_types!(Other: D = String, R = ());

fn puts(count: usize, bytes: usize) -> Vec<Command> {
    vec![Command::put("key", vec![7; bytes]); count]
}

#[tokio::test]
async fn it_stores_any_types_and_names_an_entry_of_others() {
    let db = in_memory();
    let entry = openraft::Entry {
        log_id: id(1, 0),
        payload: EntryPayload::Normal("text".to_owned()),
    };
    let mut log = LogStore::<Other>::open(&db, "log", None, &Config::default()).unwrap();
    log.blocking_append([entry.clone()]).await.unwrap();
    assert_eq!(log.try_get_log_entries(..).await.unwrap(), [entry]);

    let error = Log::open(&db, "log", None, &Config::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    assert!(error.to_string().contains("in keyspace \"log\""), "{error}");
}

#[tokio::test]
async fn an_append_syncs_once_and_off_the_async_thread() {
    let disk = SimDisk::default();
    let (mut log, _) = open(&disk.open_store(&Options::new(), "/store").unwrap());
    let steps = Arc::new(Mutex::new(Vec::new()));
    let seen = steps.clone();
    disk.set_hook(move |_, step| {
        seen.lock().push((step.op, thread::current().id()));
        None
    });
    log.blocking_append(entries(0, puts(100, 100)))
        .await
        .unwrap();
    let steps = steps.lock().clone();
    assert_eq!(steps.iter().filter(|(op, _)| *op == Op::Sync).count(), 1);
    assert!(steps.iter().all(|(_, id)| *id != thread::current().id()));
}

#[tokio::test]
async fn the_newest_entries_are_read_without_a_blocking_thread() {
    let (mut log, _) = open(&in_memory());
    let all = entries(0, puts(400, 1000));
    log.blocking_append(all.clone()).await.unwrap();
    // Outside the runtime, a read that needs a blocking thread fails.
    let reading = thread::spawn(move || {
        [0..400, 300..400].map(|it| log.try_get_log_entries(it).now_or_never().unwrap().ok())
    });
    assert_eq!(reading.join().unwrap(), [None, Some(all[300..].to_vec())]);
}

#[tokio::test]
async fn reads_match_a_model_wherever_the_entries_lie() {
    let (mut log, _) = open(
        &SimDisk::default()
            .open_store(&Options::new(), "/store")
            .unwrap(),
    );
    let (mut rng, mut model, mut first) = (fastrand::Rng::with_seed(0), Vec::<Entry>::new(), 0);
    for step in 0..300_u32 {
        let cut = rng.usize(first..=model.len());
        let last_kept = model[..cut].last().map(|it| it.log_id);
        match (rng.u8(..8), last_kept) {
            (0, _) => {
                log.truncate_after(last_kept).await.unwrap();
                model.truncate(cut);
            }
            (1, Some(last)) => {
                log.purge(last).await.unwrap();
                first = cut;
            }
            _ => {
                let bytes = [0, 0, 0, 60_000, 300_000][rng.usize(..5)];
                let put = Command::put(step.to_be_bytes(), vec![0; bytes]);
                let new = entries(model.len() as u64, vec![put; rng.usize(1..4)]);
                log.blocking_append(new.clone()).await.unwrap();
                model.extend(new);
            }
        }
        for _ in 0..4 {
            let start = model.len().saturating_sub(rng.usize(..8));
            let end = start + rng.usize(..8);
            let expected = model.get(start.max(first)..end.min(model.len()));
            let found = log.try_get_log_entries(start as u64..end as u64).await;
            assert!(
                found.unwrap() == expected.unwrap_or_default(),
                "step {step}"
            );
        }
    }
}

#[tokio::test]
async fn a_purge_and_a_truncation_write_little_however_long() {
    let disk = SimDisk::default();
    let (mut log, _) = open(&disk.open_store(&Options::new(), "/store").unwrap());
    log.blocking_append(entries(0, puts(5000, 1)))
        .await
        .unwrap();
    let before = disk.bytes_written();
    log.purge(id(1, 1999)).await.unwrap();
    log.truncate_after(Some(id(1, 2001))).await.unwrap();
    // First the truncation is held back, and then a write takes it along.
    for _ in 0..2 {
        let left = log.try_get_log_entries(..).await.unwrap();
        assert_eq!(left, entries(2000, puts(2, 1)));
        assert_eq!(log.try_get_log_entries(..100).await.unwrap(), []);
        assert_eq!(log.try_get_log_entries(3000..).await.unwrap(), []);
        log.save_committed(Some(id(1, 2001))).await.unwrap();
    }
    assert!((1..500).contains(&(disk.bytes_written() - before)));
}

#[tokio::test]
async fn large_entries_are_appended_whole_and_sent_a_few_at_a_time() {
    let (mut log, _) = open(&in_memory());
    let mut large = entries(0, puts(4, 400 << 10));
    large.extend(entries(4, puts(3, 9 << 20)));
    log.blocking_append(large.clone()).await.unwrap();
    assert!(log.try_get_log_entries(..).await.unwrap() == large);
    assert_eq!(log.limited_get_log_entries(0, 7).await.unwrap().len(), 3);
    assert_eq!(log.limited_get_log_entries(5, 7).await.unwrap().len(), 1);
}

#[tokio::test]
async fn it_refuses_a_state_machine_that_needs_purged_entries() {
    let db = in_memory();
    let (mut log, _) = open(&db);
    log.blocking_append(entries(0, puts(10, 1))).await.unwrap();
    log.save_committed(Some(id(1, 9))).await.unwrap();
    log.purge(id(1, 5)).await.unwrap();
    drop(log);

    let error = Log::open(&db, "log", Some(id(1, 4)), &Config::default()).unwrap_err();
    let expected = "the state machine needs entry 5 next, but log \"log\" is purged up to 5";
    assert_eq!(error.to_string(), expected);
    let error = Log::open(&db, "log", Some(id(2, 5)), &Config::default()).unwrap_err();
    assert!(error.to_string().contains("disagree"), "{error}");
    let mut log = Log::open(&db, "log", Some(id(1, 5)), &Config::default()).unwrap();
    assert_eq!(log.try_get_log_entries(..).await.unwrap().len(), 4);
}

/// A later release must read what this one stored.
#[tokio::test]
async fn an_entry_keeps_its_format() {
    let db = in_memory();
    let (mut log, _) = open(&db);
    let problem = "why".into();
    let commands: [(_, &[u8]); 2] = [
        (
            Command::put("k", "v"),
            b"\xa3Put\x82\xa3key\xc4\x01k\xa5value\xc4\x01v",
        ),
        (
            Command::Refused { problem },
            b"\xa7Refused\x81\xa7problem\xa3why",
        ),
    ];
    for (index, (command, bytes)) in (3_u8..).zip(commands) {
        log.blocking_append(entries(index.into(), [command]))
            .await
            .unwrap();
        let expected: [&[u8]; 4] = [
            b"\x82\xa6log_id\x82\xa9leader_id\x82\xa4term\x01\xa7node_id\x02\xa5index",
            &[index],
            b"\xa7payload\x81\xa6Normal\x81",
            bytes,
        ];
        let stored = db
            .existing_keyspace("log")
            .unwrap()
            .get(u64::from(index).to_be_bytes());
        assert_eq!(stored.unwrap().unwrap().to_vec(), expected.concat());
    }
}
