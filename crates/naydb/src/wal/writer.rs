//! Appends to a log and syncs it, sharing one sync among the threads that wait for it.

use std::sync::OnceLock;

use parking_lot::{FairMutex, Mutex};

use super::{HEADER_BYTES, LogMeta, LoggedWrite};
use crate::base::encoding::{Encode, Salt};
use crate::base::error::{Error, Result};
use crate::base::key::SeqNo;
use crate::fs::{Directory, FileName, OutFile};

/// A buffer that one large batch grew is cut back to this.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

pub(crate) struct Log {
    number: u64,
    file: OutFile,
    tail: Mutex<Tail>,
    /// Held for the whole of a sync, while appends go on. Fair, so that those whom a sync covered
    /// leave before the thread that made it can start another.
    syncing: FairMutex<()>,
    /// A failed write leaves half a record and a failed sync may have dropped the pages, so after
    /// either, nothing more is tried.
    failure: OnceLock<Error>,
}

struct Tail {
    len: u64,
    /// Where the last batch ends; only markers follow.
    batches_end: u64,
    synced_len: u64,
    record: Vec<u8>,
}

impl Log {
    /// Creates a log, and makes its name durable.
    pub fn create(dir: &Directory, number: u64) -> Result<Self> {
        let file = dir.create(FileName::Log(number))?;
        dir.sync()?;
        Ok(Self::new(
            file,
            LogMeta {
                number,
                synced_len: 0,
            },
        ))
    }

    /// Continues a log that is synced to its end.
    pub fn resume(dir: &Directory, meta: LogMeta) -> Result<Self> {
        Ok(Self::new(dir.append_to(FileName::Log(meta.number))?, meta))
    }

    fn new(file: OutFile, LogMeta { number, synced_len }: LogMeta) -> Self {
        let tail = Tail {
            len: synced_len,
            batches_end: synced_len,
            synced_len,
            record: Vec::new(),
        };
        Self {
            number,
            file,
            tail: Mutex::new(tail),
            syncing: FairMutex::new(()),
            failure: OnceLock::new(),
        }
    }

    /// How much has been written, synced or not.
    pub fn written_len(&self) -> u64 {
        self.tail.lock().len
    }

    /// Hands one batch to the operating system, after which it survives a killed process.
    pub fn append<'a>(
        &self,
        seq: SeqNo,
        writes: impl Iterator<Item = LoggedWrite<'a>>,
    ) -> Result<()> {
        let mut tail = self.tail.lock();
        self.write_record(&mut tail, |payload| {
            payload.varint(seq);
            for write in writes {
                payload.varint(write.keyspace << 1 | u64::from(write.value.is_some()));
                payload.sized(write.key);
                if let Some(value) = write.value {
                    payload.sized(value);
                }
            }
        })?;
        tail.batches_end = tail.len;
        Ok(())
    }

    /// Makes every batch appended before the call durable.
    pub fn sync(&self) -> Result<()> {
        let needed = self.tail.lock().batches_end;
        let _syncing = self.syncing.lock();
        // Whoever held the lock before may have covered our batch too.
        if self.tail.lock().synced_len >= needed {
            return Ok(());
        }
        self.sync_written()?;
        self.write_record(&mut self.tail.lock(), |_marker| ())
    }

    /// Syncs the log to its very end. No marker follows: the manifest takes the length instead.
    pub fn seal(&self) -> Result<LogMeta> {
        let _syncing = self.syncing.lock();
        Ok(LogMeta {
            number: self.number,
            synced_len: self.sync_written()?,
        })
    }

    fn sync_written(&self) -> Result<u64> {
        let (len, synced_len) = {
            let tail = self.tail.lock();
            (tail.len, tail.synced_len)
        };
        self.attempt(|file| {
            if len > synced_len {
                file.sync()
            } else {
                Ok(())
            }
        })?;
        self.tail.lock().synced_len = len;
        Ok(len)
    }

    fn write_record(&self, tail: &mut Tail, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let salt = Salt::new(self.number, tail.len);
        tail.record.clear();
        tail.record.resize(HEADER_BYTES, 0);
        fill(&mut tail.record);

        let (header, payload) = tail.record.split_at_mut(HEADER_BYTES);
        header[4..8].copy_from_slice(&salt.checksum(payload).to_le_bytes());
        header[8..12].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        header[12..].copy_from_slice(&tail.synced_len.to_le_bytes());
        salt.seal(header);

        self.attempt(|file| file.append(&tail.record))?;
        tail.len += tail.record.len() as u64;
        tail.record.clear();
        tail.record.shrink_to(KEPT_BUFFER_BYTES);
        Ok(())
    }

    fn attempt(&self, operation: impl FnOnce(&OutFile) -> Result<()>) -> Result<()> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        operation(&self.file).inspect_err(|error| {
            self.failure.get_or_init(|| error.clone());
        })
    }
}
