//! `naydb get`, `scan` and `export`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use naydb::{DEFAULT_KEYSPACE, Key, Value};

use crate::expiry::show_deadline;
use crate::output::{self, Out, Style, counted, show, write_json};
use crate::range::RangeFlags;
use crate::record::Record;
use crate::spelling::Spelling;
use crate::store::{AnyKeyspace, Dir, OneKeyspace};

/// Print a key's value; exit with 1 if it has none
#[derive(Args)]
#[command(
    after_help = "On a terminal, control bytes are escaped. A pipe or file gets the value's own bytes and a newline.

JSON fields: `key`, `value`. Nothing is printed for an absent key.

A value that expires also has the field naydb_deadline.

Examples:
  naydb get data user:1
  naydb get data --hex 00ff
  naydb get data logo --keyspace images --raw > logo.png"
)]
pub struct Get {
    #[command(flatten)]
    dir: Dir,
    /// The key to look up
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    /// Print exactly the value's bytes, with no newline and no escapes
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// Print when the value expires, in UTC, or `never`
    #[arg(long, conflicts_with = "raw")]
    deadline: bool,
    #[command(flatten)]
    keyspace: OneKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
}

impl Get {
    /// Whether the key was found.
    pub fn run(self) -> Result<bool> {
        let key = self.spelling.argument(&self.key)?;
        let keyspace = self.keyspace.find(&self.dir.read()?)?;
        // Asked second, it would say "none" of a value that expired in between.
        let deadline = keyspace.deadline(&key)?;
        let Some(value) = keyspace.get(&key)? else {
            if io::stderr().is_terminal() {
                output::tell("not found");
            }
            self.spelling.warn_of_escapes(&key);
            return Ok(false);
        };
        let record = Record::new(&key, Some(&value), self.spelling).until(deadline);
        self.style.print(&record, |out| {
            if self.deadline {
                writeln!(out, "{}", deadline.map_or("never".into(), show_deadline))
            } else if self.raw {
                out.write_all(&value)
            } else if self.spelling.hex || io::stdout().is_terminal() {
                writeln!(out, "{}", show(&value, self.spelling))
            } else {
                out.write_all(&value)?;
                writeln!(out)
            }
        })?;
        Ok(true)
    }
}

/// List keys and values in key order
#[derive(Args)]
#[command(
    after_help = "Each line is a key, a tab and a value, with control bytes escaped.

JSON fields, in one object a line: `key`, `value`.

A value that expires also has the field naydb_deadline.

Examples:
  naydb scan data --prefix user:
  naydb scan data --from a --to n --keys-only
  naydb scan data --reverse --limit 1 --json"
)]
pub struct Scan {
    #[command(flatten)]
    dir: Dir,
    #[command(flatten)]
    range: RangeFlags,
    /// Start with the greatest key
    #[arg(short, long)]
    reverse: bool,
    /// Stop after this many keys
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Leave the values out
    #[arg(long)]
    keys_only: bool,
    #[command(flatten)]
    keyspace: OneKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
}

/// A key, with its value and deadline unless only keys were asked for.
type ScanRow = (Key, Option<Value>, Option<SystemTime>);

impl Scan {
    pub fn run(self) -> Result<()> {
        let range = self.range.parse(self.spelling)?;
        let keyspace = self.keyspace.find(&self.dir.read()?)?;
        let rows = range.scan(&keyspace);
        output::print(|out| {
            if self.keys_only {
                return self.write(out, rows.keys().map(|key| Ok((key?, None, None))));
            }
            let entries = rows.entries();
            self.write(
                out,
                entries.map(|entry| entry.map(|it| (it.key, Some(it.value), it.deadline))),
            )
        })
    }

    fn write(
        &self,
        out: &mut Out,
        mut rows: impl DoubleEndedIterator<Item = naydb::Result<ScanRow>>,
    ) -> Result<()> {
        for _ in 0..self.limit.unwrap_or(usize::MAX) {
            let row = if self.reverse {
                rows.next_back()
            } else {
                rows.next()
            };
            let Some((key, value, deadline)) = row.transpose()? else {
                break;
            };
            let value = value.as_deref();
            if self.style.json {
                write_json(
                    out,
                    &Record::new(&key, value, self.spelling).until(deadline),
                )?;
            } else if let Some(value) = value {
                writeln!(
                    out,
                    "{}\t{}",
                    show(&key, self.spelling),
                    show(value, self.spelling)
                )?;
            } else {
                writeln!(out, "{}", show(&key, self.spelling))?;
            }
        }
        Ok(())
    }
}

/// Print every record as JSON Lines, which `import` reads back byte for byte
#[derive(Args)]
#[command(
    after_help = "A value that expires has its deadline in the field naydb_deadline.

A record outside the default keyspace names its own, and goes there whatever `import --keyspace`
says. With --keyspace the name is left out, so the records can go anywhere.

Examples:
  naydb export data > data.jsonl
  naydb export data --keyspace users | naydb import other - --keyspace people"
)]
pub struct Export {
    #[command(flatten)]
    dir: Dir,
    #[command(flatten)]
    keyspace: AnyKeyspace,
    #[command(flatten)]
    spelling: Spelling,
}

impl Export {
    pub fn run(self) -> Result<()> {
        const RECORDS_PER_UPDATE: u64 = 10_000;
        let keyspaces = self.keyspace.find(&self.dir.read()?)?;
        // On one terminal, the spinner would overwrite the records.
        let progress = (!io::stdout().is_terminal()).then(|| output::spinner("exporting"));
        let mut records = 0;
        output::print(|out| {
            for keyspace in &keyspaces {
                // The export of one keyspace names none, so that it can be imported into any.
                let named = self.keyspace.name.is_none() && keyspace.name() != DEFAULT_KEYSPACE;
                let mut cursor = keyspace.cursor();
                while cursor.next()?.is_some() {
                    let deadline = cursor.deadline();
                    let Some((key, value)) = cursor.current()? else {
                        continue;
                    };
                    let record = Record::new(key, Some(value), self.spelling).until(deadline);
                    write_json(out, &record.in_keyspace(named.then(|| keyspace.name())))?;
                    records += 1;
                    if let (Some(progress), 0) = (&progress, records % RECORDS_PER_UPDATE) {
                        progress.set_message(counted(records, "record"));
                    }
                }
            }
            Ok(())
        })
    }
}
