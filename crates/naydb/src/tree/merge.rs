//! The one loop that turns sorted entries into tables, for flush, compaction and repair.

use super::retention::Retention;
use super::run::Output;
use crate::base::entry::Entry;
use crate::base::error::Result;
use crate::structures::cursor::Entries;
use crate::table::TableSettings;

/// Writes what `retention` keeps of `input`, until that ends or `stop_before` says so of its next
/// key. It is asked once for each key, with the output so far, so a key's versions stay together.
pub(crate) fn merge(
    input: &mut impl Entries,
    mut retention: Retention,
    settings: TableSettings,
    output: &mut Output<'_>,
    mut stop_before: impl FnMut(&[u8], &Output<'_>) -> bool,
) -> Result<()> {
    let settings = TableSettings {
        base_seq: retention.base_seq,
        applied_seq: retention.applied_seq(),
        ..settings
    };
    while let Some(key) = input.key() {
        if retention.starts_key(key.key) && stop_before(key.key, output) {
            break;
        }
        if let Some(seq) = retention.keep(key)
            && let Some(entry) = input.entry()?
            && let Some(entry) = retention.expire(Entry { seq, ..entry })
        {
            output.add(entry, &settings)?;
        }
        input.advance()?;
    }
    output.end_table()
}
