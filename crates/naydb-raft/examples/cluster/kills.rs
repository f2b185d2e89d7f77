//! Kills nodes at random while clients write, and checks that no acknowledged write is lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use naydb_raft::Command;

use crate::client::{self, Client, Contents};
use crate::node::{IDS, Sizes};
use crate::processes::Processes;

const WRITERS: usize = 8;

#[derive(Default)]
struct Load {
    acknowledged: AtomicU64,
    is_over: AtomicBool,
}

pub async fn run(kills: usize) -> Result<()> {
    let (mut processes, load) = (
        Processes::start_all(Sizes::Tiny)?,
        Arc::new(Load::default()),
    );
    let writers: Vec<_> = (0..WRITERS)
        .map(|writer| {
            let (client, load) = (Client::new(processes.addresses()), load.clone());
            tokio::spawn(async move {
                let written = write(writer, client, &load).await;
                load.is_over.store(true, Relaxed);
                written
            })
        })
        .collect();
    let watched = load.clone();
    let killing = move || kill_at_random(&mut processes, kills, &watched).map(|()| processes);
    let mut processes = tokio::task::spawn_blocking(killing).await??;
    load.is_over.store(true, Relaxed);

    let (mut clients, mut expected) = (Vec::new(), Contents::new());
    for writer in writers {
        let (client, written) = writer.await??;
        clients.push(client);
        expected.extend(written);
    }
    ensure!(!expected.is_empty(), "nothing was written");
    client::check_all(&clients, &expected).await?;
    let snapshots: usize = IDS.map(|id| processes.snapshots_installed(id)).iter().sum();
    let writes = load.acknowledged.load(Relaxed);
    println!(
        "{kills} kills, {snapshots} snapshots installed, {writes} acknowledged writes, none lost."
    );
    IDS.into_iter().try_for_each(|id| processes.kill(id))
}

fn kill_at_random(processes: &mut Processes, mut kills: usize, load: &Load) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(0);
    while kills > 0 && !load.is_over.load(Relaxed) {
        // Each round waits for the load, so that the kills do not all fall on one long election.
        let target = load.acknowledged.load(Relaxed) + rng.u64(1..500);
        while load.acknowledged.load(Relaxed) < target && !load.is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
        let mut victims = IDS.to_vec();
        rng.shuffle(&mut victims);
        victims.truncate([1, 1, 1, 1, 2, 3][rng.usize(..6)].min(kills));
        kills -= victims.len();
        victims.iter().try_for_each(|&id| processes.kill(id))?;
        thread::sleep(Duration::from_millis(rng.u64(..1000)));
        victims.iter().try_for_each(|&id| processes.start(id))?;
    }
    Ok(())
}

/// Puts new keys and counts them by compare-and-swap. Neither is harmed by being repeated late.
async fn write(writer: usize, mut client: Client, load: &Load) -> Result<(Client, Contents)> {
    let (counter, mut written) = (format!("count:{writer}").into_bytes(), Contents::new());
    while !load.is_over.load(Relaxed) {
        let count = written.len().to_string();
        let (key, value) = (format!("key:{writer}:{count}"), count.repeat(10));
        client.write_done(&Command::put(&*key, &*value)).await?;
        client
            .swap(&counter, written.get(&counter), count.as_bytes())
            .await?;
        written.extend([(key.into(), value.into()), (counter.clone(), count.into())]);
        load.acknowledged.fetch_add(2, Relaxed);
    }
    Ok((client, written))
}
