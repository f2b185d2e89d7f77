//! `naydb verify` and `compact`.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use naydb::{Keyspace, VerifyReport};
use serde::Serialize;
use serde_json::json;

use crate::output::{Style, counted, describe_torn_log, size, with_spinner};
use crate::settings::Changes;
use crate::store::{AnyKeyspace, Dir};

/// Check every checksum; exit with 2 if anything is damaged
#[derive(Args)]
#[command(
    after_help = "It stops at the first damage, names the file and exits with 2.

JSON fields: `keyspaces`, `tables`, `logs`, `entries` (in tables), `bytes`, `unknown_filter_tables`,
`dropped_log_bytes`.

Example:
  naydb verify data"
)]
pub struct Verify {
    #[command(flatten)]
    dir: Dir,
    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Verified {
    #[serde(flatten)]
    checked: VerifyReport,
    dropped_log_bytes: u64,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let db = self.dir.read()?;
        let report = Verified {
            checked: with_spinner("verifying", || Ok(db.verify()?))?,
            dropped_log_bytes: db.recovery().dropped_log_bytes,
        };
        self.style.print(&report, |out| {
            let checked = report.checked;
            writeln!(
                out,
                "ok: checked {} and {}, {} in all",
                counted(checked.tables, "table"),
                counted(checked.logs, "log"),
                size(checked.bytes),
            )?;
            if checked.unknown_filter_tables > 0 {
                let tables = counted(checked.unknown_filter_tables, "table");
                writeln!(out, "note: {tables} with a filter that is unknown here; only its checksum was checked")?;
            }
            describe_torn_log(report.dropped_log_bytes)
                .map_or(Ok(()), |note| writeln!(out, "note: {note}"))
        })
    }
}

/// Merge each keyspace into one run, dropping deleted and overwritten values
#[derive(Args)]
#[command(after_help = "JSON fields: `bytes_before`, `bytes_after`.

Examples:
  naydb compact data
  naydb compact data --keyspace users
  naydb compact data --compression zstd --bits-per-key 16")]
pub struct Compact {
    #[command(flatten)]
    dir: Dir,
    #[command(flatten)]
    keyspace: AnyKeyspace,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    changes: Changes,
}

impl Compact {
    pub fn run(self) -> Result<()> {
        let db = self.dir.change()?;
        let keyspaces = self.keyspace.find(&db)?;
        for keyspace in &keyspaces {
            self.changes.apply(&db, keyspace)?;
        }
        let before = db.total_disk_bytes();
        with_spinner("compacting", || {
            Ok(keyspaces.iter().try_for_each(Keyspace::compact)?)
        })?;
        let after = db.total_disk_bytes();
        self.style.print(
            &json!({ "bytes_before": before, "bytes_after": after }),
            |out| {
                writeln!(
                    out,
                    "compacted: {} before, {} after",
                    size(before),
                    size(after)
                )
            },
        )
    }
}
