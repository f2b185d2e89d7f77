//! Writes an open store's manifests, and keeps room for one on a disk that fills up.

use std::io::ErrorKind;

use crate::base::error::Result;
use crate::base::options::ReadMode;
use crate::fs::{Directory, FileName};
use crate::tree::manifest::Manifest;

/// A file takes whole blocks.
const SLACK_BYTES: u64 = 8 << 10;

#[derive(Default)]
pub(super) struct ManifestFile {
    /// The size of the reserve file, once that has been looked at.
    reserve_bytes: Option<u64>,
}

impl ManifestFile {
    /// [`Manifest::write_draft`], giving up the reserve if the disk is full. Dropping or clearing a
    /// keyspace takes a manifest, and may be the only way to free some space.
    pub fn write_draft(&mut self, dir: &Directory, manifest: &Manifest) -> Result<u64> {
        match manifest.write_draft(dir) {
            Err(error) if is_full(error.io_kind()) && dir.free_bytes().is_some() => {
                self.reserve_bytes = Some(0);
                dir.remove(FileName::Reserve).map_err(|_| error)?;
                manifest.write_draft(dir)
            }
            written => written,
        }
    }

    /// Makes the reserve large enough for a manifest of `bytes`, if the disk has room to spare.
    pub fn keep_reserve(&mut self, dir: &Directory, bytes: u64) {
        let wanted = 2 * bytes + SLACK_BYTES;
        if dir.free_bytes().is_none_or(|free| free < 4 * wanted) {
            return;
        }
        let size_now = || {
            dir.open_file(FileName::Reserve, ReadMode::Pread)
                .map_or(0, |it| it.size())
        };
        if *self.reserve_bytes.get_or_insert_with(size_now) < bytes + SLACK_BYTES / 2 {
            dir.discard(FileName::Reserve);
            // Zeroes would take no room on a file system that compresses.
            let noise =
                (0..wanted / 8).flat_map(|word| ohbf::hash(&word.to_le_bytes()).to_le_bytes());
            let written = (dir.create(FileName::Reserve))
                .and_then(|file| file.append(&noise.collect::<Vec<_>>()));
            self.reserve_bytes = written.ok().map(|()| wanted);
        }
    }
}

fn is_full(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
