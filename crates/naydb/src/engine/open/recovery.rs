//! Replays the logs into memtables. It changes nothing on disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::base::entry::SeqNo;
use crate::base::error::{Error, Malformed, Result};
use crate::base::options::{Options, ReadMode};
use crate::engine::state::{Memtables, fit_memtables};
use crate::fs::{Directory, FileName, InFile};
use crate::memtable::counted_bytes;
use crate::tree::manifest::Manifest;
use crate::wal::{LogMeta, LogReader, LoggedBatch, MAX_LOG_BYTES, preface};

/// What opening a store found in its logs, from [`Db::recovery`](crate::Db::recovery).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RecoveryReport {
    /// Batches read back from the logs.
    pub replayed_batches: u64,
    /// The torn end of a log, which had never been synced and was left out.
    pub dropped_log_bytes: u64,
}

/// What the logs have come to so far. A follower goes on from here at each refresh.
#[derive(Default)]
pub(super) struct Replay {
    pub memtables: Memtables,
    pub last_seq: SeqNo,
    pub buffered_bytes: usize,
    pub report: RecoveryReport,
    /// The number of the last write applied. The manifest's may be higher, so `last_seq` cannot show
    /// whether the batches are in order.
    applied_seq: SeqNo,
    /// How far each log has been read, by its id.
    positions: BTreeMap<u64, Position>,
}

struct Position {
    end: u64,
    /// The offset and the checksum of the last batch before `end`, if there is one.
    last_batch: Option<(u64, [u8; 4])>,
}

/// One log after a replay.
pub(super) struct ReplayedLog {
    /// Its `synced_len` is the end of the last record that counts.
    pub meta: LogMeta,
    /// The records at that end of which nothing says that they were synced.
    pub unsynced: Bytes,
}

/// Opens the manifest's logs, and returns them in its order.
pub(super) fn open_logs(dir: &Directory, manifest: &Manifest) -> Result<Vec<Arc<InFile>>> {
    // Newest first. If a writer has started on one, each older one is whole when we take its size.
    let open = |log: &LogMeta| dir.open_file(FileName::Log(log.number), ReadMode::Pread);
    let files = manifest
        .logs
        .iter()
        .rev()
        .map(|log| open(log).map(Arc::new));
    let mut files = files.collect::<Result<Vec<_>>>()?;
    files.reverse();
    Ok(files)
}

impl Replay {
    /// Whether the logs still hold all that has been replayed, so that a follower can go on from there.
    /// They do not after a flush, or if the store's files have been replaced by an older copy.
    pub fn can_go_on(&mut self, manifest: &Manifest, files: &[Arc<InFile>]) -> Result<bool> {
        self.positions.retain(|_, it| it.last_batch.is_some());
        for (id, Position { end, last_batch }) in &self.positions {
            let mut logs = manifest.logs.iter().zip(files);
            let (Some((log, file)), Some((offset, checksum))) =
                (logs.find(|it| it.0.id == *id), last_batch)
            else {
                return Ok(false);
            };
            if *end > readable_len(*log, file) || file.read(*offset..offset + 4)? != checksum {
                return Ok(false);
            }
        }
        // Only another history can have a batch with a number that was seen already.
        self.applied_seq = self.last_seq;
        Ok(!self.positions.is_empty())
    }

    /// Reads what is new in `files`, up to any gap in the sequence numbers. Also returns the damage
    /// that such a gap is, if what follows it was synced.
    pub fn read(
        &mut self,
        manifest: &Manifest,
        files: &[Arc<InFile>],
        options: &Options,
    ) -> Result<(Vec<ReplayedLog>, Option<Error>)> {
        fit_memtables(&mut self.memtables, manifest, options)?;
        self.last_seq = self.last_seq.max(manifest.last_seq);
        let (mut logs, mut gap, mut damage) = (Vec::<ReplayedLog>::new(), None, None);
        for (index, (&meta, file)) in manifest.logs.iter().zip(files).enumerate() {
            let known = self.positions.remove(&meta.id);
            let (start, mut last_batch) =
                known.map_or((meta.start(), None), |it| (it.end, it.last_batch));
            let (meta, bytes) = read_from(meta, file, start)?;
            let mut reader = LogReader::new(file.path(), meta, start, &bytes);
            let mut end = start;
            while gap.is_none() {
                let batch = reader.next_batch()?;
                end = batch.as_ref().map_or(reader.offset(), |batch| batch.offset);
                match batch {
                    Some(batch) if batch.leaves_gap_after(self.last_seq) => {
                        // What is missing would have been at the end of the log before.
                        let (file, offset) = match logs.last() {
                            Some(log) if end == meta.start() => {
                                (&files[index - 1], log.meta.synced_len)
                            }
                            _ => (file, end),
                        };
                        gap = Some(Malformed("the log was cut short").at(file.path(), offset));
                    }
                    Some(batch) if batch.is_before(self.applied_seq) => {
                        let problem = Malformed("the log's batches are out of order");
                        return Err(problem.at(file.path(), end));
                    }
                    Some(batch) => {
                        last_batch = Some((batch.offset, batch.checksum));
                        self.apply(manifest, batch)?;
                    }
                    None => break,
                }
            }
            if gap.is_some() && reader.was_synced(end) {
                damage.clone_from(&gap);
            }
            self.report.dropped_log_bytes += reader.written_after(end);
            self.positions.insert(meta.id, Position { end, last_batch });
            let synced = reader.synced_len().clamp(start, end);
            logs.push(ReplayedLog {
                meta: LogMeta {
                    synced_len: end,
                    ..meta
                },
                unsynced: bytes.slice((synced - start) as usize..(end - start) as usize),
            });
        }
        Ok((logs, damage))
    }

    fn apply(&mut self, manifest: &Manifest, batch: LoggedBatch<'_>) -> Result<()> {
        for (id, entry) in batch.writes {
            self.buffered_bytes += counted_bytes(entry);
            if manifest
                .keyspaces
                .get(&id)
                .is_some_and(|it| it.cleared_at < entry.seq)
            {
                self.memtables[&id].insert(entry)?;
            }
        }
        (self.applied_seq, self.last_seq) = (batch.last_seq, self.last_seq.max(batch.last_seq));
        self.report.replayed_batches += 1;
        Ok(())
    }
}

/// The log from `start` on, and its description with what its preface adds.
fn read_from(listed: LogMeta, file: &InFile, start: u64) -> Result<(LogMeta, Bytes)> {
    let meta = preface::check_file(listed, file)?;
    let records = start..readable_len(meta, file).max(start);
    if records.end > MAX_LOG_BYTES {
        return Err(Malformed("the log is longer than any that naydb writes")
            .at(file.path(), MAX_LOG_BYTES));
    }
    file.read_ahead(records.clone());
    Ok((meta, file.read(records)?.into()))
}

fn readable_len(log: LogMeta, file: &InFile) -> u64 {
    if log.is_final {
        file.size().min(log.synced_len)
    } else {
        file.size()
    }
}
