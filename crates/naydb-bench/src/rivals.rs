//! The filters that other stores use, each as a [`FilterPolicy`].
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! let ribbon = naydb_bench::rivals::named("ribbon").unwrap();
//! let db = naydb::Options::new().custom_filter(ribbon).open(&dir)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocked_bloom;
mod fuse;
mod mixing;
mod ohbf_policy;
mod ribbon;
mod split_block;
#[cfg(test)]
mod tests;

use naydb::FilterPolicy;

pub use self::blocked_bloom::BlockedBloom;
pub use self::fuse::BinaryFuse;
pub use self::ohbf_policy::OhbfPolicy;
pub use self::ribbon::Ribbon;
pub use self::split_block::SplitBlock;

/// Every rival, and OHBF in the same form.
pub const ALL: [&dyn FilterPolicy; 5] = [
    &BlockedBloom,
    &SplitBlock,
    &BinaryFuse,
    &Ribbon,
    &OhbfPolicy,
];

/// The rival called `name`: `blocked-bloom`, `split-block`, `fuse`, `ribbon` or `ohbf-policy`.
#[must_use]
pub fn named(name: &str) -> Option<&'static dyn FilterPolicy> {
    ALL.into_iter().find(|rival| rival.name() == name)
}
