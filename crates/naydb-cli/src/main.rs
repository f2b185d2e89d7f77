//! The `naydb` command: its subcommands, and how it ends.

mod bench;
mod completions;
mod copy;
mod delete;
mod expiry;
mod explain;
mod import;
mod input;
mod inspect;
mod maintain;
mod output;
mod parse;
mod range;
mod read;
mod record;
mod repair;
mod settings;
mod size;
mod spelling;
mod stats;
mod store;
mod write;

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::Styles;
use clap::{CommandFactory, Parser, Subcommand};
use naydb_text::{escape_controls, steers_terminal};

const EXIT_NOT_FOUND: u8 = 1;
/// Also what clap exits with on a bad command line.
const EXIT_ERROR: u8 = 2;
const EXIT_DATA_LOST: u8 = 3;

/// Read, write and look inside a naydb store, and measure its read path
#[derive(Parser)]
#[command(name = "naydb", version)]
#[command(after_help = "Examples:
  naydb put data user:1 Ada
  naydb get data user:1
  naydb import data users.csv
  naydb explain data user:2

Put -- before a key or value that starts with - and is not a number.

Text output shows tabs, line ends and backslashes as \\t, \\n, \\r and \\\\, and other control
characters and bytes that are not UTF-8 as \\xNN.

In JSON, a key or value that is not plain text, or any under --hex, is in hexadecimal under its
field's name plus _hex. Sizes are in bytes, rates and fills are shares of 1, and what does not apply
is null. Later versions may add fields.

Exit status: 0 for success, 1 when `get` finds nothing, 2 for any error, 3 when `repair` made
its copy but data may have been lost.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Get(read::Get),
    Put(write::Put),
    Delete(delete::Delete),
    Scan(read::Scan),
    Size(size::Size),
    Import(import::Import),
    Export(read::Export),
    Explain(explain::Explain),
    Stats(stats::Stats),
    Inspect(inspect::Inspect),
    Settings(settings::Settings),
    Verify(maintain::Verify),
    Compact(maintain::Compact),
    Checkpoint(copy::Checkpoint),
    Backup(copy::Backup),
    Repair(repair::Repair),
    Bench(Box<bench::Bench>),
    Completions(completions::Completions),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Get(args) => {
            if !args.run()? {
                return Ok(ExitCode::from(EXIT_NOT_FOUND));
            }
        }
        Command::Put(args) => args.run()?,
        Command::Delete(args) => args.run()?,
        Command::Scan(args) => args.run()?,
        Command::Size(args) => args.run()?,
        Command::Import(args) => args.run()?,
        Command::Export(args) => args.run()?,
        Command::Explain(args) => args.run()?,
        Command::Stats(args) => args.run()?,
        Command::Inspect(args) => args.run()?,
        Command::Settings(args) => args.run()?,
        Command::Verify(args) => args.run()?,
        Command::Compact(args) => args.run()?,
        Command::Checkpoint(args) => args.run()?,
        Command::Backup(args) => args.run()?,
        Command::Repair(args) => {
            if !args.run()? {
                return Ok(ExitCode::from(EXIT_DATA_LOST));
            }
        }
        Command::Bench(args) => args.run()?,
        Command::Completions(args) => args.run(Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Why the command line is refused, if it is and has control characters. Clap would quote those as they
/// are, so this gives its message without colours, which can then be escaped.
fn refusal_with_controls() -> Option<String> {
    env::args_os().find(|it| it.to_string_lossy().contains(steers_terminal))?;
    let plain = Cli::command().styles(Styles::plain());
    let refusal = plain.try_get_matches().err().filter(|it| it.use_stderr())?;
    Some(refusal.render().ansi().to_string())
}

fn main() -> ExitCode {
    if let Some(refusal) = refusal_with_controls() {
        for line in refusal.lines() {
            let _ = writeln!(io::stderr(), "{}", escape_controls(line));
        }
        return ExitCode::from(EXIT_ERROR);
    }
    match run(Cli::parse().command).map_err(store::first_failure) {
        Ok(code) => code,
        // The reader has all that it wants, as in `naydb scan DIR | head`.
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell(&format!("{error:#}"));
            if let Some(naydb::Error::Damaged { .. }) = error.downcast_ref() {
                output::tell("`naydb repair DIR NEW_DIR` copies what is readable into a new store");
            }
            ExitCode::from(EXIT_ERROR)
        }
    }
}
