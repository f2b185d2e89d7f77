//! What all file formats are made of: little-endian integers, varints and salted checksums.
//!
//! The grammars in the other modules use these types:
//!
//! | Type | Bytes |
//! |---|---|
//! | `u8` to `u64`, `f64` | Little-endian; `f64` is an IEEE 754 double |
//! | `varint`, or no type given | Seven bits a byte, lowest first; the top bit says that more follow |
//! | `sized` | A varint length, then that many bytes |
//! | `list(x)` | A varint count, then that many `x` |
//!
//! A key's hash is XXH3-64 with seed 0. Keys sort as unsigned bytes, and the versions of one key
//! newest first. Times are milliseconds since 1970. `seq_and_kind` is `seq << 4 | kind`.
//!
//! A `checksum` covers the rest of the item that it starts. Except in a table's records, it is a CRC-32
//! (IEEE) that starts from the item's [`Salt`], as zlib's `crc32(salt, bytes)` does:
//!
//! ```text
//! salt = ((file_number * K + offset + 1) * K) >> 32      in wrapping 64-bit arithmetic
//! K    = 0x9E3779B97F4A7C15
//! ```

use std::hash::{BuildHasher, RandomState};
use std::process;

use crate::base::error::{Decoded, Malformed, ensure};

/// The versions of the format. The manifest, each table and each log has its own, since an upgrade
/// leaves old files as they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    V1 = 1,
    V2 = 2,
    V3 = 3,
}

impl Format {
    /// The only one that is written.
    pub const CURRENT: Self = Self::V3;
    pub const ALL: [Self; 3] = [Self::V1, Self::V2, Self::V3];

    pub fn decode(version: u64) -> Decoded<Self> {
        let known = Self::ALL.into_iter().find(|&known| known as u64 == version);
        known.ok_or(Malformed("the format version is unknown"))
    }
}

/// A number that tells a store, table or log from all others. It comes from the standard library's
/// own randomness, which an application can neither seed nor be disturbed by.
pub(crate) fn random_id() -> u64 {
    RandomState::new().hash_one(process::id())
}

/// Makes every checksum 0, which lets our fuzzers through to the decoders. Programs that use the store
/// lack the feature.
const IS_FUZZED: bool = cfg!(all(fuzzing, feature = "unstable"));

const TRUNCATED: Malformed = Malformed("a field runs past the end");

/// Starts a checksum from where the bytes belong, so that good bytes in the wrong file or at the
/// wrong offset fail, and so do zeroes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Salt(u32);

impl Salt {
    #[inline]
    pub fn new(file_number: u64, offset: u64) -> Self {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        let place = file_number
            .wrapping_mul(ODD)
            .wrapping_add(offset)
            .wrapping_add(1);
        Self((place.wrapping_mul(ODD) >> 32) as u32)
    }

    /// A byte that depends on the place alone.
    #[inline]
    pub fn low_byte(self) -> u8 {
        self.0 as u8
    }

    /// Makes a checksum of a hash of the bytes.
    #[inline(always)]
    pub fn fold(self, hash: u64) -> u32 {
        if IS_FUZZED {
            0
        } else {
            (hash >> 32) as u32 ^ self.0
        }
    }

    #[inline]
    pub fn checksum(self, bytes: &[u8]) -> u32 {
        if IS_FUZZED {
            return 0;
        }
        let mut hasher = crc32fast::Hasher::new_with_initial(self.0);
        hasher.update(bytes);
        hasher.finalize()
    }

    /// Fills the first four bytes with the checksum of the rest.
    #[inline]
    pub fn write_checksum(self, bytes: &mut [u8]) {
        let (checksum, body) = bytes.split_at_mut(4);
        checksum.copy_from_slice(&self.checksum(body).to_le_bytes());
    }

    /// Checks what [`Salt::write_checksum`] made, and returns the bytes after the checksum.
    #[inline]
    pub fn verify<'a>(self, bytes: &'a [u8], problem: &'static str) -> Decoded<&'a [u8]> {
        let (checksum, body) = bytes.split_first_chunk().ok_or(Malformed(problem))?;
        ensure(
            u32::from_le_bytes(*checksum) == self.checksum(body),
            problem,
        )?;
        Ok(body)
    }
}

/// Appends fields to a buffer.
pub(crate) trait Encode {
    /// Seven bits a byte, lowest first; the top bit says that more follow.
    fn varint(&mut self, value: u64);
    /// A varint length, then the bytes.
    fn sized(&mut self, bytes: &[u8]);

    #[inline]
    fn varints<const N: usize>(&mut self, values: [u64; N]) {
        values.into_iter().for_each(|value| self.varint(value));
    }

    /// A varint count, then the items.
    fn list<T>(&mut self, items: &[T], encode: impl Fn(&mut Self, &T)) {
        self.varint(items.len() as u64);
        items.iter().for_each(|item| encode(self, item));
    }
}

impl Encode for Vec<u8> {
    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn sized(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

pub(crate) fn below(number: u64, limit: u64) -> Decoded<u64> {
    ensure(number < limit, "a number is impossibly large").map(|()| number)
}

/// Takes fields off the front of a slice. It never panics.
#[derive(Debug, Clone)]
pub(crate) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Decoded<&'a [u8]> {
        self.0.split_off(..len).ok_or(TRUNCATED)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Decoded<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Decoded<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Decoded<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Decoded<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn f64(&mut self) -> Decoded<f64> {
        self.array().map(f64::from_le_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Decoded<u64> {
        match *self.0 {
            [byte @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(byte.into())
            }
            _ => self.long_varint(),
        }
    }

    #[inline]
    fn long_varint(&mut self) -> Decoded<u64> {
        let (mut value, mut shift) = (0, 0);
        while shift < 64 {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
            shift += 7;
        }
        Err(Malformed("a number is too long"))
    }

    pub fn varint_below(&mut self, limit: u64) -> Decoded<u64> {
        below(self.varint()?, limit)
    }

    /// A varint that counts things in memory.
    #[inline(always)]
    pub fn size(&mut self) -> Decoded<usize> {
        usize::try_from(self.varint()?).map_err(|_| TRUNCATED)
    }

    #[inline]
    pub fn sized(&mut self) -> Decoded<&'a [u8]> {
        let len = self.size()?;
        self.bytes(len)
    }

    /// A varint count, then that many items. Memory grows with the items really there.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        (0..self.varint()?).map(|_| item(self)).collect()
    }

    pub fn finish(self) -> Decoded<()> {
        ensure(self.0.is_empty(), "bytes follow the last field")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_round_trip_at_every_length() {
        for value in (0..64)
            .flat_map(|bit| [(1 << bit) - 1, 1 << bit])
            .chain([u64::MAX])
        {
            let mut bytes = Vec::new();
            bytes.varint(value);
            assert_eq!(bytes.len(), (value | 1).ilog2() as usize / 7 + 1);
            assert_eq!(Decoder(&bytes).varint(), Ok(value));
            assert!(Decoder(&bytes[..bytes.len() - 1]).varint().is_err());
        }
    }

    #[test]
    fn checksummed_bytes_fail_elsewhere_and_zeroes_fail_everywhere() {
        let mut bytes = *b"....body";
        Salt::new(7, 4096).write_checksum(&mut bytes);
        assert_eq!(Salt::new(7, 4096).verify(&bytes, "bad"), Ok(&b"body"[..]));
        assert!(Salt::new(8, 4096).verify(&bytes, "bad").is_err());
        assert!(Salt::new(7, 8192).verify(&bytes, "bad").is_err());
        assert!((0..64).all(|len| Salt::new(0, 0).verify(&vec![0; len], "bad").is_err()));
    }
}
