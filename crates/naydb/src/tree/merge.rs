//! The one loop that turns sorted entries into tables, for flush, compaction and repair.

use super::retention::Retention;
use super::run::Output;
use crate::base::entry::{Entry, Kind};
use crate::base::error::Result;
use crate::base::options::Compression;
use crate::structures::cursor::Entries;
use crate::table::TableSettings;

/// Writes what `retention` keeps of `input`, until that ends or `stop_before` says so of its next
/// key. It is asked once for each key, with the output so far, so a key's versions stay together.
pub(crate) fn merge(
    input: &mut impl Entries,
    mut retention: Retention<'_>,
    settings: TableSettings,
    output: &mut Output<'_>,
    mut stop_before: impl FnMut(&[u8], &Output<'_>) -> bool,
) -> Result<()> {
    let settings = TableSettings {
        base_seq: retention.base_seq,
        applied_seq: retention.applied_seq(),
        ..settings
    };
    // A value that the same dictionary has encoded is copied as it is.
    let dictionary_id =
        (settings.compression == Compression::Tokens).then(|| settings.codec.dictionary_id());
    while let Some(key) = input.key() {
        if retention.starts_key(key.key) && stop_before(key.key, output) {
            break;
        }
        let deadline = (key.kind == Kind::ExpiringValue).then(|| input.deadline());
        let verdict = retention.judge(key, deadline.flatten());
        if let Some(seq) = verdict.tombstone {
            let (kind, entry) = (Kind::Tombstone, key.with_value(&[]));
            output.add(Entry { seq, kind, ..entry }, &settings)?;
        }
        // A large value is read only here, once it is known to be kept.
        if let Some(seq) = verdict.entry {
            if input.is_value_far() {
                input.read_value()?;
            }
            let encoded = dictionary_id.and_then(|id| input.encoded_value(id));
            if let Some((key, (encoding, value))) = input.key().zip(encoded) {
                output.add_encoded(
                    Entry {
                        seq,
                        ..key.with_value(value)
                    },
                    encoding,
                    &settings,
                )?;
            } else if let Some(entry) = input.entry()? {
                output.add(Entry { seq, ..entry }, &settings)?;
            }
        }
        input.advance()?;
    }
    output.end_table()
}
