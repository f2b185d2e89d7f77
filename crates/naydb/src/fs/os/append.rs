//! Appends to a file on Linux: by system call, or into a part of it that is mapped ahead.
//!
//! A copy into a shared map is in the page cache at once, so it survives a killed process just as
//! a `write` does. But a map can report a full disk only by a signal. So its blocks are allocated
//! first, and only file systems that then overwrite them in place are mapped, or allocated
//! ahead at all.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memmap2::{Advice, MmapOptions, MmapRaw};
use parking_lot::Mutex;
use rustix::fs::{self, FallocateFlags};
use rustix::process::{Resource, getrlimit};

use super::map_budget::MapPermit;
use crate::fs::WriteFile;

/// ext4 and tmpfs. Btrfs and ZFS always copy on write, and XFS does once `cp` has cloned the file.
const OVERWRITES_IN_PLACE: [u32; 2] = [0xEF53, 0x0102_1994];
/// A smaller map costs more system calls than it saves.
const MIN_MAP_BYTES: u64 = 64 << 10;

pub(super) struct AppendFile {
    file: File,
    end: Mutex<End>,
}

#[derive(Default)]
struct End {
    len: u64,
    /// The map, and the offset in the file at which it starts.
    map: Option<(MmapRaw, u64, MapPermit)>,
}

impl From<File> for AppendFile {
    /// `file` must be empty.
    fn from(file: File) -> Self {
        let end = Mutex::default();
        Self { file, end }
    }
}

impl WriteFile for AppendFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let End { len, map } = &mut *self.end.lock();
        let new_len = *len + bytes.len() as u64;
        match map {
            Some((map, start, _)) if new_len - *start <= map.len() as u64 => {
                // SAFETY: the bytes end within the map, which is writable, and to which no
                // reference exists. The lock keeps out other threads. Other programs must not
                // truncate the file, which `ReadMode::Mmap` documents.
                unsafe {
                    let place = map.as_mut_ptr().add((*len - *start) as usize);
                    place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                }
            }
            _ => self.file.write_all_at(bytes, *len)?,
        }
        *len = new_len;
        Ok(())
    }

    fn overwrite(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        *self.end.lock() = End { len, map: None };
        WriteFile::truncate(&self.file, len)
    }

    fn sync(&self) -> io::Result<()> {
        // Each synced page would fault on its next use, which costs more than a `write`.
        let map = self.end.lock().map.take();
        drop(map);
        WriteFile::sync(&self.file)
    }

    fn allocate_ahead(&self, bytes: u64) {
        let _ = self.allocate(self.end.lock().len, bytes);
    }

    fn map_ahead(&self, bytes: u64) {
        let end = &mut *self.end.lock();
        end.map = None;
        if bytes >= MIN_MAP_BYTES
            && let Some(permit) = MapPermit::new(bytes)
            && let Ok(map) = self.map(end.len, bytes)
        {
            end.map = Some((map, end.len, permit));
        }
    }
}

impl AppendFile {
    fn allocate(&self, start: u64, bytes: u64) -> io::Result<()> {
        let disk = fs::fstatfs(&self.file)?;
        // Allocating past `ulimit -f` raises a signal, though the records may never get that far.
        let size_limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        if !OVERWRITES_IN_PLACE.contains(&(disk.f_type as u32)) || start + bytes > size_limit {
            return Err(io::ErrorKind::Unsupported.into());
        }
        fs::fallocate(&self.file, FallocateFlags::empty(), start, bytes).map_err(Into::into)
    }

    fn map(&self, start: u64, bytes: u64) -> io::Result<MmapRaw> {
        self.allocate(start, bytes)?;
        let mut options = MmapOptions::new();
        let map = options
            .offset(start)
            .len(bytes as usize)
            .map_raw(&self.file)?;
        // This takes every page fault now, and gives an error where one would raise a signal.
        map.advise(Advice::PopulateWrite)?;
        Ok(map)
    }
}
