//! One file of the damaged store, read as far as the device allows.

use std::path::PathBuf;

use super::report::{Damage, Loss};
use crate::base::error::{Error, Result};
use crate::base::options::ReadMode;
use crate::fs::{Directory, FileName};
use crate::table::PAGE_BYTES;
use crate::wal::MAX_LOG_BYTES;

pub(super) struct Source {
    pub path: PathBuf,
    /// A missing file has none, and a page that cannot be read is zeroes, which fail any checksum.
    pub bytes: Vec<u8>,
    /// Why some of the bytes could not be had.
    pub unread: Option<String>,
}

impl Source {
    pub fn read(dir: &Directory, name: FileName) -> Result<Self> {
        let mut source = Self {
            path: dir.path_of(name),
            bytes: Vec::new(),
            unread: None,
        };
        // A failure to open, such as a lack of permission, says nothing about the file's bytes.
        let file = match dir.open_file(name, ReadMode::Pread) {
            Err(Error::Damaged { problem, .. }) => {
                return Ok(Self {
                    unread: Some(problem.into()),
                    ..source
                });
            }
            file => file?,
        };
        // What follows in a longer log is padding, and may be more than memory holds.
        let len = match name {
            FileName::Log(_) => file.size().min(MAX_LOG_BYTES),
            _ => file.size(),
        };
        file.read_ahead(0..len);
        source.bytes = file.buffer_of(len)?;
        let page_bytes = PAGE_BYTES as usize;
        for (page, offset) in source
            .bytes
            .chunks_mut(page_bytes)
            .zip((0..).step_by(page_bytes))
        {
            if let Err(error) = file.read_into(page, offset) {
                page.fill(0);
                source.unread.get_or_insert_with(|| error.to_string());
            }
        }
        Ok(source)
    }

    pub fn damage(&self, offset: u64, problem: &str, loss: Loss) -> Damage {
        let problem = match &self.unread {
            None => problem.to_owned(),
            Some(cause) if self.bytes.is_empty() => cause.clone(),
            Some(cause) => format!("{problem} ({cause})"),
        };
        Damage {
            path: self.path.clone(),
            offset,
            problem,
            loss,
        }
    }

    /// Any error but [`Error::Damaged`] ends the repair.
    pub fn damage_from(&self, error: Error, loss: Loss) -> Result<Damage> {
        match error {
            Error::Damaged {
                offset, problem, ..
            } => Ok(self.damage(offset, problem, loss)),
            other => Err(other),
        }
    }
}
