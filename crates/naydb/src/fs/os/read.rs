//! Reads a real file, through a memory map or by system call.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

use super::map_budget::MapPermit;
use crate::base::options::ReadMode;
use crate::fs::ReadFile;

/// On 32 bits there are too few addresses to map tables.
const MAPS_TABLES: bool = usize::BITS >= 64;

/// Linux cuts one hint down to the device's read-ahead window, which is 128 KiB by default.
const HINT_BYTES: u64 = 128 << 10;

pub(super) fn reader_of(file: File, mode: ReadMode) -> io::Result<Box<dyn ReadFile>> {
    let size = file.metadata()?.len();
    if mode == ReadMode::Mmap
        && MAPS_TABLES
        && let Some(map) = Map::new(&file, size)
    {
        return Ok(Box::new(MappedFile(Arc::new(map))));
    }
    #[cfg(any(target_os = "android", target_os = "linux"))]
    let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
    Ok(Box::new(PlainFile { file, size }))
}

struct PlainFile {
    file: File,
    size: u64,
}

impl ReadFile for PlainFile {
    fn size(&self) -> u64 {
        self.size
    }

    #[cfg(unix)]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let read = std::os::windows::fs::FileExt::seek_read(&self.file, buffer, offset)?;
            if read == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            buffer = &mut buffer[read..];
            offset += read as u64;
        }
        Ok(())
    }

    fn mapped(&self) -> Option<Bytes> {
        None
    }

    fn read_ahead(&self, range: Range<u64>) {
        for (_offset, _len) in hints(range, self.size) {
            #[cfg(target_vendor = "apple")]
            let _ = rustix::fs::fcntl_rdadvise(&self.file, _offset, _len);
            #[cfg(any(target_os = "android", target_os = "linux"))]
            let _ = rustix::fs::fadvise(
                &self.file,
                _offset,
                _len.try_into().ok(),
                rustix::fs::Advice::WillNeed,
            );
        }
    }
}

struct Map {
    bytes: Mmap,
    _permit: MapPermit,
}

impl Map {
    fn new(file: &File, size: u64) -> Option<Self> {
        let _permit = MapPermit::new(size)?;
        // SAFETY: the mapped bytes must not change. Only finished tables are mapped, and no
        // store ever writes to one again. Other programs must leave the files alone, which
        // `ReadMode::Mmap` documents.
        let bytes = unsafe { Mmap::map(file) }.ok()?;
        // Otherwise a cold lookup would read the pages around its block too.
        #[cfg(unix)]
        let _ = bytes.advise(memmap2::Advice::Random);
        Some(Self { bytes, _permit })
    }
}

#[derive(Clone)]
struct MappedFile(Arc<Map>);

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl ReadFile for MappedFile {
    fn size(&self) -> u64 {
        self.as_ref().len() as u64
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|offset| self.as_ref().get(offset..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
    }

    fn mapped(&self) -> Option<Bytes> {
        Some(Bytes::from_owner(self.clone()))
    }

    fn read_ahead(&self, range: Range<u64>) {
        let map = &self.0.bytes;
        for (offset, len) in hints(range, self.size()) {
            let (offset, len) = (offset as usize, len as usize);
            #[cfg(unix)]
            let _ = map.advise_range(memmap2::Advice::WillNeed, offset, len);
            #[cfg(windows)]
            super::win32::prefetch(&map[offset..][..len]);
        }
    }

    #[cfg(target_os = "linux")]
    fn populate(&self) -> io::Result<bool> {
        use memmap2::Advice::{HugePage, NoHugePage, PopulateRead, Random, Sequential};
        use rustix::io::Errno;
        let map = &self.0.bytes;
        // A map that is advised as random is read one page at a time. The advice of huge pages
        // overrides that only from Linux 5.18.
        let _ = map.advise(Sequential);
        let _ = map.advise(HugePage);
        let populated = map.advise(PopulateRead);
        // A later lookup in a part that has been evicted must read one page, and not 2 MiB.
        let _ = map.advise(NoHugePage);
        let _ = map.advise(Random);
        match populated {
            // Linux before 5.14.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(false),
            // The call gives this error where a read of the map would have raised a signal.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::FAULT) => Err(
                io::Error::other("the file was cut short, or its device failed"),
            ),
            populated => populated.map(|()| true),
        }
    }
}

/// The part of `range` within a file of `size`, as offsets and lengths that a hint can carry.
fn hints(range: Range<u64>, size: u64) -> impl Iterator<Item = (u64, u64)> {
    let end = range.end.min(size);
    (range.start..end)
        .step_by(HINT_BYTES as usize)
        .map(move |offset| (offset, HINT_BYTES.min(end - offset)))
}
