//! Measures naydb beside RocksDB, fjall, LMDB and redb, and prints a Markdown table.
//!
//! README.md gives each store's settings and each row's method.

mod args;
mod data;
mod pages;
mod play;
mod report;
mod rounds;
mod rows;
mod shelf;
mod store;

use clap::Parser;

fn main() -> anyhow::Result<()> {
    let args = args::Args::parse();
    args.check()?;
    let shelf = shelf::Shelf::new(&args)?;
    if args.prepare {
        return rows::prepare(&args, &shelf);
    }
    report::print_head(&args, &store::versions(shelf.scratch()?.path())?);
    rows::run(&args, &shelf)
}
