//! A file that holds room for a manifest, in case another program fills the disk.

use std::io::ErrorKind;

use crate::base::error::Result;
use crate::base::options::ReadMode;
use crate::engine::disk::DiskBudget;
use crate::fs::{Directory, FileName};

#[derive(Default)]
pub(super) struct Reserve {
    /// The size of the reserve file, once that has been looked at.
    bytes: Option<u64>,
}

impl Reserve {
    /// Makes a file, giving up the reserve if the disk is full. Opening takes a log and a manifest,
    /// and dropping or clearing a keyspace, which may be the only way to free space, takes another.
    pub fn spend_on<T>(&mut self, dir: &Directory, make: impl Fn() -> Result<T>) -> Result<T> {
        match make() {
            Err(error) if is_full(error.io_kind()) && dir.free_bytes().is_some() => {
                self.bytes = Some(0);
                dir.remove(FileName::Reserve).map_err(|_| error)?;
                make()
            }
            made => made,
        }
    }

    /// Brings the reserve near its due size, if the disk has room to spare.
    pub fn keep(&mut self, dir: &Directory, budget: &DiskBudget<'_>) {
        let Some(wanted) = budget.for_reserve() else {
            return;
        };
        let size_now = || {
            dir.open_file(FileName::Reserve, ReadMode::Pread)
                .map_or(0, |it| it.size())
        };
        if !(wanted / 2..=2 * wanted).contains(self.bytes.get_or_insert_with(size_now)) {
            dir.discard(FileName::Reserve);
            // Zeroes would take no room on a file system that compresses.
            let noise =
                (0..wanted / 8).flat_map(|word| ohbf::hash(&word.to_le_bytes()).to_le_bytes());
            let written = dir
                .create(FileName::Reserve)
                .and_then(|file| file.append(&noise.collect::<Vec<_>>()));
            self.bytes = written.ok().map(|()| wanted);
        }
    }
}

fn is_full(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
