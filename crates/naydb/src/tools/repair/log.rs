//! Copies the intact batches of the logs, those after any damage included.

use super::output::NewStore;
use super::report::{Loss, RepairReport};
use super::source::Source;
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::write::Write;
use crate::fs::{Directory, FileName};
use crate::tree::manifest::Manifest;
use crate::wal::{Log, LogMeta, LogReader, LoggedBatch, WriteBatch, preface};

/// Takes the logs oldest first. The copies get new sequence numbers, above those of all tables.
pub(super) struct LogCopier<'a> {
    from: &'a Directory,
    store: &'a NewStore,
    manifest: Option<&'a Manifest>,
    /// The new number of the last write copied.
    pub last_seq: SeqNo,
    /// The highest of the original numbers so far, and the number of the last write read. The manifest's
    /// may be higher than that.
    highest_seq: SeqNo,
    read_seq: SeqNo,
    /// Without a manifest, or after damage, a gap in the numbers tells nothing new.
    heeds_gaps: bool,
    /// A gap has shown that the rest is a torn end.
    is_torn: bool,
}

impl<'a> LogCopier<'a> {
    pub fn new(from: &'a Directory, store: &'a NewStore, manifest: Option<&'a Manifest>) -> Self {
        let durable_seq = manifest.map_or(0, |it| it.last_seq);
        Self {
            from,
            store,
            manifest,
            last_seq: durable_seq,
            highest_seq: durable_seq,
            read_seq: 0,
            heeds_gaps: manifest.is_some(),
            is_torn: false,
        }
    }

    /// Copies the first of `logs`, and returns the new log.
    pub fn copy_listed(&mut self, logs: &[LogMeta], report: &mut RepairReport) -> Result<LogMeta> {
        let source = Source::read(self.from, FileName::Log(logs[0].number))?;
        self.copy(&source, logs, report, drop)
    }

    /// `seen` is given the keyspace of each write.
    pub fn copy_unlisted(
        &mut self,
        number: u64,
        report: &mut RepairReport,
        seen: impl FnMut(KeyspaceId),
    ) -> Result<LogMeta> {
        let source = Source::read(self.from, FileName::Log(number))?;
        self.copy(
            &source,
            &[LogReader::guess_meta(number, &source.bytes)],
            report,
            seen,
        )
    }

    fn copy(
        &mut self,
        source: &Source,
        logs: &[LogMeta],
        report: &mut RepairReport,
        mut seen: impl FnMut(KeyspaceId),
    ) -> Result<LogMeta> {
        let (copy, damage_before) = (self.store.new_log()?, report.damage.len());
        // The note in the preface may have been all that told of synced records which are gone.
        if let Err(problem) = preface::check(logs[0], &source.bytes) {
            report
                .damage
                .push(source.damage(0, problem.0, Loss::AnyKey));
        }
        let mut reader = reader_of(source, logs[0]);
        let mut end = reader.offset();
        while !self.is_torn {
            let batch = match reader.next_batch() {
                Ok(Some(batch)) => batch,
                Ok(None) => {
                    end = reader.offset();
                    break;
                }
                Err(error) => {
                    let damage = source.damage_from(error, Loss::AnyKey)?;
                    (self.heeds_gaps, end) = (false, reader.end());
                    let has_more = reader.skip_damage(damage.offset);
                    report.damage.push(damage);
                    if has_more {
                        continue;
                    }
                    break;
                }
            };
            if self.heeds_gaps && batch.leaves_gap_after(self.highest_seq) {
                end = batch.offset;
                self.is_torn = !reader.was_synced(end) && !self.any_was_synced(&logs[1..])?;
                if self.is_torn {
                    break;
                }
                let problem = "batches are missing before this one";
                report
                    .damage
                    .push(source.damage(end, problem, Loss::AnyKey));
            }
            if self.heeds_gaps && batch.is_before(self.read_seq) {
                let problem = "this batch is out of order";
                let damage = source.damage(batch.offset, problem, Loss::AnyKey);
                report.damage.push(damage);
            }
            for (keyspace, _) in batch.writes.clone() {
                report.entries += 1;
                seen(keyspace);
            }
            self.append(batch, &copy)?;
        }

        let rest = reader.end().saturating_sub(end);
        let is_unreported = source.bytes.is_empty() && report.damage.len() == damage_before;
        // What could not be read may have been synced, and said so.
        if source.unread.is_some() && (rest > 0 || is_unreported) {
            report
                .damage
                .push(source.damage(end, "the log ends early", Loss::AnyKey));
            self.heeds_gaps = false;
        } else {
            report.dropped_log_bytes += reader.written_after(end);
        }
        copy.finish()
    }

    fn append(&mut self, batch: LoggedBatch<'_>, copy: &Log) -> Result<()> {
        (self.read_seq, self.highest_seq) = (batch.last_seq, self.highest_seq.max(batch.last_seq));
        let (mut kept, first_seq) = (WriteBatch::default(), self.last_seq + 1);
        for (id, entry) in batch.writes {
            // Its new number would bring a write back that a clear has made void.
            let keyspace = self.manifest.and_then(|it| it.keyspaces.get(&id));
            if keyspace.is_none_or(|it| it.cleared_at < entry.seq) {
                let pushed = kept.push(id, Write::of(entry));
                pushed.map_err(|_| Error::out_of_memory(self.from.path()))?;
                self.last_seq += 1;
            }
        }
        if self.last_seq < first_seq {
            return Ok(());
        }
        copy.append(&mut kept, first_seq, 0)
    }

    fn any_was_synced(&self, logs: &[LogMeta]) -> Result<bool> {
        for &log in logs {
            let source = Source::read(self.from, FileName::Log(log.number))?;
            if reader_of(&source, log).was_synced(log.start()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// If the preface is damaged, the id in `log` still verifies the records.
fn reader_of(source: &Source, log: LogMeta) -> LogReader<'_> {
    let log = preface::check(log, &source.bytes).unwrap_or(log);
    let records = source.bytes.get(log.start() as usize..).unwrap_or_default();
    LogReader::new(&source.path, log, log.start(), records)
}
