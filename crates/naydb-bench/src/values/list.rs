//! Values that are held in memory, most often those of a user's file.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::{fmt, iter, mem};

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::format::size;
use naydb_text::escape_controls;

/// The whole file is held in memory.
const MAX_FILE_BYTES: u64 = 4 << 30;
/// Each takes 16 bytes beside its own, so a file of very short values would exhaust the memory.
const MAX_VALUES: usize = 100_000_000;

/// At least one value, each short enough for the store.
pub struct ValueList {
    name: String,
    bytes: Vec<u8>,
    places: Vec<Range<usize>>,
    hashes: OnceLock<HashSet<u64>>,
}

impl ValueList {
    /// Reads one value a line, and skips blank lines. A file named `*.bin` holds records instead:
    /// a length as four little-endian bytes, then that many bytes.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, exceeds 4 GiB or 100 million values, ends within a record, has no
    /// value or has one that is too long, or if it is not text or is one JSON document.
    pub fn read(path: &Path) -> Result<Self> {
        let is_binary = path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("bin"));
        let bytes = read_file(path, is_binary).map_err(Error::io("read values from", path))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = escape_controls(&name).to_string();
        let places = match is_binary {
            true => collect(records(&bytes), MAX_VALUES, &name)?,
            false => collect(lines(&bytes).map(Some), MAX_VALUES, &name)?,
        };
        if !is_binary && is_json_document(&bytes, &places) {
            return Err(Error::Settings(format!(
                "{name} is laid out as JSON, and not with one value a line; write its items as \
                 lines, as `jq -c '.[]'` does"
            )));
        }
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
        self.hashes().contains(&xxh3_64(value))
    }

    /// The first call hashes every value.
    pub(super) fn hashes(&self) -> &HashSet<u64> {
        let hash_all = || (0..self.count()).map(|at| xxh3_64(self.get(at))).collect();
        self.hashes.get_or_init(hash_all)
    }

    /// The mean length of the values that so many entries take.
    pub(crate) fn mean_bytes(&self, entries: u64) -> usize {
        let bytes = |places: &[Range<usize>]| places.iter().map(|it| it.len() as u64).sum::<u64>();
        let (repeats, rest) = (entries / self.count(), (entries % self.count()) as usize);
        let total = repeats * bytes(&self.places) + bytes(&self.places[..rest]);
        ((total + entries / 2) / entries.max(1)) as usize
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

/// Reads a piece at a time, so that an endless or mistaken source is refused early.
fn read_file(path: &Path, is_binary: bool) -> io::Result<Vec<u8>> {
    const PIECE_BYTES: u64 = 1 << 20;
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let stated_bytes = file.metadata()?.len();
    loop {
        if stated_bytes.max(bytes.len() as u64) > MAX_FILE_BYTES {
            let limit = size(MAX_FILE_BYTES);
            return Err(io::Error::other(format!(
                "it is larger than {limit}; use a sample of it"
            )));
        }
        let start = bytes.len();
        if (&file).take(PIECE_BYTES).read_to_end(&mut bytes)? == 0 {
            return Ok(bytes);
        }
        if !is_binary && bytes[start..].contains(&0) {
            return Err(io::Error::other(
                "it has a NUL byte, as a file in UTF-16 or compressed does; convert or unpack it, \
                 or give binary values as the records of a .bin file",
            ));
        }
    }
}

/// The place of each line that is not blank.
fn lines(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> + Clone {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut start = bytes.len() - text.len();
    let lines = text.split(|byte| b"\r\n".contains(byte));
    lines.filter_map(move |line| {
        let place = start..start + line.len();
        start = place.end + 1;
        (!line.trim_ascii().is_empty()).then_some(place)
    })
}

/// The place of each record's value, and then `None` if the last record is cut short.
fn records(bytes: &[u8]) -> impl Iterator<Item = Option<Range<usize>>> + Clone {
    let mut rest = bytes;
    iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let record = mem::take(&mut rest)
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        Some(record.map(|(value, after)| {
            rest = after;
            let end = bytes.len() - after.len();
            end - value.len()..end
        }))
    })
}

/// Counts the `places` first, so that too many are refused before they take any memory.
fn collect(
    places: impl Iterator<Item = Option<Range<usize>>> + Clone,
    most: usize,
    name: &str,
) -> Result<Vec<Range<usize>>> {
    let refusal = |why: String| Error::Settings(format!("{name} {why}"));
    let (count, mut all) = (places.clone().take(most + 1).count(), Vec::new());
    if count > most {
        let most = naydb_text::count(most as u64);
        return Err(refusal(format!(
            "has over {most} values; use a sample of it"
        )));
    }
    all.try_reserve_exact(count)
        .map_err(|_| refusal("has more values than fit in memory; use a sample of it".into()))?;
    for place in places {
        all.push(place.ok_or_else(|| {
            refusal(format!(
                "ends within record {}; a .bin file holds records of a length, as four \
                 little-endian bytes, and that many bytes",
                all.len() + 1
            ))
        })?);
    }
    Ok(all)
}

/// Whether the lines are indented JSON, or one array. Neither gives the values that its user means.
fn is_json_document(bytes: &[u8], lines: &[Range<usize>]) -> bool {
    let first = lines.first().map(|line| bytes[line.clone()].trim_ascii());
    matches!(
        (first, lines.len()),
        (Some(b"[" | b"{" | b"[{"), _) | (Some([b'[', .., b']']), 1)
    )
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;

    use super::*;
    use crate::Dataset;
    use crate::keys::KeyShape;
    use crate::script::Script;
    use crate::values::Values;

    fn read(name: &str, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(name), bytes).unwrap();
        let list = ValueList::read(&dir.path().join(name))?;
        Ok((0..=list.count()).map(|at| list.get(at).into()).collect())
    }

    #[test]
    fn a_file_gives_its_lines_or_records_and_then_starts_again() {
        let lines = read("a.txt", b"one\r\n\n two\n \t\nsix").unwrap();
        assert_eq!(lines, [&b"one"[..], b" two", b"six", b"one"]);
        let records = read("a.bin", b"\x02\0\0\0a\n\0\0\0\0\x01\0\0\0b").unwrap();
        assert_eq!(records, [&b"a\n"[..], b"", b"b", b"a\n"]);
    }

    #[test]
    fn a_byte_order_mark_and_any_line_end_give_the_same_values() {
        for saved in [&b"\xef\xbb\xbfa\r\nb\r\n"[..], b"a\rb\r", b"a\nb"] {
            assert_eq!(read("a.txt", saved).unwrap(), [b"a", b"b", b"a"]);
        }
    }

    #[test]
    fn a_file_that_is_not_text_or_is_too_large_is_refused() {
        for saved in [&b"\xff\xfea\0\n\0"[..], b"\x1f\x8b\x08\0\n"] {
            let refusal = read("a.txt", saved).unwrap_err().to_string();
            assert!(refusal.contains("UTF-16 or compressed"), "{refusal}");
        }
        // Elsewhere the file might take that much disk.
        if cfg!(target_os = "linux") {
            let sparse = tempfile::NamedTempFile::new().unwrap();
            sparse.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
            let refusal = ValueList::read(sparse.path()).unwrap_err().to_string();
            assert!(refusal.contains("larger than 4.00 GiB"), "{refusal}");
        }
    }

    #[test]
    fn one_json_document_is_refused_and_lines_of_json_are_not() {
        for saved in [
            "[\n {\"a\": 1}\n]",
            "{\r\n \"a\": 1\r\n}",
            "[{\"a\":1},{\"a\":2}]\n",
        ] {
            let refusal = read("a.json", saved.as_bytes()).unwrap_err().to_string();
            assert!(refusal.contains("jq -c"), "{refusal}");
        }
        assert_eq!(
            read("a.json", b"[1]\n[2]").unwrap(),
            [b"[1]", b"[2]", b"[1]"]
        );
        assert_eq!(read("a.json", b"{\"a\":1}").unwrap().len(), 2);
    }

    #[test]
    fn a_list_is_indexed_while_a_scan_is_prepared_and_not_while_it_is_timed() {
        let list = Arc::new(ValueList::new("list", [vec![1], vec![2]]).unwrap());
        let data = Dataset::generated(KeyShape::Random, 2, 0, 1);
        let data = data.with_values(Values::Listed(list.clone()));
        Script::default().open_scan(b"a", 1, &data, b"z");
        assert_eq!(list.hashes.get().map(HashSet::len), Some(2));
    }

    #[test]
    fn too_many_values_are_refused() {
        assert_eq!(collect(records(&[0; 8]), 2, "a.bin").unwrap(), [4..4, 8..8]);
        let refusal = collect(records(&[0; 12]), 2, "a.bin").unwrap_err();
        assert!(refusal.to_string().starts_with("a.bin has over 2 values"));
    }

    #[test]
    fn a_file_that_is_empty_or_cut_short_is_refused() {
        let refusal = |name, bytes| read(name, bytes).unwrap_err().to_string();
        assert_eq!(refusal("a.txt", b"\n\n"), "a.txt holds no values");
        assert!(refusal("a.bin", b"\x01\0\0\0a\x01\0").starts_with("a.bin ends within record 2"));
        assert!(refusal("a.bin", b"\xff\xff\xff\xffa").starts_with("a.bin ends within record 1"));
    }
}
