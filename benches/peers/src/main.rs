//! Measures naydb beside other stores, and prints a Markdown table.
//!
//! README.md gives each store's settings and each row's method.

mod args;
#[cfg(target_os = "linux")]
mod confined;
mod contender;
mod data;
#[cfg(target_os = "linux")]
mod device;
mod pages;
mod play;
mod report;
mod results;
mod rounds;
mod rows;
mod shelf;
mod store;
mod summary;

use clap::Parser;

fn main() -> anyhow::Result<()> {
    let args = args::Args::parse();
    args.check()?;
    #[cfg(target_os = "linux")]
    if let Some(memory_bytes) = args.confined {
        return confined::serve(&args, memory_bytes);
    }
    let shelf = shelf::Shelf::new(&args)?;
    if args.prepare {
        return rows::prepare(&args, &shelf);
    }
    let report = report::Report::start(&args, &store::versions(shelf.scratch()?.path())?);
    rows::run(&args, &shelf, &report)?;
    report.finish();
    Ok(())
}
