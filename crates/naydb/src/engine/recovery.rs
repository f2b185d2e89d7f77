//! Replays the logs into memtables. It changes nothing on disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::state::{Memtables, expected_keys};
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::{Error, Malformed, Result};
use crate::base::options::{Options, ReadMode};
use crate::fs::{Directory, FileName, InFile};
use crate::memtable::{Memtable, counted_bytes};
use crate::tree::manifest::Manifest;
use crate::wal::{LogMeta, LogReader, LoggedBatch};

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
pub(super) struct Replay {
    pub memtables: Memtables,
    pub last_seq: SeqNo,
    pub buffered_bytes: usize,
    pub report: RecoveryReport,
    /// That of the last batch. The manifest's may be higher, so `last_seq` cannot show their order.
    applied_seq: SeqNo,
    /// How far each log has been read.
    offsets: BTreeMap<u64, u64>,
}

/// One log after a replay.
pub(super) struct ReplayedLog {
    /// It ends with the last record that counts.
    pub meta: LogMeta,
    /// The last part of that, of which nothing says that it was synced.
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
    pub fn new(manifest: &Manifest, options: &Options) -> Result<Self> {
        let keys = expected_keys(options, manifest.keyspaces.len());
        let mut memtables = Memtables::new();
        for keyspace in &manifest.keyspaces {
            memtables.insert(keyspace.id, Memtable::new(manifest.last_seq, keys)?);
        }
        Ok(Self {
            memtables,
            last_seq: manifest.last_seq,
            buffered_bytes: 0,
            report: RecoveryReport::default(),
            applied_seq: 0,
            offsets: BTreeMap::new(),
        })
    }

    /// Reads what is new in `files`, up to any gap in the sequence numbers. Also returns the damage
    /// that such a gap is, if what follows it was synced.
    pub fn read(
        &mut self,
        manifest: &Manifest,
        files: &[Arc<InFile>],
    ) -> Result<(Vec<ReplayedLog>, Option<Error>)> {
        self.last_seq = self.last_seq.max(manifest.last_seq);
        let (mut logs, mut gap, mut damage) = (Vec::<ReplayedLog>::new(), None, None);
        for (index, (&meta, file)) in manifest.logs.iter().zip(files).enumerate() {
            let start = self.offsets.get(&meta.number).map_or(0, |&offset| offset);
            file.read_ahead(start..file.size());
            let bytes = Bytes::from(file.read(start..file.size().max(start))?);
            let mut reader = LogReader::new(file.path(), meta, start, &bytes);
            let mut end = start;
            while gap.is_none() {
                let batch = reader.next_batch()?;
                end = batch.as_ref().map_or(reader.offset(), |batch| batch.offset);
                match batch {
                    Some(batch) if batch.leaves_gap_after(self.last_seq) => {
                        // What is missing would have been at the end of the log before.
                        let (file, offset) = match logs.last() {
                            Some(log) if end == 0 => (&files[index - 1], log.meta.synced_len),
                            _ => (file, end),
                        };
                        gap = Some(Malformed("the log was cut short").at(file.path(), offset));
                    }
                    Some(batch) if batch.seq < self.applied_seq => {
                        let problem = Malformed("the log's batches are out of order");
                        return Err(problem.at(file.path(), end));
                    }
                    Some(batch) => self.apply(manifest, batch)?,
                    None => break,
                }
            }
            if gap.is_some() && reader.was_synced(end) {
                damage.clone_from(&gap);
            }
            self.report.dropped_log_bytes += reader.written_after(end);
            self.offsets.insert(meta.number, end);
            let synced = reader.synced_len().clamp(start, end);
            logs.push(ReplayedLog {
                meta: meta.ending_at(end),
                unsynced: bytes.slice((synced - start) as usize..(end - start) as usize),
            });
        }
        Ok((logs, damage))
    }

    fn apply(&mut self, manifest: &Manifest, batch: LoggedBatch<'_>) -> Result<()> {
        let seq = batch.seq;
        for write in batch.writes {
            let entry = Entry {
                key: write.key,
                seq,
                kind: write.kind,
                value: write.value,
            };
            self.buffered_bytes += counted_bytes(entry);
            let keyspace = manifest
                .keyspaces
                .binary_search_by_key(&write.keyspace, |it| it.id);
            if keyspace.is_ok_and(|index| manifest.keyspaces[index].cleared_at < seq) {
                self.memtables[&write.keyspace].insert(entry)?;
            }
        }
        (self.applied_seq, self.last_seq) = (seq, self.last_seq.max(seq));
        self.report.replayed_batches += 1;
        Ok(())
    }
}
