//! One moment of a store that goes on changing, with all its files held.

use std::sync::Arc;

use super::store::Store;
use crate::base::error::Result;
use crate::base::options::ReadMode;
use crate::fs::{FileName, InFile};
use crate::tree::manifest::Manifest;

pub(crate) struct Capture {
    /// It keeps the tables. Each of its logs ends with what had been written at that moment.
    pub manifest: Manifest,
    /// The files of those logs, in their order, each with whether it can still change.
    pub logs: Vec<(Arc<InFile>, bool)>,
}

pub(crate) fn capture(store: &Store) -> Result<Capture> {
    // No log is deleted before it is open here.
    let _flusher = store.flusher.lock();
    let writer = store.writer.lock();
    let state = store.state();
    let manifest = Manifest {
        logs: state.logs_as_written().collect(),
        last_seq: store.timeline.published().max(state.manifest.last_seq),
        ..Manifest::clone(&state.manifest)
    };
    drop(writer);

    let mut logs = Vec::new();
    for (index, log) in state.manifest.logs.iter().enumerate() {
        let file = match &state.followed_logs {
            Some(files) => files[index].clone(),
            None => store
                .dir
                .open_file(FileName::Log(log.number), ReadMode::Pread)?
                .into(),
        };
        logs.push((file, !log.is_final));
    }
    Ok(Capture { manifest, logs })
}
