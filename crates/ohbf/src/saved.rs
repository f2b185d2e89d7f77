//! The saved formats. Numbers are little-endian, and fractions IEEE 754 doubles.
//!
//! ```text
//! saved    = "OHBF"  version:u8  kind:u8  body  crc32:u32    the CRC covers all before it
//! kind 1   = seed:u64  layer                                 a Filter or an AtomicFilter
//! kind 2   = seed:u64  first_capacity:u64  rate:f64  tightening:f64  expansion:u32
//!            scaling:u8  room:u64  layers:u32                either scalable filter
//!            overtightened:u32  layer...                     version 1 lacks `overtightened`
//! layer    = partition_count:u8  blocks:u64  64 bytes a block
//! ```
//!
//! `room` is how many keys the last layer still takes, and layers are oldest first.
//! [`partitions`](crate::partitions) says what a block's bits mean.
//!
//! Version 2 adds layers of several lines a key, whose `partition_count` is above 16, and chains
//! whose [budgets](crate::ScalableOptions) have stopped tightening. A filter that has neither is
//! saved as version 1, so that older releases can read it.
//!
//! Later versions keep the magic, the version byte and the CRC where they are, so that damage is
//! never mistaken for a newer format.

mod reader;
#[cfg(feature = "serde")]
mod with_serde;
mod writer;

use std::io::{self, Read, Write};

use self::reader::Reader;
use self::writer::{Save, Writer};
use crate::atomic::AtomicFilter;
use crate::error::Error;
use crate::filter::Filter;
use crate::partitions::Layout;
use crate::scalable::{AtomicScalableFilter, ScalableFilter};

const MAGIC: [u8; 4] = *b"OHBF";
const FIRST_VERSION: u8 = 1;
const VERSION: u8 = 2;
const FILTER: u8 = 1;
const SCALABLE: u8 = 2;

/// The oldest version that has this layout.
fn version_with(layout: Layout) -> u8 {
    if layout.lines() == 1 {
        FIRST_VERSION
    } else {
        VERSION
    }
}

macro_rules! saved_calls {
    ($type:ident, $read:ident $(, self.$chain:tt)?) => {
        impl $type {
            /// Saves the filter in a versioned, checksummed format that every platform and every
            /// later version of this crate reads, and flushes `writer`. It makes no second copy in
            /// memory, and needs no buffered writer.
            ///
            /// Other threads may go on inserting into an atomic filter meanwhile. What is saved
            /// holds every key whose insert had returned before this call. A scalable one keeps
            /// aside each block that those inserts change before it is written: if `writer`
            /// stalls, up to about twice the memory of the newest layer.
            ///
            /// # Errors
            /// Those of `writer`.
            pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
                self$(.$chain)?.save(Writer::new(&mut writer))
            }

            /// Loads what [`write_to`](Self::write_to) saved, from this type or from its atomic or
            /// plain twin, and reads no further. It makes no second copy in memory.
            ///
            /// Memory for the size that the stream states is reserved only once 1/256 of it has
            /// arrived, and touched only as the rest does.
            ///
            /// # Errors
            /// Those of `reader`, or one that holds an error of [`from_bytes`](Self::from_bytes).
            pub fn read_from(mut reader: impl Read) -> io::Result<Self> {
                Reader::new(&mut reader, u64::MAX).$read().map(Self::from)
            }

            /// What [`write_to`](Self::write_to) writes.
            #[must_use]
            pub fn to_bytes(&self) -> Vec<u8> {
                let mut bytes = Vec::with_capacity(self$(.$chain)?.saved_len());
                self.write_to(&mut bytes).expect("a vector takes any bytes");
                bytes
            }

            /// Loads what [`to_bytes`](Self::to_bytes) saved, from this type or from its atomic or
            /// plain twin. It allocates about as much as it is given, whatever the bytes claim.
            ///
            /// # Errors
            /// [`Error::Damaged`], [`Error::NewerFormat`] or [`Error::OutOfMemory`].
            pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
                reader::from_bytes(bytes, |reader| reader.$read()).map(Self::from)
            }
        }
    };
}

saved_calls!(Filter, filter);
saved_calls!(AtomicFilter, filter);
saved_calls!(ScalableFilter, chain, self.0);
saved_calls!(AtomicScalableFilter, chain, self.0);
