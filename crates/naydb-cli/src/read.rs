//! `naydb get`, `scan` and `export`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::ops::Bound;

use anyhow::Result;
use clap::Args;
use naydb::{DEFAULT_KEYSPACE, Key, Value};

use crate::output::{self, Out, Style, counted, show, write_json};
use crate::record::Record;
use crate::spelling::Spelling;
use crate::store::{AnyKeyspace, Dir, OneKeyspace};

/// Print a key's value; exit with 1 if it has none
#[derive(Args)]
#[command(after_help = "On a terminal, control bytes are escaped.

Examples:
  naydb get data user:1
  naydb get data --hex 00ff
  naydb get data logo --keyspace images --raw > logo.png")]
pub struct Get {
    #[command(flatten)]
    dir: Dir,
    /// The key to look up
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    /// Print exactly the value's bytes, with no newline and no escapes
    #[arg(long, conflicts_with = "json")]
    raw: bool,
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
        let Some(value) = self.keyspace.find(&self.dir.read()?)?.get(&key)? else {
            if io::stderr().is_terminal() {
                output::tell("not found");
            }
            return Ok(false);
        };
        self.style
            .print(&Record::new(&key, Some(&value), self.spelling), |out| {
                if self.raw {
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

Examples:
  naydb scan data --prefix user:
  naydb scan data --from a --to n --keys-only
  naydb scan data --reverse --limit 1 --json"
)]
pub struct Scan {
    #[command(flatten)]
    dir: Dir,
    /// Only keys that start with this
    #[arg(short, long, allow_negative_numbers = true, conflicts_with_all = ["from", "to"])]
    prefix: Option<OsString>,
    /// Only this key and greater ones
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<OsString>,
    /// Only keys less than this one
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<OsString>,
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

impl Scan {
    pub fn run(self) -> Result<()> {
        let bytes = |key: &Option<OsString>| {
            key.as_ref()
                .map(|key| self.spelling.argument(key))
                .transpose()
        };
        let from = bytes(&self.from)?.map_or(Bound::Unbounded, Bound::Included);
        let to = bytes(&self.to)?.map_or(Bound::Unbounded, Bound::Excluded);
        let keyspace = self.keyspace.find(&self.dir.read()?)?;
        let entries = match bytes(&self.prefix)? {
            Some(prefix) => keyspace.prefix(prefix),
            None => keyspace.range((from, to)),
        };
        output::print(|out| {
            if self.reverse {
                self.write(out, entries.rev())
            } else {
                self.write(out, entries)
            }
        })
    }

    fn write(
        &self,
        out: &mut Out,
        entries: impl Iterator<Item = naydb::Result<(Key, Value)>>,
    ) -> Result<()> {
        for entry in entries.take(self.limit.unwrap_or(usize::MAX)) {
            let (key, value) = entry?;
            let value = (!self.keys_only).then_some(&*value);
            if self.style.json {
                write_json(out, &Record::new(&key, value, self.spelling))?;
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
#[command(after_help = "Examples:
  naydb export data > data.jsonl
  naydb export data --keyspace users | naydb import other - --keyspace people")]
pub struct Export {
    #[command(flatten)]
    dir: Dir,
    #[command(flatten)]
    keyspace: AnyKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    /// Accepted for uniformity: the output is JSON anyway
    #[arg(long, hide = true)]
    json: bool,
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
                for entry in keyspace.iter() {
                    let (key, value) = entry?;
                    let record = Record::new(&key, Some(&value), self.spelling);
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
