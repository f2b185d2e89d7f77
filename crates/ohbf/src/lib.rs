#![doc = include_str!("../README.md")]

// Each module imports only from the groups above its own.
mod code_path;
mod error;
mod hashing;
mod partitions;

mod blocks;
mod model;
mod probe;

mod batch;
mod view;

mod filter;
mod growth;

mod atomic;
mod scalable;

mod atomic_scalable;
mod saved;

pub use atomic::AtomicFilter;
pub use atomic_scalable::AtomicScalableFilter;
#[doc(hidden)]
pub use blocks::prefetch_line;
pub use code_path::CodePath;
pub use error::Error;
pub use filter::Filter;
pub use growth::{LayerInfo, ScalableInfo, ScalableOptions};
pub use hashing::hash;
pub use scalable::ScalableFilter;
pub use view::{FilterView, PartitionFill, Probe, ProbedBit};
