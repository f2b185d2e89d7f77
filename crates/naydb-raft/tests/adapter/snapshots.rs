//! Sending and installing snapshots, whole or not.

use naydb_raft::Command;
use naydb_tests::sim::SimDisk;
use openraft::storage::{RaftSnapshotBuilder, RaftStateMachine};

use crate::support::{
    Machine, apply, contents, entries, id, in_memory, open, snapshot_after, tiny,
};

fn puts(keys: &[&str]) -> Vec<Command> {
    keys.iter().map(|&key| Command::put(key, key)).collect()
}

fn keys(machine: &Machine) -> Vec<String> {
    let keys = contents(machine.data()).into_keys();
    keys.map(|key| String::from_utf8(key).unwrap()).collect()
}

#[tokio::test]
async fn a_snapshot_is_of_one_moment_and_replaces_everything() {
    let ((_, mut from), (_, mut to)) = (open(&in_memory()), open(&in_memory()));
    apply(&mut from, entries(0, puts(&["", "a", "b"])))
        .await
        .unwrap();
    apply(&mut to, entries(0, puts(&["stale"]))).await.unwrap();
    let mut builder = from.get_snapshot_builder().await;
    let later = [Command::delete("a"), Command::put("c", "")];
    apply(&mut from, entries(3, later)).await.unwrap();

    let (sent, mut bytes) = (builder.build_snapshot().await.unwrap(), Vec::new());
    sent.snapshot.write_to(&mut bytes).unwrap();
    let mut received = to.begin_receiving_snapshot();
    received.read_from(&*bytes).unwrap();
    assert_eq!(keys(&to), ["stale"]);
    to.install_snapshot(&sent.meta, received).await.unwrap();
    assert_eq!(keys(&to), ["", "a", "b"]);
    assert_eq!(to.last_applied().unwrap(), Some(id(1, 2)));

    // Within one process it needs no stream.
    let current = from.get_current_snapshot().await.unwrap().unwrap();
    to.install_snapshot(&current.meta, current.snapshot)
        .await
        .unwrap();
    assert_eq!(keys(&to), ["", "b", "c"]);
}

#[tokio::test]
async fn a_stream_that_is_cut_or_damaged_anywhere_is_refused_and_leaves_no_file() {
    let (_, bytes) = snapshot_after(entries(0, puts(&["a", "b", "c"]))).await;
    let disk = SimDisk::default();
    let (_, machine) = open(&disk.open_store(&tiny(), "/store").unwrap());
    let files = disk.files("/store");
    for at in 0..bytes.len() {
        let mut received = machine.begin_receiving_snapshot();
        let error = received.read_from(&bytes[..at]).unwrap_err();
        assert_eq!(error.to_string(), "the snapshot was cut short");
        for bit in 0..8 {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << bit;
            received.read_from(&*damaged).unwrap_err();
        }
    }
    assert_eq!(disk.files("/store"), files);
}

#[tokio::test]
async fn a_snapshot_is_installed_only_where_and_as_it_was_meant() {
    let (meta, bytes) = snapshot_after(entries(0, puts(&["a"]))).await;
    let (other_meta, _) = snapshot_after(entries(0, puts(&["a", "b"]))).await;
    let db = in_memory();
    let cases = [
        (open(&db).1, false, &meta, "has not been received"),
        (open(&db).1, true, &other_meta, "another one's meta"),
        (
            Machine::open(&db, "other").unwrap(),
            true,
            &meta,
            "another state machine",
        ),
        (open(&in_memory()).1, true, &meta, "another store"),
    ];
    let (_, mut machine) = open(&db);
    for (receiver, is_read, meta, problem) in cases {
        let mut received = receiver.begin_receiving_snapshot();
        if is_read {
            received.read_from(&*bytes).unwrap();
        }
        received.write_to(Vec::new()).unwrap_err();
        let error = machine.install_snapshot(meta, received).await.unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
        assert!(keys(&machine).is_empty() && keys(&receiver).is_empty());
        assert_eq!(machine.last_applied().unwrap(), None);
    }
}

/// Nodes of different releases must agree on these bytes.
#[tokio::test]
async fn the_stream_keeps_its_format() {
    let (_, bytes) = snapshot_after(entries(0, [Command::put("k", "value")])).await;
    let expected: [&[u8]; 6] = [
        b"naydb-r1\x58\0\0\0",
        b"\x82\xa4last\x82\xa9leader_id\x82\xa4term\x01\xa7node_id\x02\xa5index\x00",
        b"\xaamembership\x82\xa6log_id\xc0\xaamembership\x82\xa7configs\x90\xa5nodes\x80",
        b"\x01\0\0\0k\x05\0\0\0value",
        b"\xff\xff\xff\xff",
        &0x21d26c3f_u32.to_le_bytes(),
    ];
    assert_eq!(bytes, expected.concat());
}
