//! Writes a sorted file straight into tables, so that all of it is stored or none.

use std::iter;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use naydb::{Error, Keyspace};

use super::load::{self, Loaded, NOTHING_STORED};
use super::source::{Record, Source};
use crate::output::spinner;
use crate::store::{Dir, first_failure};

/// `ttl` is for the records that have no deadline.
pub fn ingest(
    source: &mut dyn Source,
    dir: &Dir,
    keyspace: &str,
    ttl: Option<Duration>,
) -> Result<Loaded> {
    let (Some(first), db) = load::start(source, dir)? else {
        return Ok(Loaded::default());
    };
    let _spinner = spinner("importing");
    let copied = db
        .keyspace(first.keyspace.as_deref().unwrap_or(keyspace))
        .map_err(Into::into)
        .and_then(|target| copy(first, source, &target, keyspace, ttl));
    let loaded = match copied.map_err(first_failure) {
        Ok(loaded) => loaded,
        Err(error) if db.stats().upkeep.halted => {
            bail!("{error:#}. The store has all of the records or none.")
        }
        Err(error) => bail!("{error:#}. {NOTHING_STORED}"),
    };
    db.wait_for_compaction()
        .map_err(|error| anyhow!("{error}. All records were stored."))?;
    Ok(loaded)
}

/// Records that name no keyspace belong in `unnamed`.
fn copy(
    first: Record,
    source: &mut dyn Source,
    target: &Keyspace,
    unnamed: &str,
    ttl: Option<Duration>,
) -> Result<Loaded> {
    let (mut loaded, mut line) = (Loaded::default(), 0);
    let rest = iter::from_fn(|| source.next_record().transpose());
    let records = iter::once(Ok(first)).chain(rest).map(|record| {
        let record = record?;
        line = record.line;
        loaded.records += 1;
        loaded.expired += u64::from(record.has_expired());
        ensure!(
            record.keyspace.as_deref().unwrap_or(unnamed) == target.name(),
            "line {line} is for a second keyspace, and --sorted fills only one"
        );
        Ok(record.or_ttl(ttl))
    });
    match target.try_ingest(records) {
        Ok(()) => Ok(loaded),
        Err(error) if matches!(error.downcast_ref(), Some(Error::InvalidArgument { .. })) => {
            bail!("line {line}: {error}; sort by the keys' bytes, or leave out --sorted")
        }
        Err(error) => Err(error),
    }
}
