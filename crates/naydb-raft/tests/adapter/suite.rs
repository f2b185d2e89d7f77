//! openraft's own tests of a log store and a state machine. They sleep for seconds, so the clock
//! is a simulated one.

use naydb::Options;
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use crate::support::{Log, Machine, Types, open};

struct OnDisk(Options);

impl StoreBuilder<Types, Log, Machine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (log, machine) = open(&self.0.open(&dir).unwrap());
        Ok((dir, log, machine))
    }
}

#[tokio::test(start_paused = true)]
async fn it_passes_with_default_options() {
    Suite::test_all(OnDisk(Options::new())).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_passes_with_tiny_options() {
    Suite::test_all(OnDisk(crate::support::tiny()))
        .await
        .unwrap();
}
