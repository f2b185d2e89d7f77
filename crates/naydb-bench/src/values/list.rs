//! Values that are held in memory, most often those of a user's file.

use std::collections::HashSet;
use std::fmt;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use naydb_text::escape_controls;

/// At least one value, each short enough for the store.
pub struct ValueList {
    name: String,
    bytes: Vec<u8>,
    places: Vec<Range<usize>>,
    hashes: OnceLock<HashSet<u64>>,
}

impl ValueList {
    /// Reads one value a line, and skips empty lines. A file named `*.bin` holds records instead:
    /// a length as four little-endian bytes, then that many bytes.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, ends within a record, has no value or has one that is too long.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(Error::io("read values from", path))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = escape_controls(&name).to_string();
        let places = match path.extension() {
            Some(extension) if extension == "bin" => records(&bytes, &name)?,
            _ => lines(&bytes),
        };
        Self::checked(name, bytes, places)
    }

    /// A list of these `values`, which reports call `name`.
    ///
    /// # Errors
    ///
    /// If there is no value, or one is too long.
    pub fn new(name: &str, values: impl IntoIterator<Item = Vec<u8>>) -> Result<Self> {
        let (mut bytes, mut places) = (Vec::new(), Vec::new());
        for value in values {
            places.push(bytes.len()..bytes.len() + value.len());
            bytes.extend(value);
        }
        Self::checked(name.into(), bytes, places)
    }

    fn checked(name: String, bytes: Vec<u8>, places: Vec<Range<usize>>) -> Result<Self> {
        if places.is_empty() {
            return Err(Error::Settings(format!("{name} holds no values")));
        }
        let limit = naydb::MAX_VALUE_BYTES;
        if let Some(at) = places.iter().position(|place| place.len() > limit) {
            return Err(Error::Settings(format!(
                "{name}: value {} is longer than the store's limit of {limit} bytes",
                at + 1
            )));
        }
        Ok(Self {
            name,
            bytes,
            places,
            hashes: OnceLock::new(),
        })
    }

    /// How many values it has.
    pub fn count(&self) -> u64 {
        self.places.len() as u64
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn get(&self, index: u64) -> &[u8] {
        &self.bytes[self.places[(index % self.count()) as usize].clone()]
    }

    pub(super) fn contains(&self, value: &[u8]) -> bool {
        let hash_all = || (0..self.count()).map(|at| xxh3_64(self.get(at))).collect();
        self.hashes.get_or_init(hash_all).contains(&xxh3_64(value))
    }

    pub(super) fn mean_bytes(&self) -> usize {
        let total: usize = self.places.iter().map(Range::len).sum();
        (total + self.places.len() / 2) / self.places.len()
    }

    pub(super) fn longest_bytes(&self) -> usize {
        self.places.iter().map(Range::len).max().unwrap_or(0)
    }
}

impl fmt::Debug for ValueList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values of {}", self.count(), self.name)
    }
}

fn lines(bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut places, mut start) = (Vec::new(), 0);
    for line in bytes.split(|&byte| byte == b'\n') {
        let value = line.strip_suffix(b"\r").unwrap_or(line);
        if !value.is_empty() {
            places.push(start..start + value.len());
        }
        start += line.len() + 1;
    }
    places
}

fn records(bytes: &[u8], name: &str) -> Result<Vec<Range<usize>>> {
    let (mut places, mut rest) = (Vec::new(), bytes);
    while !rest.is_empty() {
        let record = rest
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        let Some((value, after)) = record else {
            return Err(Error::Settings(format!(
                "{name} ends within record {}; a .bin file holds records of a length, as four \
                 little-endian bytes, and that many bytes",
                places.len() + 1
            )));
        };
        let end = bytes.len() - after.len();
        places.push(end - value.len()..end);
        rest = after;
    }
    Ok(places)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(name), bytes).unwrap();
        let list = ValueList::read(&dir.path().join(name))?;
        Ok((0..=list.count()).map(|at| list.get(at).into()).collect())
    }

    #[test]
    fn a_file_gives_its_lines_or_records_and_then_starts_again() {
        let lines = read("a.txt", b"one\r\n\n two\nsix").unwrap();
        assert_eq!(lines, [&b"one"[..], b" two", b"six", b"one"]);
        let records = read("a.bin", b"\x02\0\0\0a\n\0\0\0\0\x01\0\0\0b").unwrap();
        assert_eq!(records, [&b"a\n"[..], b"", b"b", b"a\n"]);
    }

    #[test]
    fn a_file_that_is_empty_or_cut_short_is_refused() {
        let refusal = |name, bytes| read(name, bytes).unwrap_err().to_string();
        assert_eq!(refusal("a.txt", b"\n\n"), "a.txt holds no values");
        assert!(refusal("a.bin", b"\x01\0\0\0a\x01\0").starts_with("a.bin ends within record 2"));
        assert!(refusal("a.bin", b"\xff\xff\xff\xffa").starts_with("a.bin ends within record 1"));
    }
}
