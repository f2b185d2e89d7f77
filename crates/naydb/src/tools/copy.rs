//! Copies a live store: links the files that it can, copies the others, and writes a manifest last.
//! A checkpoint and a backup differ only in their [`Method`].

mod log_tail;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use self::log_tail::LogTail;
use super::destination;
use crate::base::error::{Error, Result};
use crate::base::options::ReadMode;
use crate::engine::capture::{Capture, capture};
use crate::engine::store::Store;
use crate::fs::{Directory, FileName, InFile};
use crate::table::Table;
use crate::tree::manifest::Manifest;
use crate::wal::{LogMeta, preface};

const COPY_BYTES: u64 = 2 << 20;

/// How far a checkpoint or a backup has got. At the end, the copied and the linked bytes make the total.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct CopyProgress {
    /// The size of the store's tables and logs.
    pub total_bytes: u64,
    /// The part that has been written afresh, and so takes new space.
    pub copied_bytes: u64,
    /// The part that has been shared by hard links.
    pub linked_bytes: u64,
}

/// A table or log of the store that is being copied.
pub(super) enum Original<'a> {
    Table(&'a Table),
    Log {
        meta: LogMeta,
        file: Arc<InFile>,
        may_change: bool,
    },
}

impl Original<'_> {
    pub fn name(&self) -> FileName {
        match self {
            Self::Table(table) => FileName::Table(table.meta.number),
            Self::Log { meta, .. } => FileName::Log(meta.number),
        }
    }

    /// The part of its file that is copied as it stands.
    fn bytes(&self) -> Range<u64> {
        match self {
            Self::Table(table) => 0..table.meta.bytes,
            Self::Log { meta, .. } => meta.start()..meta.synced_len,
        }
    }

    fn size(&self) -> u64 {
        self.bytes().end - self.bytes().start
    }
}

pub(super) trait Method {
    /// The directory from which `original` may be linked, if there is one.
    fn link_from(&self, original: &Original<'_>) -> Option<&Directory>;

    /// The length of an earlier copy of `log` that may be linked, if there is one.
    fn copied_len(&self, _log: LogMeta) -> Option<u64> {
        None
    }

    /// Checks the copy of `original` that has just been written in `to`.
    fn check(&self, original: &Original<'_>, to: &Directory) -> Result<()>;
}

/// Makes a store at `to`. If that fails, it removes the files that it made.
pub(super) fn copy_store(
    store: &Store,
    to: &Path,
    method: &dyn Method,
    observe: &mut dyn FnMut(CopyProgress),
) -> Result<()> {
    let (to, _lock) = destination::claim(&store.dir, to)?;
    let mut copier = Copier {
        store,
        to: &to,
        made: vec![FileName::Lock],
        progress: CopyProgress::default(),
        observe,
    };
    copier.fill(method).inspect_err(|_| {
        // Before it has a draft it has no manifest, so a failure to look for one need not stop this.
        if !copier.made.contains(&FileName::Draft) || Manifest::withdraw(&to).is_ok() {
            copier.made.iter().rev().for_each(|&it| drop(to.remove(it)));
        }
    })
}

struct Copier<'a> {
    store: &'a Store,
    to: &'a Directory,
    made: Vec<FileName>,
    progress: CopyProgress,
    observe: &'a mut dyn FnMut(CopyProgress),
}

impl Copier<'_> {
    fn fill(&mut self, method: &dyn Method) -> Result<()> {
        let mut captured = capture(self.store)?;
        let tail = LogTail::split_off(&mut captured, |log| method.copied_len(log));
        let Capture { mut manifest, logs } = captured;
        let logs = manifest.logs.iter().zip(logs);
        let logs = logs.map(|(&meta, (file, may_change))| Original::Log {
            meta,
            file,
            may_change,
        });
        let tables = manifest.tables().map(|table| Original::Table(table));
        let mut originals: Vec<_> = tables.chain(logs).collect();
        let sizes = originals.iter().map(Original::size);
        self.progress.total_bytes = sizes.chain(tail.iter().map(LogTail::bytes)).sum();

        originals.retain(|original| !self.link(original, method));
        (self.observe)(self.progress);
        self.check_room()?;
        for original in originals {
            self.copy(&original)?;
            method.check(&original, self.to)?;
        }
        if let Some(tail) = tail {
            let number = manifest.next_file_after(manifest.files());
            self.made.push(FileName::Log(number));
            let log = tail.write(self.to, number, &self.store.options)?;
            manifest.logs.push(log);
            self.progress.copied_bytes += tail.bytes();
            (self.observe)(self.progress);
        }

        self.to.sync()?;
        self.made.push(FileName::Draft);
        self.store.bring_up_to_date(&mut manifest);
        // A follower does not know how far the writer's numbers have got.
        manifest.next_file = manifest.next_file_after(manifest.files());
        manifest.write(self.to)
    }

    /// Says whether that worked. Links cannot cross file systems, some file systems have none, and the
    /// writer that we follow may have removed the name.
    fn link(&mut self, original: &Original<'_>, method: &dyn Method) -> bool {
        self.made.push(original.name());
        let from = method.link_from(original);
        let is_linked = from.is_some_and(|from| from.link_into(self.to, original.name()).is_ok());
        if is_linked {
            self.progress.linked_bytes += original.size();
        }
        is_linked
    }

    /// A copy that cannot fit should not first fill the disk, which the live store may be using too.
    fn check_room(&self) -> Result<()> {
        let needed = self.progress.total_bytes - self.progress.linked_bytes;
        match self.to.free_bytes() {
            Some(free) if free < needed => {
                let problem = format!(
                    "no space left on device for a copy of {needed} bytes: {free} are free"
                );
                let cause = io::Error::new(ErrorKind::StorageFull, problem);
                Err(Error::io("write to", self.to.path(), cause))
            }
            _ => Ok(()),
        }
    }

    fn copy(&mut self, original: &Original<'_>) -> Result<()> {
        let (name, bytes) = (original.name(), original.bytes());
        let copy = self.to.create(name)?;
        let source = match original {
            Original::Table(table) => match table.file.pinned() {
                Some(file) => &**file,
                None => &self.store.dir.open_file(name, ReadMode::Pread)?,
            },
            Original::Log { meta, file, .. } => {
                // The writer may be rewriting the preface, with a length that the copy does not reach.
                copy.append(&preface::encode(*meta))?;
                file
            }
        };
        for start in bytes.clone().step_by(COPY_BYTES as usize) {
            let end = bytes.end.min(start + COPY_BYTES);
            source.read_ahead(start..end);
            copy.append(&source.read(start..end)?)?;
            self.progress.copied_bytes += end - start;
            (self.observe)(self.progress);
        }
        copy.sync()
    }
}
