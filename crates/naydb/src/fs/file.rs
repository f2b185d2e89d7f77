//! Open files, with errors that say which file failed.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{ReadFile, WriteFile};
use crate::base::error::{Error, Malformed, Result};

pub(crate) struct OutFile {
    file: Box<dyn WriteFile>,
    path: PathBuf,
}

impl OutFile {
    pub(super) fn new(file: Box<dyn WriteFile>, path: PathBuf) -> Self {
        Self { file, path }
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let written = self.file.append(bytes);
        written.map_err(|cause| Error::io("write", &self.path, cause))
    }

    pub fn overwrite(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let written = self.file.overwrite(offset, bytes);
        written.map_err(|cause| Error::io("write", &self.path, cause))
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        let cut = self.file.truncate(len);
        cut.map_err(|cause| Error::io("truncate", &self.path, cause))
    }

    pub fn allocate_ahead(&self, bytes: u64) {
        self.file.allocate_ahead(bytes);
    }

    pub fn map_ahead(&self, bytes: u64) {
        self.file.map_ahead(bytes);
    }

    pub fn sync(&self) -> Result<()> {
        let synced = self.file.sync();
        synced.map_err(|cause| Error::io("sync", &self.path, cause))
    }
}

pub(crate) struct InFile {
    file: Box<dyn ReadFile>,
    path: PathBuf,
}

impl InFile {
    pub(super) fn new(file: Box<dyn ReadFile>, path: PathBuf) -> Self {
        Self { file, path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.file.size()
    }

    pub fn mapped(&self) -> Option<Bytes> {
        self.file.mapped()
    }

    pub fn read_ahead(&self, range: Range<u64>) {
        self.file.read_ahead(range);
    }

    /// Reads the whole file into the page cache, and waits for that.
    pub fn preload(&self) -> Result<()> {
        const PIECE_BYTES: u64 = 4 << 20;
        let populated = self.file.populate();
        if !populated.map_err(|cause| Error::io("read", &self.path, cause))? {
            for start in (0..self.size()).step_by(PIECE_BYTES as usize) {
                self.read_ahead(start..start + 2 * PIECE_BYTES);
                self.read(start..self.size().min(start + PIECE_BYTES))?;
            }
        }
        Ok(())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut buffer = self.buffer_of(range.end - range.start)?;
        self.read_into(&mut buffer, range.start)?;
        Ok(buffer)
    }

    /// A buffer of `len` zeroes, or an error if there is no memory for it.
    pub fn buffer_of(&self, len: u64) -> Result<Vec<u8>> {
        let out_of_memory = || Error::io("read", &self.path, ErrorKind::OutOfMemory.into());
        let len = usize::try_from(len).map_err(|_| out_of_memory())?;
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(len).map_err(|_| out_of_memory())?;
        buffer.resize(len, 0);
        Ok(buffer)
    }

    pub fn read_into(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file
            .read_at(buffer, offset)
            .map_err(|cause| match cause.kind() {
                ErrorKind::UnexpectedEof => {
                    Malformed("the file was cut short").at(&self.path, offset)
                }
                _ => Error::io("read", &self.path, cause),
            })
    }
}
