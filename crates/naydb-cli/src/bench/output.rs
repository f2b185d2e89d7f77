//! Where a benchmark's results go.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use naydb_bench::Report;
use naydb_text::escape_controls;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// Print CSV instead of tables
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also write a self-contained page with charts; only an earlier report is ever replaced
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Whether the text ends after its summary.
    #[arg(skip)]
    pub omits_tables: bool,
}

impl Output {
    /// Fails now, not after minutes of work, if the report has nowhere to go.
    pub fn check(&self) -> anyhow::Result<()> {
        self.at_report(|path| {
            if !may_replace(path)? {
                File::create_new(path)?;
                fs::remove_file(path)?;
            }
            Ok(())
        })
    }

    /// Tries both destinations, so that a closed pipe or a full disk costs only one.
    pub fn write(&self, report: Report) -> anyhow::Result<()> {
        let report = report.with_command(command_line());
        let saved = self.at_report(|path| {
            may_replace(path)?;
            Ok(fs::write(path, report.html())?)
        });
        let text = match (self.json, self.csv) {
            (true, _) => report.json(),
            (_, true) => report.csv(),
            _ if self.omits_tables => report.summary() + "\nFor every row, add --details.\n",
            _ => report.text(),
        };
        let printed = io::stdout().write_all(text.as_bytes());
        saved?;
        printed.context("cannot write to standard output")
    }

    fn at_report(&self, action: impl FnOnce(&Path) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let Some(path) = &self.report else {
            return Ok(());
        };
        action(path).with_context(|| format!("cannot write the report to {}", path.display()))
    }
}

/// As it could be typed again in a shell.
fn command_line() -> String {
    let mut line = "naydb".to_owned();
    for argument in std::env::args_os().skip(1) {
        let word = escape_controls(&argument.to_string_lossy()).to_string();
        let is_plain = |c: char| c.is_alphanumeric() || "-_=.,/:%+".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            line += &format!(" {word}");
        } else {
            line += &format!(" '{}'", word.replace('\'', r"'\''"));
        }
    }
    line
}

/// `false` if nothing is there, and an error if someone else's data is.
fn may_replace(path: &Path) -> anyhow::Result<bool> {
    if !path.try_exists()? {
        return Ok(false);
    }
    ensure!(path.is_file(), "it is not a file");
    let mut start = Vec::new();
    let file = File::options().read(true).write(true).open(path)?;
    file.take(Report::HTML_START.len() as u64)
        .read_to_end(&mut start)?;
    ensure!(
        start.is_empty() || start == Report::HTML_START.as_bytes(),
        "the file exists and is not a naydb report; remove it or choose another name"
    );
    Ok(true)
}
