//! One moment of a store that goes on changing, with all its files held.

use std::sync::Arc;

use super::state::Shape;
use super::store::Store;
use crate::base::error::Result;
use crate::base::options::ReadMode;
use crate::fs::{FileName, InFile};

pub(crate) struct Capture {
    /// It keeps the tables. Each of its logs ends with what had been written at that moment.
    pub shape: Shape,
    /// The files of those logs, in their order.
    pub logs: Vec<Arc<InFile>>,
}

pub(crate) fn capture(store: &Store) -> Result<Capture> {
    // No log is deleted before it is open here.
    let _flushing = store.lock_flushing();
    let writer = store.lock_writer();
    let state = store.state();
    let mut shape = Shape::clone(&state.shape);
    shape.logs = state.logs_as_written().collect();
    if store.options.follow {
        let logs = state.pinned_logs.clone();
        return Ok(Capture { shape, logs });
    }
    shape.last_seq = store.snapshots.published();
    drop(writer);

    let open = |number| store.dir.open_file(FileName::Log(number), ReadMode::Pread);
    let logs = shape.logs.iter().map(|log| open(log.number).map(Arc::new));
    Ok(Capture {
        logs: logs.collect::<Result<_>>()?,
        shape,
    })
}
