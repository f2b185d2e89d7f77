//! What a live log has gained since an earlier copy of it, as a log of its own.
//!
//! An active log can hold a whole write buffer, and differs at each backup. With its tail apart, the rest
//! is a file that the last backup has already. The tail's records must be written afresh, since their
//! checksums depend on their log and their offset.

use std::sync::Arc;

use crate::base::encoding::Format;
use crate::base::error::{Error, Result};
use crate::base::options::{Options, ReadMode};
use crate::base::write::Write;
use crate::engine::capture::Capture;
use crate::fs::{Directory, FileName, InFile};
use crate::tools::verify::verify_log;
use crate::wal::{Log, LogMeta, LogReader, WriteBatch};

/// Each backup writes the whole tail again. Once that exceeds this part of the rest, the log is copied in
/// one piece, which later backups can then link.
const MAX_TAIL_PART: u64 = 4;

pub(super) struct LogTail {
    /// Of the whole log.
    meta: LogMeta,
    file: Arc<InFile>,
    start: u64,
}

impl LogTail {
    /// Ends the newest log of `capture` at the length that `copied_len` gives for it, if that is worthwhile.
    pub fn split_off(
        capture: &mut Capture,
        copied_len: impl FnOnce(LogMeta) -> Option<u64>,
    ) -> Option<Self> {
        let logs = &mut capture.manifest.logs;
        let newest = logs.iter().rposition(|it| it.record_bytes() > 0)?;
        let (meta, (file, may_change)) = (logs[newest], capture.logs[newest].clone());
        let start = copied_len(meta).filter(|_| may_change && meta.format == Format::CURRENT)?;
        if !(start + 1..=start + start / MAX_TAIL_PART).contains(&meta.synced_len) {
            return None;
        }
        // Any later log is empty.
        logs.truncate(newest + 1);
        capture.logs.truncate(newest + 1);
        logs[newest].synced_len = start;
        Some(Self { meta, file, start })
    }

    pub fn bytes(&self) -> u64 {
        self.meta.synced_len - self.start
    }

    /// Writes it as the durable log `number`, and verifies that.
    pub fn write(&self, to: &Directory, number: u64, options: &Options) -> Result<LogMeta> {
        let records = self.file.read(self.start..self.meta.synced_len)?;
        let mut reader = LogReader::new(self.file.path(), self.meta, self.start, &records);
        let (log, mut writes) = (Log::create(to, number, options)?, WriteBatch::default());
        while let Some(batch) = reader.next_batch()? {
            for (keyspace, entry) in batch.writes {
                let pushed = writes.push(keyspace, Write::of(entry));
                pushed.map_err(|_| Error::out_of_memory(to.path()))?;
            }
            log.append(&mut writes, batch.first_seq, 0)?;
            writes.clear();
        }
        let meta = log.finish()?;
        verify_log(meta, &to.open_file(FileName::Log(number), ReadMode::Pread)?)?;
        Ok(meta)
    }
}
