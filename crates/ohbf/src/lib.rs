#![doc = include_str!("../README.md")]

// Each module imports only from the groups above its own.
mod code_path;
mod error;
mod hashing;
mod partitions;
mod sync;

mod blocks;
mod fill;
mod model;

mod batch;
mod probe;

mod calls;
mod view;

mod filter;

mod atomic;
mod growth;

mod layer;

mod chain;

mod scalable;

mod saved;

pub use atomic::AtomicFilter;
#[doc(hidden)]
pub use blocks::prefetch_line;
pub use code_path::CodePath;
pub use error::Error;
pub use fill::PartitionFill;
pub use filter::Filter;
pub use growth::{LayerInfo, ScalableInfo, ScalableOptions};
pub use hashing::{hash, hash_value};
pub use scalable::{AtomicScalableFilter, ScalableFilter};
pub use view::{FilterView, Probe, ProbedBit};
