//! `naydb delete`, and what keeps a slip from emptying a keyspace. It syncs before it exits.

use std::ffi::OsString;
use std::ops::RangeBounds;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use naydb::Keyspace;
use naydb_text::excerpt;

use crate::output::Style;
use crate::range::{Range, RangeFlags};
use crate::record::{GivenRange, Record};
use crate::spelling::Spelling;
use crate::store::{Dir, OneKeyspace};

/// Remove a key, a range or a prefix; it is no error if nothing is there
#[derive(Args)]
#[command(override_usage = "naydb delete [OPTIONS] <DIR> <KEY|--prefix|--from|--to|--all>")]
#[command(group = ArgGroup::new("what").required(true).multiple(true)
    .args(["key", "prefix", "from", "to", "all"]))]
#[command(
    after_help = "A range goes at once, with one small write; `naydb compact` then frees its space.
`naydb scan` with the same options shows what would go. An empty prefix or bound is refused, and
so is a range that holds every key, unless you pass --force.

JSON fields: `key`, or for a range its prefix, from or to.

Examples:
  naydb delete data user:1
  naydb delete data --prefix session:
  naydb delete data --keyspace events --to 2030-01"
)]
pub struct Delete {
    #[command(flatten)]
    dir: Dir,
    /// The key to remove
    #[arg(allow_negative_numbers = true)]
    #[arg(conflicts_with_all = ["prefix", "from", "to", "all", "force"])]
    key: Option<OsString>,
    #[command(flatten)]
    range: RangeFlags,
    /// Remove the range even if that leaves no key
    #[arg(long)]
    force: bool,
    /// Remove every key of the keyspace
    #[arg(long, conflicts_with_all = ["prefix", "from", "to"])]
    all: bool,
    #[command(flatten)]
    keyspace: OneKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
}

impl Delete {
    pub fn run(self) -> Result<()> {
        let Some(key) = &self.key else {
            return self.delete_range();
        };
        let key = self.spelling.argument(key)?;
        let keyspace = self.keyspace.find(&self.dir.change()?)?;
        // A key whose table is damaged can still be deleted.
        if key.contains(&b'\\') && matches!(keyspace.contains_key(&key), Ok(false)) {
            self.spelling.warn_of_escapes(&key);
        }
        keyspace.delete(&key)?;
        keyspace.sync()?;
        self.style
            .print(&Record::new(&key, None, self.spelling), |_| Ok(()))
    }

    fn delete_range(&self) -> Result<()> {
        let range = self.range.parse(self.spelling)?;
        check_bounds(&range)?;
        let keyspace = self.keyspace.find(&self.dir.change()?)?;
        if self.all {
            keyspace.clear()?;
        } else {
            ensure!(
                self.force || !holds_every_key(&range, &keyspace)?,
                "this range holds every key of keyspace {}, so nothing was deleted; pass --force \
                 if you mean that",
                excerpt(keyspace.name())
            );
            keyspace.delete_range(range.bounds())?;
            keyspace.sync()?;
        }
        self.style
            .print(&GivenRange::new(&range, self.spelling), |_| Ok(()))
    }
}

fn check_bounds(Range { prefix, from, to }: &Range) -> Result<()> {
    for (flag, key) in [("--prefix", prefix), ("--from", from), ("--to", to)] {
        ensure!(
            key.as_ref().is_none_or(|key| !key.is_empty()),
            "{flag} is empty, as from a variable that is not set, so nothing was deleted; leave a \
             bound out for an open end, or pass --all for every key"
        );
    }
    if let (Some(from), Some(to)) = (from, to) {
        ensure!(
            from < to,
            "--from does not sort before --to, so nothing was deleted; keys sort by their bytes, \
             and --to is excluded"
        );
    }
    Ok(())
}

fn holds_every_key(range: &Range, keyspace: &Keyspace) -> Result<bool> {
    let mut keys = keyspace.iter().keys();
    let Some(first) = keys.next().transpose()? else {
        return Ok(false);
    };
    let last = keys.next_back().transpose()?.unwrap_or(first.clone());
    let bounds = range.bounds();
    Ok(bounds.contains(&first.to_vec()) && bounds.contains(&last.to_vec()))
}
