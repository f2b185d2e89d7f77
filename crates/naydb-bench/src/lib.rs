//! The read-path laboratory behind `naydb bench`: workloads, measurement and reports.
//!
//! This crate serves the `naydb` command and the project's benchmarks. Its Rust interface follows
//! their needs; the command's flags and JSON fields are the stable way in.
//!
//! ```
//! use naydb_bench::keys::KeyShape;
//! use naydb_bench::{Experiment, KeySource, Settings};
//!
//! let mut settings = Settings::new(Experiment::Compare);
//! settings.lookups = Some(100);
//! let keys = KeySource::Generated { shape: KeyShape::Url, count: Some(200), key_bytes: None };
//! let report = naydb_bench::run(settings, keys, &false.into())?;
//! assert!(report.text().contains("ohbf"));
//! # Ok::<(), naydb_bench::Error>(())
//! ```
//!
//! # Details of the method
//!
//! `docs/laboratory.md` has the outline.
//!
//! - **Ratios.** One says "in the median round" if the two means give a ratio outside its interval. One
//!   filter beats another on a row only beyond the margin of 10%, with the interval widened for the number
//!   of rows in that measure (Bonferroni); six cold rounds can judge only one row.
//! - **Warnings** follow if the rounds' quartiles lay over 1.5x apart, the stores left memory, the
//!   writer reached under 90% of its rate, or tables are so small that whole blocks give OHBF extra bits.
//! - **Means** are the median round's; for YCSB, traces and cold lookups they are over all rounds.
//!   Build time is that of the filter alone, for each of up to 100,000 keys.
//! - **Skipped** is the share of futile block reads that the filter prevented. Tables passed over by
//!   key range are counted apart.
//! - **Cold rounds** each read about 1/32 of the blocks. The kernel's count is `read_bytes` in
//!   `/proc/self/io`.
//! - **Traces** flush about 42 memtables. With `--op-column`, a key is absent until it is set.
//!   First-time keys and repeats are also looked up on their own, for the absent and present rows. The
//!   advice uses every access, so its interval is on the narrow side. Cold figures are for the final tree.
//! - **YCSB** has a memtable of 1/32 of the data.
//! - **Advice** counts a lookup as needing at least 0.01 reads, and says so when a count's interval
//!   includes the limit. A read costs a present key's time less an absent key's. Filters and
//!   allocations are ranked by the real bits at which they reach the limit, interpolated between sizes.
//!
//! # JSON and CSV
//!
//! `--json` gives `command`, `machine`, `settings`, `keys`, `tree`, `results`, `advice`, `read_ns`,
//! `cold_unavailable` (the reason), `memtable_bytes`, `beyond_memory`, `ladder`, `lu`, `findings` and `notes`. `--csv` gives a line for
//! each row of `results`, `beyond_memory`, `ladder` and `lu`, with nested fields named as in `cold.absent.mean_ns`.
//! Rates and shares are fractions, and what was not measured is null.
//!
//! | Field of a row | Meaning |
//! |---|---|
//! | `filter`, `bits_per_key`, `allocation` | The store, as asked for |
//! | `filter_bytes`, `actual_bits_per_key`, `build_ns`, `entries`, `runs` | The store, as built |
//! | `workload`, `miss_ratio`, `threads`, `writes_per_second` | The load |
//! | `skipped_share`, `predicted_rate`, `measured_rate`, `rate_low`, `rate_high` | From `absent`; for YCSB from `mixed`, with no interval |
//! | `ideal_rate` | That of optimal unblocked Bloom filters of the same sizes |
//! | `absent`, `present`, `mixed` | Warm passes; `mixed` is at the miss ratio, or is the workload. `cold` holds the same three |
//!
//! | Field of a pass | Meaning |
//! |---|---|
//! | `operations`, `per_second` | Over all threads |
//! | `mean_ns`, `mean_low_ns`, `mean_high_ns` | The mean, and the quartiles of the rounds |
//! | `p50_ns`, `p99_ns`, `p999_ns` | Single calls; `reads` and `writes` have them apart. A get with its put is a write |
//! | `blocks_read`, `wasted_reads`, `range_skips`, `bytes_read`, `kernel_bytes_read` | For one operation. `wasted_reads_median` and `wasted_reads_max` are over the rounds |
//! | `filter_negatives`, `false_positives` | Totals |
//! | `ended` | Shares of gets that ended at a value or tombstone in the `memtable` or each of `levels`, or `not_found` |
//!
//! | Field of a row in `beyond_memory.rows` | Meaning |
//! |---|---|
//! | `filter`, `bits_per_key`, `allocation`, `filter_bytes`, `table_bytes` | The store |
//! | `miss_ratio`, `operations` | The load |
//! | `mean_ns`, `device_pages` | A lookup's time in the median round, and the 4 KiB pages that it read |

pub mod confined;
pub mod keys;
pub mod ladder;
pub mod rivals;
pub mod rounds;
pub mod script;
pub mod system;
pub mod values;
pub mod ycsb;

mod dataset;
mod error;
mod experiments;
mod filter;
mod format;
mod interval;
mod lab;
mod layers;
mod lookups;
mod meter;
mod progress;
mod report;
mod results;
mod scratch;
mod settings;
mod table;

pub use dataset::Dataset;
pub use error::Error;
pub use experiments::{run, run_ladder, run_lu, serve_store, visit_stores};
pub use filter::Filter;
pub use report::Report;
pub use settings::{Access, Allocation, Experiment, KeySource, Settings};
