//! Limits of size.

use crate::base::error::{Error, Result};

/// The longest key: 64 KiB.
pub const MAX_KEY_BYTES: usize = 64 << 10;
/// The longest value: 256 MiB.
pub const MAX_VALUE_BYTES: usize = 256 << 20;
/// The largest batch: 1 GiB, counting keys, values and 16 bytes for each write.
pub const MAX_BATCH_BYTES: usize = 1 << 30;
/// The longest keyspace name: 255 bytes.
pub const MAX_NAME_BYTES: usize = 255;

/// The most that a block of several records may hold, since their places in it have 16 bits.
pub(crate) const MAX_BLOCK_BYTES: usize = 64 << 10;

/// A manifest is read whole. This is room for millions of tables.
pub(crate) const MAX_MANIFEST_BYTES: u64 = 1 << 30;

/// The most figures in [`FilterBits::PerLevel`](crate::FilterBits::PerLevel).
pub(crate) const MAX_LEVEL_FIGURES: usize = 12;

/// Decoders refuse a sequence number or other counter this high, so that adding to one cannot overflow.
pub(crate) const MAX_COUNTER: u64 = 1 << 59;
/// The same for keyspace ids, and for sizes, of which many are summed.
pub(crate) const MAX_AMOUNT: u64 = 1 << 48;

#[inline]
pub(crate) fn check_size(what: &'static str, bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        return Err(Error::TooLarge { what, bytes, limit });
    }
    Ok(())
}
