//! Counts the writes that the cluster acknowledges in a second.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use naydb_raft::Command;
use tokio::task::JoinSet;

use crate::client::{self, Client, Contents};
use crate::node::Sizes;
use crate::processes::Processes;

const DURATION: Duration = Duration::from_secs(5);

pub async fn run(clients: usize) -> Result<()> {
    ensure!(clients > 0, "it takes at least one client");
    let processes = Processes::start_all(Sizes::Default)?;
    let mut first = Client::new(processes.addresses());
    // This waits for the election, which is not to be timed.
    first.write_done(&Command::delete("")).await?;

    let start = Instant::now();
    let mut writers: JoinSet<_> = (0..clients)
        .map(|writer| write(writer, first.clone(), start + DURATION))
        .collect();
    let (mut finished, mut written) = (Vec::new(), Vec::new());
    while let Some(writer) = writers.join_next().await {
        let (client, pairs) = writer??;
        finished.push(client);
        written.push(pairs);
    }
    let seconds = start.elapsed().as_secs_f64();

    let expected = Contents::from_iter(written.into_iter().flatten());
    client::check_all(&finished, &expected).await?;
    let rate = expected.len() as f64 / seconds;
    println!("{rate:.0} acknowledged writes a second, and all three nodes hold them.");
    Ok(())
}

/// Puts new keys of 16 bytes with values of 100, each after the last has been acknowledged.
async fn write(writer: usize, mut client: Client, end: Instant) -> Result<(Client, Contents)> {
    let (mut rng, mut written) = (fastrand::Rng::with_seed(writer as u64), Contents::new());
    while Instant::now() < end {
        let (key, mut value) = (rng.u128(..).to_be_bytes(), [0; 100]);
        rng.fill(&mut value);
        client.write_done(&Command::put(key, value)).await?;
        written.insert(key.into(), value.into());
    }
    Ok((client, written))
}
