//! Measures naydb beside RocksDB, fjall, LMDB and redb, and prints a Markdown table.
//!
//! README.md gives each store's settings and each row's method.

mod args;
mod data;
mod machine;
mod report;
mod rounds;
mod rows;
mod script;
mod shelf;
mod store;

use clap::Parser;

fn main() -> anyhow::Result<()> {
    let args = args::Args::parse();
    let shelf = shelf::Shelf::new(&args)?;
    if args.prepare {
        return rows::prepare(&args, &shelf);
    }
    machine::print(&args, &store::rocksdb_version(shelf.scratch()?.path())?)?;
    report::print_head();
    rows::run(&args, &shelf)
}
