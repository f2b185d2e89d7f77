//! `naydb checkpoint` and `backup`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use naydb::CopyProgress;
use naydb_text::escape_controls;
use serde::Serialize;

use crate::output::{Out, Style, size, spinner, with_spinner};
use crate::store::Dir;

/// Make a quick copy of the store, which shares its tables
#[derive(Args)]
#[command(
    after_help = "The copy opens as a store of its own. On the same file system its tables are hard links to the
store's, so it is quick and small, but one bad sector harms both. `naydb backup` guards against that.

The copy is in this release's format, even if the store is not. To be able to go back to an earlier
release, close the store and copy its directory instead.

JSON fields: `path`, `bytes`, `copied_bytes`, `linked_bytes`.

Example:
  naydb checkpoint data before-import"
)]
pub struct Checkpoint {
    #[command(flatten)]
    dir: Dir,
    /// Where to put the copy; it must be new or empty
    #[arg(value_hint = clap::ValueHint::DirPath)]
    new_dir: PathBuf,
    #[command(flatten)]
    style: Style,
}

impl Checkpoint {
    pub fn run(self) -> Result<()> {
        let db = self.dir.read()?;
        let made = with_progress(|observe| {
            db.checkpoint_with_progress(&self.new_dir, observe)?;
            Ok(self.new_dir.clone())
        })?;
        self.style.print(&made, |out| made.describe(out))
    }
}

/// Add a verified copy of the store to a shelf of backups
#[derive(Args)]
#[command(
    after_help = "It works beside a running program. Each backup is an ordinary store, named backup-000001 and so
on, and appears whole or not at all. It shares no file with the store, and hard-links those that the
shelf's last backup has already. Removing one never harms another. To restore one, copy it.

JSON fields: `path`, `bytes`, `copied_bytes`, `linked_bytes`, `removed`.

Examples:
  naydb backup data /mnt/backups/data
  naydb backup data /mnt/backups/data --keep 7"
)]
pub struct Backup {
    #[command(flatten)]
    dir: Dir,
    /// The directory for this store's backups; it is created if need be
    #[arg(value_hint = clap::ValueHint::DirPath)]
    shelf: PathBuf,
    /// Once the backup is made, remove all but the newest N [default: keep all]
    #[arg(long, value_name = "N", value_parser = count_to_keep)]
    keep: Option<NonZeroUsize>,
    #[command(flatten)]
    style: Style,
}

fn count_to_keep(text: &str) -> Result<NonZeroUsize> {
    let count = text.parse().ok();
    count.context("expected 1 or more, since the new backup counts too")
}

#[derive(Serialize)]
struct BackedUp {
    #[serde(flatten)]
    made: Made,
    removed: Vec<String>,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let db = self.dir.read()?;
        // The library's paths are absolute, and the user's own spelling is easier to read.
        let on_shelf = |path: &Path| self.shelf.join(path.file_name().unwrap_or_default());
        let made =
            with_progress(|observe| Ok(on_shelf(&db.backup_with_progress(&self.shelf, observe)?)))?;
        let removed = with_spinner("removing old backups", || match self.keep {
            Some(keep) => Ok(db.prune_backups(&self.shelf, keep.get())?),
            None => Ok(Vec::new()),
        });
        let path = &made.path;
        let removed = removed.with_context(|| format!("made {path}, but an old backup stays"))?;
        let removed = removed.iter().map(|it| on_shelf(it).display().to_string());
        let removed = removed.collect();
        let report = BackedUp { made, removed };
        self.style.print(&report, |out| {
            report.made.describe(out)?;
            let mut removed = report.removed.iter();
            removed.try_for_each(|path| writeln!(out, "removed {}", escape_controls(path)))
        })
    }
}

#[derive(Serialize)]
struct Made {
    path: String,
    bytes: u64,
    copied_bytes: u64,
    linked_bytes: u64,
}

impl Made {
    fn describe(&self, out: &mut Out) -> io::Result<()> {
        let (copied, linked) = (size(self.copied_bytes), size(self.linked_bytes));
        let path = escape_controls(&self.path);
        writeln!(out, "made {path}: copied {copied}, linked {linked}")
    }
}

/// Shows on a terminal how far `copy` has got. That returns the path of what it has made.
fn with_progress(
    copy: impl FnOnce(&mut dyn FnMut(CopyProgress)) -> Result<PathBuf>,
) -> Result<Made> {
    let (spinner, mut last) = (spinner("copying"), CopyProgress::default());
    let path = copy(&mut |now| {
        let to_copy = size(now.total_bytes - now.linked_bytes);
        spinner.set_message(format!("{} of {to_copy}", size(now.copied_bytes)));
        last = now;
    })?;
    Ok(Made {
        path: path.display().to_string(),
        bytes: last.total_bytes,
        copied_bytes: last.copied_bytes,
        linked_bytes: last.linked_bytes,
    })
}
