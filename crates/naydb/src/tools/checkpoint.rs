//! Copies a live store: links the files that never change, copies the others, and writes a manifest last.

use std::ops::Range;
use std::path::Path;

use super::destination;
use crate::base::error::Result;
use crate::base::options::ReadMode;
use crate::engine::capture::{Capture, capture};
use crate::engine::flush;
use crate::engine::store::Store;
use crate::fs::{Directory, FileName, InFile, OutFile};
use crate::tree::manifest::Manifest;
use crate::wal::preface;

const COPY_BYTES: u64 = 2 << 20;

pub(crate) fn checkpoint(store: &Store, to: &Path) -> Result<()> {
    let (to, _lock) = destination::claim(&store.dir, to)?;
    // If the flush fails, the logs are copied instead.
    if flush::spares_copying_logs(store) {
        let _ = flush::flush_all(store);
    }
    let mut made = vec![FileName::Lock];
    fill(store, &to, &mut made).inspect_err(|_| {
        // Before it has a draft it has no manifest, so a failure to look for one need not stop this.
        if !made.contains(&FileName::Draft) || Manifest::withdraw(&to).is_ok() {
            made.iter().rev().for_each(|&name| drop(to.remove(name)));
        }
    })
}

fn fill(store: &Store, to: &Directory, made: &mut Vec<FileName>) -> Result<()> {
    let Capture { mut manifest, logs } = capture(store)?;
    for table in manifest.tables() {
        let name = FileName::Table(table.meta.number);
        made.push(name);
        // Links cannot cross file systems, some file systems have none, and the writer that we
        // follow may have removed the name.
        if store.dir.link_into(to, name).is_err() {
            let file = match table.file.pinned() {
                Some(file) => &**file,
                None => &store.dir.open_file(name, ReadMode::Pread)?,
            };
            copy(file, 0..table.meta.bytes, &to.create(name)?)?;
        }
    }
    for (log, (file, may_change)) in manifest.logs.iter().zip(logs) {
        let name = FileName::Log(log.number);
        made.push(name);
        if may_change || store.dir.link_into(to, name).is_err() {
            // The writer may be rewriting the preface, with a length that the copy does not reach.
            let new = to.create(name)?;
            new.append(&preface::encode(*log))?;
            copy(&file, log.start()..log.synced_len, &new)?;
        }
    }
    to.sync()?;
    made.push(FileName::Draft);
    store.bring_up_to_date(&mut manifest);
    // A follower does not know how far the writer's numbers have got.
    manifest.next_file = manifest.next_file_after(manifest.files());
    manifest.write(to)
}

/// Appends `bytes` of `source` to `copy`, and syncs that.
fn copy(source: &InFile, bytes: Range<u64>, copy: &OutFile) -> Result<()> {
    for start in bytes.clone().step_by(COPY_BYTES as usize) {
        let part = start..bytes.end.min(start + COPY_BYTES);
        source.read_ahead(part.clone());
        copy.append(&source.read(part)?)?;
    }
    copy.sync()
}
