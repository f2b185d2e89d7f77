//! A node that starts again on a store that has stayed open.

use std::sync::mpsc;
use std::time::{Duration, SystemTime};
use std::{fmt, thread};

use naydb::{Db, Options};
use naydb_raft::{Command, LogStore};
use naydb_tests::sim::SimDisk;
use openraft::raft::AppendEntriesRequest;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::{
    Config, EntryPayload, Raft, RaftLogReader, ReadPolicy, ServerState, SnapshotPolicy, Vote,
};
use serde::{Deserialize, Serialize};

use crate::network::NoNetwork;
use crate::support::{
    Contents, LEADER, Log, Machine, apply, contents, entries, id, in_memory, lone_leader_of, open,
    snapshot_after, tiny,
};

#[tokio::test]
async fn only_the_newest_state_machine_on_a_keyspace_writes() {
    let (db, put) = (in_memory(), || entries(0, [Command::put("k", "v")]));
    let (meta, bytes) = snapshot_after(put()).await;
    let mut old = Machine::open(&db, "data").unwrap();
    let mut received = old.begin_receiving_snapshot();
    received.read_from(&*bytes).unwrap();

    let new = Machine::open(&db, "data").unwrap();
    let other_name = Machine::open(&db, "other").unwrap();
    let other_store = Machine::open(&in_memory(), "data").unwrap();
    for error in [
        apply(&mut old, put()).await.unwrap_err(),
        old.install_snapshot(&meta, received).await.unwrap_err(),
    ] {
        assert!(
            error.to_string().contains("a newer state machine"),
            "{error}"
        );
    }
    assert!(contents(new.data()).is_empty());
    for mut machine in [new, other_name, other_store] {
        apply(&mut machine, put()).await.unwrap();
    }
}

#[tokio::test]
async fn opening_waits_for_an_install_that_is_under_way() {
    let (meta, bytes) = snapshot_after(entries(0, [Command::put("k", "v")])).await;
    let disk = SimDisk::default();
    let db = disk.open_store(&tiny(), "/store").unwrap();
    let (_, mut old) = open(&db);
    let mut received = old.begin_receiving_snapshot();
    received.read_from(&*bytes).unwrap();

    let (report, started) = mpsc::channel();
    disk.set_hook(move |_, _| {
        let _ = report.send(());
        thread::sleep(Duration::from_millis(5));
        None
    });
    let opening = thread::spawn(move || {
        started.recv().unwrap();
        Machine::open(&db, "data").unwrap().last_applied().unwrap()
    });
    old.install_snapshot(&meta, received).await.unwrap();
    assert_eq!(opening.join().unwrap(), meta.last_log_id);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_entry_is_applied_twice_after_a_shutdown() {
    const KEYS: u64 = 100;
    // The state machine's disk is slow, so the shutdown leaves its task with a queue.
    let (slow, options) = (SimDisk::default(), Options::new());
    let data_db = slow.open_store(&options, "/data").unwrap();
    let log_db = SimDisk::default().open_store(&options, "/log").unwrap();
    slow.set_hook(|_, _| {
        thread::sleep(Duration::from_millis(5));
        None
    });
    let start = async || {
        let machine = Machine::open(&data_db, "data").unwrap();
        let log = Log::open(
            &log_db,
            "log",
            machine.last_applied().unwrap(),
            &Config::default(),
        )
        .unwrap();
        let config = Config {
            enable_tick: false,
            ..Config::default()
        };
        Raft::new(1, config.into(), NoNetwork, log, machine)
            .await
            .unwrap()
    };

    let (raft, mut last) = (start().await, None);
    for number in 0..KEYS {
        // The first swap succeeds only if it is repeated.
        let key = number.to_be_bytes();
        let swaps = [
            Command::compare_and_swap(key, Some(b"once"), Some(b"twice")),
            Command::compare_and_swap(key, None, Some(b"once")),
        ];
        let request = AppendEntriesRequest {
            vote: Vote::new_committed(1, LEADER),
            prev_log_id: last.replace(id(1, 2 * number + 1)),
            entries: entries(2 * number, swaps),
            leader_commit: last,
        };
        assert!(raft.append_entries(request).await.unwrap().is_ok());
    }
    raft.shutdown().await.unwrap();
    start().await.shutdown().await.unwrap();

    let expected = (0..KEYS).map(|it| (it.to_be_bytes().into(), b"once".into()));
    assert!(contents(&data_db.keyspace("data").unwrap()) == expected.collect());
}

#[tokio::test]
async fn without_a_committed_id_a_crash_loses_no_acknowledged_write() {
    let disk = SimDisk::default();
    let store = |disk: &SimDisk| disk.open_store(&Options::new(), "/store").unwrap();
    let (log, machine) = open(&store(&disk));
    let raft = lone_leader_of(log.without_committed_id(), machine).await;
    let mut expected = Contents::new();
    for key in 0..10 {
        raft.client_write(Command::put([key], "v")).await.unwrap();
        expected.insert(vec![key], "v".into());
    }

    let (mut log, machine) = open(&store(&disk.after_kill()));
    assert_eq!(log.read_committed().await.unwrap(), None);
    assert_eq!(contents(machine.data()), expected);
    for seed in 0..5 {
        let (log, machine) = open(&store(&disk.after_power_loss(seed)));
        let (log, data) = (log.without_committed_id(), machine.data().clone());
        let raft = Raft::new(1, Config::default().into(), NoNetwork, log, machine);
        let raft = raft.await.unwrap();
        raft.wait(None)
            .state(ServerState::Leader, "")
            .await
            .unwrap();
        raft.ensure_linearizable(ReadPolicy::ReadIndex)
            .await
            .unwrap();
        assert_eq!(contents(&data), expected);
    }
}

fn snapshot_every_100() -> Config {
    Config {
        enable_tick: false,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(100),
        max_in_snapshot_log_to_keep: 20,
        ..Config::default()
    }
}

#[tokio::test]
async fn a_node_of_short_lives_keeps_its_log_bounded() {
    const LIFE: u64 = 80;
    let (db, config) = (in_memory(), snapshot_every_100());
    let mut last = None;
    for first in (0..10).map(|life| life * LIFE) {
        let machine = Machine::open(&db, "data").unwrap();
        let mut log = Log::open(&db, "log", machine.last_applied().unwrap(), &config).unwrap();
        let kept = log.try_get_log_entries(..).await.unwrap().len() as u64;
        assert!((first.min(20)..120).contains(&kept), "{kept} of {first}");

        let raft = Raft::new(1, config.clone().into(), NoNetwork, log, machine);
        let raft = raft.await.unwrap();
        let puts = (first..first + LIFE).map(|it| Command::put(it.to_be_bytes(), ""));
        let request = AppendEntriesRequest {
            vote: Vote::new_committed(1, LEADER),
            prev_log_id: last.replace(id(1, first + LIFE - 1)),
            entries: entries(first, puts),
            leader_commit: last,
        };
        raft.append_entries(request).await.unwrap().unwrap();
        let wait = raft.wait(None);
        wait.metrics(|it| it.last_applied == last, "")
            .await
            .unwrap();
        raft.shutdown().await.unwrap();
    }
    assert_eq!(contents(&db.keyspace("data").unwrap()).len(), 800);
}

/// Appends and applies 200 entries, and takes no snapshot.
async fn outgrow_the_policy(log_db: &Db, data_db: &Db) {
    let all = entries(0, vec![Command::put("k", "v"); 200]);
    let mut log = Log::open(log_db, "log", None, &Config::default()).unwrap();
    log.blocking_append(all.clone()).await.unwrap();
    let mut machine = Machine::open(data_db, "data").unwrap();
    apply(&mut machine, all).await.unwrap();
}

/// Opens a node, and says how many entries its log then has.
async fn kept_on_opening(log_db: &Db, data_db: &Db, config: &Config) -> usize {
    let applied = Machine::open(data_db, "data").unwrap().last_applied();
    let mut log = Log::open(log_db, "log", applied.unwrap(), config).unwrap();
    log.try_get_log_entries(..).await.unwrap().len()
}

#[tokio::test]
async fn opening_purges_nothing_without_a_policy_or_in_a_read_only_store() {
    let dir = tempfile::tempdir().unwrap();
    let (db, mut never) = (Db::open(&dir).unwrap(), snapshot_every_100());
    outgrow_the_policy(&db, &db).await;
    never.snapshot_policy = SnapshotPolicy::Never;
    assert_eq!(kept_on_opening(&db, &db, &never).await, 200);
    drop(db);
    let db = Options::new().read_only(true).open(&dir).unwrap();
    assert_eq!(kept_on_opening(&db, &db, &snapshot_every_100()).await, 200);
}

#[tokio::test]
async fn a_power_loss_after_the_purge_at_opening_loses_no_entry() {
    let stores =
        |disk: &SimDisk| ["/log", "/data"].map(|it| disk.open_store(&Options::new(), it).unwrap());
    let (disk, config) = (SimDisk::default(), snapshot_every_100());
    let [log_db, data_db] = stores(&disk);
    outgrow_the_policy(&log_db, &data_db).await;
    assert_eq!(kept_on_opening(&log_db, &data_db, &config).await, 20);
    for seed in 0..10 {
        let [log_db, data_db] = stores(&disk.after_power_loss(seed));
        assert_eq!(kept_on_opening(&log_db, &data_db, &config).await, 20);
    }
}

#[tokio::test]
async fn what_a_failed_append_leaves_is_durable_once_the_log_is_opened() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note(String, SystemTime);
    impl fmt::Display for Note {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(&self.0)
        }
    }
    openraft::declare_raft_types!(Dated: D = Note, R = ());
    let entry = |index, bytes, time| openraft::Entry {
        log_id: id(1, index),
        payload: EntryPayload::Normal(Note("x".repeat(bytes), time)),
    };
    let last_id = async |db: &Db| {
        let mut log = LogStore::<Dated>::open(db, "log", None, &Config::default()).unwrap();
        log.get_log_state().await.unwrap().last_log_id
    };
    let (disk, options) = (SimDisk::default(), Options::new().memtable_bytes(64 << 20));
    let db = disk.open_store(&options, "/store").unwrap();
    // The first fills a batch, and serde refuses the second's time.
    let entries = [
        entry(0, 16 << 20, SystemTime::UNIX_EPOCH),
        entry(1, 0, SystemTime::UNIX_EPOCH - Duration::from_secs(1)),
    ];
    let mut log = LogStore::<Dated>::open(&db, "log", None, &Config::default()).unwrap();
    log.blocking_append(entries).await.unwrap_err();

    assert_eq!(last_id(&db).await, Some(id(1, 0)));
    for seed in 0..3 {
        let db = disk
            .after_power_loss(seed)
            .open_store(&options, "/store")
            .unwrap();
        assert_eq!(last_id(&db).await, Some(id(1, 0)));
    }
}
