//! The `naydb` command: its subcommands, and how it ends.

mod completions;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use naydb_bench::text::escape_controls;

/// Also what clap exits with on a bad command line.
const EXIT_ERROR: u8 = 2;

/// Read, write and look inside a naydb store, and measure its read path
#[derive(Parser)]
#[command(name = "naydb", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Completions(completions::Completions),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Completions(args) => args.run(Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(code) => code,
        // The reader has all that it wants, as in `naydb scan DIR | head`.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let message = format!("{error:#}");
            // With standard error gone too, the exit status is all that is left.
            let _ = writeln!(io::stderr(), "naydb: {}", escape_controls(&message));
            ExitCode::from(EXIT_ERROR)
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = match cause.downcast_ref::<serde_json::Error>() {
            Some(json) => json.io_error_kind(),
            None => cause.downcast_ref().map(io::Error::kind),
        };
        kind == Some(ErrorKind::BrokenPipe)
    })
}
