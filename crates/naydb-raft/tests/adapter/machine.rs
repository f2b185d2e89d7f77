//! What commands do.

use std::io::ErrorKind;
use std::ops::Bound::{Excluded, Included};

use futures_util::StreamExt;
use naydb::MAX_KEY_BYTES;
use naydb_raft::{Command, MAX_COMMAND_BYTES, Response};
use openraft::raft::WriteOption;

use crate::support::{
    Contents, Machine, Node, apply, contents, entries, id, in_memory, lone_leader, open,
};

/// The index of the first command. A membership and the leader's blank entry come before it.
const FIRST: u64 = 2;

async fn last_applied(raft: &Node) -> u64 {
    let last = raft.with_state_machine(|it| Box::pin(async { it.last_applied() }));
    last.await.unwrap().unwrap().unwrap().index
}

/// Proposes them all at once, so that openraft applies them in one call.
async fn write(raft: &Node, commands: impl IntoIterator<Item = Command>) -> Vec<Response> {
    let results = raft
        .client_write_many(commands, WriteOption::default())
        .await
        .unwrap();
    results
        .map(|it| it.unwrap().unwrap().response)
        .collect()
        .await
}

/// Draws a command, carries it out on `model`, and returns it with the right response.
fn draw(rng: &mut fastrand::Rng, model: &mut Contents) -> (Command, Response) {
    // Few and short, with keys that are one another's successors.
    let mut bytes = || Vec::from_iter((0..rng.usize(..3)).map(|_| rng.u8(..2)));
    let (key, other, value) = (bytes(), bytes(), bytes());
    let command = match rng.u8(..10) {
        0 => {
            model.remove(&key);
            Command::delete(key)
        }
        1 => {
            model.retain(|it, _| *it < key || *it >= other);
            Command::delete_range(key..other)
        }
        2 => {
            model.retain(|it, _| *it <= key || *it > other);
            Command::delete_range((Excluded(key), Included(other)))
        }
        3 => {
            model.retain(|it, _| *it < key);
            Command::delete_range(key..)
        }
        4..7 => {
            let (expected, new) = (rng.bool().then_some(&*other), rng.bool().then_some(&*value));
            let command = Command::compare_and_swap(key.clone(), expected, new);
            let current = model.get(&key).cloned();
            if current.as_deref() != expected {
                return (command, Response::Conflict { current });
            }
            match new {
                Some(new) => model.insert(key, new.into()),
                None => model.remove(&key),
            };
            command
        }
        _ => {
            model.insert(key.clone(), value.clone());
            Command::put(key, value)
        }
    };
    (command, Response::Done)
}

#[tokio::test]
async fn commands_match_a_model_however_they_are_grouped() {
    let db = in_memory();
    let raft = lone_leader(&db).await;
    let data = db.keyspace("data").unwrap();
    let (mut rng, mut model, mut next) = (fastrand::Rng::with_seed(0), Contents::new(), FIRST);
    for _ in 0..500 {
        let count = rng.u64(1..12);
        let (commands, expected): (Vec<_>, Vec<_>) =
            (0..count).map(|_| draw(&mut rng, &mut model)).unzip();
        assert_eq!(write(&raft, commands).await, expected);
        next += count;
        assert_eq!(contents(&data), model);
        assert_eq!(last_applied(&raft).await, next - 1);
    }
}

#[tokio::test]
async fn a_run_of_large_commands_is_applied_whole_and_in_order() {
    let db = in_memory();
    let raft = lone_leader(&db).await;
    let data = db.keyspace("data").unwrap();
    let [first, second] = [1, 2].map(|byte| vec![byte; 9 << 20]);
    let commands = [
        Command::put("k", &*first),
        Command::compare_and_swap("k", Some(&first), Some(&second)),
        Command::compare_and_swap("k", Some(&second), Some(b"small")),
    ];
    let responses = write(&raft, commands).await;
    assert!(responses == vec![Response::Done; 3]);
    assert_eq!(data.get("k").unwrap().unwrap(), "small");
}

#[tokio::test]
async fn a_command_past_the_limits_is_refused_and_stops_nothing() {
    let db = in_memory();
    let raft = lone_leader(&db).await;
    let data = db.keyspace("data").unwrap();
    let (longest, too_long) = (vec![1; MAX_KEY_BYTES], vec![1; MAX_KEY_BYTES + 1]);
    let commands = [
        Command::put(&*too_long, ""),
        Command::delete(&*too_long),
        Command::compare_and_swap(&*too_long, None, Some(b"")),
        Command::put("k", vec![0; MAX_COMMAND_BYTES]),
        Command::put(&*longest, ""),
        Command::put("z", ""),
        // A bound may be longer than any key.
        Command::delete_range(vec![1; 2 * MAX_KEY_BYTES]..),
    ];
    let responses = write(&raft, commands).await;
    for response in &responses[..4] {
        assert!(matches!(response, Response::Refused { problem } if problem.contains("too large")));
    }
    assert_eq!(responses[4..], vec![Response::Done; 3]);
    assert!(contents(&data) == [(longest, vec![])].into());
    assert_eq!(last_applied(&raft).await, FIRST + 6);
}

#[tokio::test]
async fn a_command_too_large_for_the_log_is_refused_alone() {
    let db = in_memory();
    let raft = lone_leader(&db).await;
    let (key, value) = (b"large".to_vec(), vec![0; 270_000_000]);
    let responses = write(&raft, [Command::Put { key, value }]).await;
    let problem = "the command is too large: 270000005 bytes, and the limit is 267386880".into();
    assert_eq!(responses, [Response::Refused { problem }]);
    assert_eq!(
        write(&raft, [Command::put("k", "v")]).await,
        [Response::Done]
    );
    assert_eq!(
        contents(&db.keyspace("data").unwrap()),
        [("k".into(), "v".into())].into()
    );
}

/// A log of release 0.2 may hold such a command itself, and not a refusal in its place.
#[tokio::test]
async fn the_state_machine_passes_over_a_key_that_is_too_long() {
    let (_, mut machine) = open(&in_memory());
    let put = Command::put(vec![1; MAX_KEY_BYTES + 1], "");
    apply(&mut machine, entries(0, [put])).await.unwrap();
    assert!(contents(machine.data()).is_empty());
    assert_eq!(machine.last_applied().unwrap(), Some(id(1, 0)));
}

#[test]
fn it_refuses_a_keyspace_with_data_that_was_not_replicated() {
    let db = in_memory();
    db.keyspace("data").unwrap().put("k", "v").unwrap();
    let error = Machine::open(&db, "data").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
}
