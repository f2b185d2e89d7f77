//! Starts and kills the nodes. Each is this program again, with `--node`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::http::Addresses;
use crate::node::{IDS, Sizes};

/// Dropping it ends the nodes and removes their stores.
pub struct Processes {
    running: BTreeMap<u64, Child>,
    addresses: Addresses,
    /// For each node, over all of its starts.
    snapshots: Arc<Mutex<BTreeMap<u64, usize>>>,
    sizes: Sizes,
    dir: TempDir,
}

impl Processes {
    pub fn start_all(sizes: Sizes) -> Result<Self> {
        let mut processes = Self {
            running: BTreeMap::new(),
            addresses: Addresses::default(),
            snapshots: Arc::default(),
            sizes,
            dir: tempfile::tempdir()?,
        };
        IDS.into_iter().try_for_each(|id| processes.start(id))?;
        Ok(processes)
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses.clone()
    }

    pub fn snapshots_installed(&self, id: u64) -> usize {
        self.snapshots.lock().get(&id).copied().unwrap_or(0)
    }

    pub fn start(&mut self, id: u64) -> Result<()> {
        let mut child = Command::new(env::current_exe()?)
            .args([
                "--node",
                &id.to_string(),
                &serde_json::to_string(&self.sizes)?,
            ])
            .arg(self.dir.path().join(id.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        self.running.insert(id, child);
        let address = lines
            .next()
            .with_context(|| format!("node {id} did not start"))??;
        self.addresses.lock().insert(id, address.parse()?);
        let snapshots = self.snapshots.clone();
        thread::spawn(move || {
            for _ in lines.map_while(Result::ok) {
                *snapshots.lock().entry(id).or_default() += 1;
            }
        });
        self.announce()
    }

    /// Gives the node no chance to finish anything: on Unix this is `SIGKILL`.
    pub fn kill(&mut self, id: u64) -> Result<()> {
        let child = self
            .running
            .get_mut(&id)
            .context("no such node is running")?;
        if let Some(status) = child.try_wait()? {
            bail!("node {id} had ended by itself, with {status}");
        }
        child.kill()?;
        child.wait()?;
        self.running.remove(&id);
        self.addresses.lock().remove(&id);
        self.announce()
    }

    fn announce(&mut self) -> Result<()> {
        let line = serde_json::to_string(&*self.addresses.lock())?;
        for (id, child) in &mut self.running {
            let input = child.stdin.as_mut().context("no pipe")?;
            writeln!(input, "{line}").with_context(|| format!("node {id} has ended by itself"))?;
        }
        Ok(())
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        for child in self.running.values_mut() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
