//! A replicated store on three processes, which talk HTTP over loopback.
//!
//! ```sh
//! cargo run -p naydb-raft --example cluster                  # kills the leader once
//! cargo run -p naydb-raft --example cluster -- --kills 100   # kills at random, under load
//! cargo run --release -p naydb-raft --example cluster -- --clients 64   # writes a second
//! ```
//!
//! `node.rs` and `network.rs` are what an application needs. The rest puts them through their paces.

mod http;
mod network;
mod node;

mod client;
mod processes;

mod kills;
mod load;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use naydb_raft::Command;

use crate::client::{Client, Contents};
use crate::node::{IDS, Sizes};
use crate::processes::Processes;

// A write passes through several tasks in turn. With more threads, each step would wake another one.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    match arguments[..] {
        [] => kill_the_leader().await,
        ["--kills", count] => kills::run(count.parse()?).await,
        ["--clients", count] => load::run(count.parse()?).await,
        ["--node", id, sizes, dir] => {
            node::run(id.parse()?, serde_json::from_str(sizes)?, dir.as_ref()).await
        }
        _ => bail!("usage: cluster [--kills COUNT | --clients COUNT]"),
    }
}

async fn kill_the_leader() -> Result<()> {
    let mut processes = Processes::start_all(Sizes::Tiny)?;
    let mut client = Client::new(processes.addresses());
    let mut expected = Contents::new();

    put_keys(&mut client, &mut expected, 0..100).await?;
    let leader = client.leader();
    println!("Node {leader} leads, and has acknowledged 100 puts.");

    processes.kill(leader)?;
    println!("Killed node {leader}.");

    client.write_done(&Command::delete(key(0))).await?;
    client
        .write_done(&Command::delete_range(key(1)..key(10)))
        .await?;
    expected.retain(|it, _| *it >= key(10));
    client
        .swap(&key(10), expected.get(&key(10)), b"swapped")
        .await?;
    expected.insert(key(10), b"swapped".into());
    put_keys(&mut client, &mut expected, 100..400).await?;
    println!(
        "Node {} leads, and has acknowledged 303 more writes.",
        client.leader()
    );

    // By now the others have purged the entries that it lacks.
    processes.start(leader)?;
    println!("Restarted node {leader}.");
    client::check_all(&[client], &expected).await?;
    println!(
        "All three nodes hold exactly the {} keys that they should.",
        expected.len()
    );

    // It reports the snapshot a moment after its data shows it.
    for _ in 0..100 {
        if processes.snapshots_installed(leader) == 0 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    ensure!(
        processes.snapshots_installed(leader) > 0,
        "node {leader} needed no snapshot"
    );
    println!("Node {leader} caught up from a snapshot.");
    IDS.into_iter().try_for_each(|id| processes.kill(id))
}

fn key(number: u32) -> Vec<u8> {
    format!("key:{number:03}").into()
}

async fn put_keys(
    client: &mut Client,
    expected: &mut Contents,
    numbers: std::ops::Range<u32>,
) -> Result<()> {
    for number in numbers {
        let value = format!("value {number}");
        client
            .write_done(&Command::put(key(number), &*value))
            .await?;
        expected.insert(key(number), value.into());
    }
    Ok(())
}
