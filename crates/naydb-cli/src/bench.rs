//! `naydb bench`: the command line of the laboratory in `naydb-bench`.

mod flags;
mod interrupt;
mod listed;
mod output;
mod properties;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use naydb_bench::ycsb::Workload;
use naydb_bench::{Experiment, Settings};

use flags::{LadderFlags, StoreFlags};
use output::Output;

use crate::parse::{amount, one_of};

/// Measure point lookups with no filter, a standard Bloom filter and OHBF
///
/// Loads the same keys into one store for each filter, in a scratch directory that is removed
/// afterwards, and checks every answer. Flags that end in `,...` take several values.
#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "A file for --keys or --trace may have 100 million lines or 8 GiB. It is read as by `naydb import`:
as a list of keys, or with --key-column as a table. A list needs --whole-lines if most of its first
lines have a comma, semicolon, tab, | or space, since it could be a table. An --op-column holds get,
set and delete, the like from memcached and YCSB, or the codes that --op-map explains.

A file for --values may have 100 million values or 4 GiB. If its name ends in .bin, each value follows
its length as four little-endian bytes.

Examples:
  naydb bench
  naydb bench --key-shape url --bits-per-key 10 --json
  naydb bench --filter ohbf,bloom,blocked-bloom,split-block,fuse,ribbon
  naydb bench --memory 64MiB --values events.jsonl
  naydb bench --keys /usr/share/dict/words
  xz -dc accesses.txt.xz | naydb bench --trace -
  naydb bench --trace cache.csv --key-column key --op-column op
  naydb bench --trace disk.csv --key-column lbn --op-column op --op-map 28=get,2a=set
  naydb bench sweep --report sweep.html"
)]
pub struct Bench {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    trace: Trace,
    /// Limit each store to this much memory, load eight times as much data, and count device reads (Linux)
    #[arg(long, value_name = "SIZE", value_parser = amount::<u64>, conflicts_with_all = ["trace", "threads"])]
    memory: Option<u64>,
    #[command(flatten)]
    stores: StoreFlags,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Trace {
    /// Replay these keys, one a line or in a --key-column, as "get, and put if absent"; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all =
        ["keys", "count", "key_shape", "key_bytes", "miss_ratio", "threads", "lookups", "levels", "level_ratio"])]
    trace: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Vary bits a key, miss ratio, filter and allocation, and recommend a filter and its size
    #[command(after_help = "Examples:
  naydb bench sweep --report sweep.html
  naydb bench sweep --filter ohbf --bits-per-key 8,10,12 --miss-ratio 0.5,0.99 --csv")]
    Sweep {
        /// Print every table after the advice; the report, JSON and CSV always have every row
        #[arg(long)]
        details: bool,
        #[command(flatten)]
        trace: Trace,
        #[command(flatten)]
        stores: StoreFlags,
        #[command(flatten)]
        output: Output,
    },
    /// Run YCSB workloads A to F, then reads beside a steady writer
    #[command(
        after_help = "-P takes YCSB's counts, proportions, requestdistribution (uniform, zipfian or latest), fieldcount,
fieldlength and scan lengths, with YCSB's defaults, and names each setting that it ignores.

Examples:
  naydb bench ycsb
  naydb bench ycsb --workload b,c --miss-ratio 0.5 --threads 1,2,4
  naydb bench ycsb -P workloads/workloada --count 1M"
    )]
    Ycsb {
        /// Which workloads to run [default: all]
        #[arg(
            long,
            value_name = "LETTER,...",
            value_delimiter = ',',
            ignore_case = true
        )]
        #[arg(value_parser = one_of(Workload::ALL))]
        workload: Option<Vec<Workload>>,
        /// Run the workload of a YCSB property file instead; later files and flags override it
        #[arg(short = 'P', long, value_name = "FILE", conflicts_with = "workload")]
        properties: Vec<PathBuf>,
        /// Puts a second beside workload C in the last rows; 0 leaves them out [default: 100000, with -P 0]
        #[arg(long, value_name = "N", value_parser = amount::<u64>)]
        write_rate: Option<u64>,
        #[command(flatten)]
        stores: StoreFlags,
        #[command(flatten)]
        output: Output,
    },
    /// Reproduce Monkey's main result: an absent key's wasted reads as the tree gains levels
    #[command(after_help = "Examples:
  naydb bench monkey --report monkey.html
  naydb bench monkey --count 11k,111k,1111k --level-ratio 10
  naydb bench monkey --count 500k --levels 2,4,6,8")]
    Monkey {
        #[command(flatten)]
        stores: StoreFlags,
        #[command(flatten)]
        output: Output,
    },
    /// Ask for skewed, repeating absent keys, for which a false-positive rate promises little
    Skew {
        #[command(flatten)]
        stores: StoreFlags,
        #[command(flatten)]
        output: Output,
    },
    /// Compute and measure Table I of Lu et al., "One-Hashing Bloom Filter"
    Lu {
        /// Absent lookups for each rate
        #[arg(long, value_name = "N", default_value = "20M", value_parser = amount::<u64>)]
        lookups: u64,
        /// Decides the keys
        #[arg(long, value_name = "N", default_value_t = 1)]
        seed: u64,
        #[command(flatten)]
        output: Output,
    },
    /// Time the filter alone, one design idea at a time, then under threads and as it grows
    #[command(after_help = "Examples:
  naydb bench filters
  naydb bench filters --large-count 0 --bits-per-key 16 --report ladder.html")]
    Filters {
        #[command(flatten)]
        ladder: LadderFlags,
        #[command(flatten)]
        output: Output,
    },
    /// The process of one store under --memory
    #[command(hide = true)]
    ConfinedStore {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

impl Bench {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            None => {
                let trace = self.trace.trace.as_deref();
                let settings = match (trace, self.memory) {
                    (Some(_), _) => Settings::new(Experiment::Trace),
                    (None, Some(bytes)) => beyond_memory(bytes)?,
                    (None, None) => Settings::new(Experiment::Compare),
                };
                on_stores(settings, trace, self.stores, &self.output)
            }
            Some(Command::ConfinedStore { arguments }) => Ok(naydb_bench::serve_store(&arguments)?),
            Some(Command::Sweep {
                details,
                trace: Trace { trace },
                stores,
                mut output,
            }) => {
                output.omits_tables = !details;
                let mut settings = Settings::new(Experiment::Sweep);
                if trace.is_some() {
                    settings.experiment = Experiment::Trace;
                    settings.miss_ratios.clear();
                }
                on_stores(settings, trace.as_deref(), stores, &output)
            }
            Some(Command::Ycsb {
                workload,
                properties,
                write_rate,
                mut stores,
                output,
            }) => {
                let mut settings = Settings::new(Experiment::Ycsb);
                if !properties.is_empty() {
                    let count =
                        properties::apply(&properties, &mut settings, stores.keys.is_none())?;
                    if stores.count.is_empty() {
                        stores.count.extend(count);
                    }
                }
                settings.workloads = workload.unwrap_or(settings.workloads);
                settings.write_rate = write_rate.unwrap_or(settings.write_rate);
                on_stores(settings, None, stores, &output)
            }
            Some(Command::Monkey { stores, output }) => {
                on_stores(Settings::new(Experiment::Monkey), None, stores, &output)
            }
            Some(Command::Skew { stores, output }) => {
                on_stores(Settings::new(Experiment::Skew), None, stores, &output)
            }
            Some(Command::Lu {
                lookups,
                seed,
                output,
            }) => {
                output.check()?;
                output.write(interrupt::after_cleanup(|stop| {
                    naydb_bench::run_lu(lookups, seed, stop)
                })?)
            }
            Some(Command::Filters { ladder, output }) => {
                output.check()?;
                output.write(interrupt::after_cleanup(|stop| {
                    naydb_bench::run_ladder(ladder.settings(), stop)
                })?)
            }
        }
    }
}

fn beyond_memory(bytes: u64) -> anyhow::Result<Settings> {
    let mut settings = Settings::new(Experiment::Memory);
    settings.memory_bytes = Some(bytes);
    let program = std::env::current_exe()?;
    settings.server = vec![program.into(), "bench".into(), "confined-store".into()];
    Ok(settings)
}

fn on_stores(
    settings: Settings,
    trace: Option<&Path>,
    flags: StoreFlags,
    output: &Output,
) -> anyhow::Result<()> {
    output.check()?;
    let (settings, keys) = flags.apply(settings, trace)?;
    output.write(interrupt::after_cleanup(|stop| {
        naydb_bench::run(settings, keys, stop)
    })?)
}
