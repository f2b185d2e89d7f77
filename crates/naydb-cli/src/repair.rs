//! `naydb repair`.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use naydb::{Damage, Loss, RepairReport};
use naydb_text::{escape_controls, excerpt};
use serde::Serialize;

use crate::output::{
    Out, Style, counted, describe_torn_log, file_name, is_closed_pipe, number, show, with_spinner,
};
use crate::record::KeySpan;
use crate::spelling::Spelling;
use crate::store::Dir;

/// Copy what is readable of a damaged store into a new one, and say what was lost
#[derive(Args)]
#[command(
    after_help = "The original is never changed. Exits with 0 if the new store has everything, with 3 if it was made
but data may have been lost, and with 2 if it could not be made.

JSON fields: `path`, `complete` (nothing was lost), `keyspaces`, `entries`, `dropped_log_bytes`,
`damage`.
  A damaged place: `file`, `offset`, `problem`, `loss` (nothing, any_key, or keys with `keyspace`,
    `smallest_key`, `largest_key`)

Examples:
  naydb repair data repaired
  naydb repair data repaired --json | jq .complete"
)]
pub struct Repair {
    #[command(flatten)]
    dir: Dir,
    /// Where to put the new store; it must be new or empty
    #[arg(value_hint = clap::ValueHint::DirPath)]
    new_dir: PathBuf,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Report<'a> {
    path: Cow<'a, str>,
    complete: bool,
    keyspaces: u64,
    entries: u64,
    dropped_log_bytes: u64,
    damage: Vec<Place<'a>>,
}

/// A [`Damage`] with its keys spelled as in all other JSON of this command.
#[derive(Serialize)]
struct Place<'a> {
    file: Cow<'a, str>,
    offset: u64,
    problem: &'a str,
    #[serde(flatten)]
    loss: Lost<'a>,
}

#[derive(Serialize)]
#[serde(tag = "loss", rename_all = "snake_case")]
enum Lost<'a> {
    Nothing,
    Keys {
        keyspace: &'a str,
        #[serde(flatten)]
        span: KeySpan<'a>,
    },
    AnyKey,
}

impl Repair {
    /// Whether nothing was lost.
    pub fn run(self) -> Result<bool> {
        let outcome = with_spinner("repairing", || {
            Ok(naydb::repair(&self.dir.path, &self.new_dir)?)
        })?;
        let report = Report {
            path: self.new_dir.to_string_lossy(),
            complete: outcome.is_complete(),
            keyspaces: outcome.keyspaces as u64,
            entries: outcome.entries,
            dropped_log_bytes: outcome.dropped_log_bytes,
            damage: outcome
                .damage
                .iter()
                .map(|damage| self.place(damage))
                .collect(),
        };
        let printed = self.style.print(&report, |out| {
            for damage in &outcome.damage {
                self.write_damage(out, damage)?;
            }
            if let Some(note) = describe_torn_log(report.dropped_log_bytes) {
                writeln!(out, "note: {note}")?;
            }
            writeln!(
                out,
                "copied {} in {} to {}; {}",
                counted(report.entries, "entry"),
                counted(report.keyspaces, "keyspace"),
                escape_controls(&report.path),
                verdict(&outcome),
            )
        });
        match printed {
            // The exit status must tell of a loss even if nobody reads the report.
            Err(error) if !is_closed_pipe(&error) => Err(error),
            _ => Ok(report.complete),
        }
    }

    fn place<'a>(&self, damage: &'a Damage) -> Place<'a> {
        Place {
            file: file_name(&damage.path),
            offset: damage.offset,
            problem: &damage.problem,
            loss: match &damage.loss {
                Loss::Nothing => Lost::Nothing,
                Loss::Keys {
                    keyspace,
                    first,
                    last,
                    ..
                } => Lost::Keys {
                    keyspace,
                    span: KeySpan::new(first, last, self.spelling),
                },
                _ => Lost::AnyKey,
            },
        }
    }

    fn write_damage(&self, out: &mut Out, damage: &Damage) -> io::Result<()> {
        let (file, offset) = (file_name(&damage.path), number(damage.offset));
        writeln!(
            out,
            "{file}, offset {offset}: {}",
            escape_controls(&damage.problem)
        )?;
        match &damage.loss {
            Loss::Nothing => writeln!(out, "  rebuilt without loss"),
            Loss::Keys {
                keyspace,
                first,
                last,
                ..
            } => {
                let [first, last] = [first, last].map(|key| show(key, self.spelling));
                writeln!(
                    out,
                    "  at risk: keys {first} .. {last} in keyspace {}",
                    excerpt(keyspace)
                )
            }
            _ => writeln!(out, "  at risk: any key"),
        }
    }
}

fn verdict(outcome: &RepairReport) -> &'static str {
    if outcome.damage.is_empty() {
        "no damage was found"
    } else if outcome.is_complete() {
        "nothing was lost"
    } else {
        "keys at risk may be missing, stale or back after a delete"
    }
}
