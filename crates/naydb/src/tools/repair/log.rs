//! Copies the intact batches of one log, those after any damage included.

use super::output::Output;
use super::report::{Loss, RepairReport};
use super::source::Source;
use crate::base::error::Result;
use crate::base::key::KeyspaceId;
use crate::fs::{Directory, FileName};
use crate::wal::{LogMeta, LogReader};

/// Returns the new log. `seen` is given the keyspace of each write.
pub(super) fn copy(
    from: &Directory,
    meta: LogMeta,
    output: &Output,
    report: &mut RepairReport,
    mut seen: impl FnMut(KeyspaceId),
) -> Result<LogMeta> {
    let source = Source::read(from, FileName::Log(meta.number))?;
    let mut reader = LogReader::new(&source.path, meta, &source.bytes);
    let copy = output.new_log()?;
    loop {
        match reader.next_batch() {
            Ok(Some(batch)) => {
                report.entries += batch.writes.len() as u64;
                batch.writes.iter().for_each(|write| seen(write.keyspace));
                copy.append(batch.seq, batch.writes.into_iter())?;
            }
            Ok(None) => {
                let rest = source.bytes.len() as u64 - reader.offset();
                // What could not be read may have been synced, and said so.
                if source.unread.is_some() && (rest > 0 || source.bytes.is_empty()) {
                    report.damage.push(source.damage(
                        reader.offset(),
                        "the log ends early",
                        Loss::AnyKey,
                    ));
                } else {
                    report.dropped_log_bytes += rest;
                }
                break;
            }
            Err(error) => {
                let damage = source.damage_from(error, Loss::AnyKey)?;
                let goes_on = reader.skip_damage(damage.offset);
                report.damage.push(damage);
                if !goes_on {
                    break;
                }
            }
        }
    }
    copy.seal()
}
