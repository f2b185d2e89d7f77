//! Notices records that are stored as they stand, though they may not be what was meant.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use naydb_bench::text::excerpt;

use crate::output::{counted, number};

/// Bounds the memory for finding repeated keys. A badly chosen key column shows long before this.
const REMEMBERED_KEYS: usize = 100_000;

#[derive(Default)]
pub struct Slips {
    outer_spaces: Tally,
    empty_keys: Tally,
    repeated_headers: Tally,
    repeated_keys: Tally,
    hasher: RandomState,
    key_hashes: HashSet<u64>,
    /// The latest row's line and key, if it looks like a spreadsheet's sum.
    total: Option<(u64, String)>,
}

#[derive(Default)]
struct Tally {
    records: u64,
    first_line: u64,
}

impl Tally {
    fn count(&mut self, applies: bool, line: u64) {
        if applies && self.records == 0 {
            self.first_line = line;
        }
        self.records += u64::from(applies);
    }

    fn warning(&self, what: &str) -> Option<String> {
        let (records, line) = (counted(self.records, "record"), self.first_line);
        (self.records > 0).then(|| format!("stored {records} {what}, first on line {line}"))
    }
}

impl Slips {
    pub fn watch(&mut self, line: u64, key: &str, value: &str, equals_header: bool) {
        self.outer_spaces
            .count(key.trim() != key || value.trim() != value, line);
        self.empty_keys.count(key.is_empty(), line);
        self.repeated_headers.count(equals_header, line);
        if self.key_hashes.len() < REMEMBERED_KEYS {
            let is_new = self.key_hashes.insert(self.hasher.hash_one(key));
            self.repeated_keys.count(!is_new, line);
        }
        let is_total = ["total", "totals", "grand total", "sum"]
            .iter()
            .any(|word| key.eq_ignore_ascii_case(word));
        self.total = is_total.then(|| (line, excerpt(key)));
    }

    pub fn warnings(&self) -> Vec<String> {
        let Tally {
            records,
            first_line,
        } = self.repeated_keys;
        let at_least = if self.key_hashes.len() < REMEMBERED_KEYS {
            ""
        } else {
            "at least "
        };
        let warnings = [
            (records > 0).then(|| {
                format!(
                    "{at_least}{} of the records replaced an earlier one with the same key, first \
                     on line {first_line} (--key-column chooses other keys)",
                    number(records)
                )
            }),
            self.outer_spaces
                .warning("with spaces around the key or value (--trim drops them)"),
            self.empty_keys.warning("with an empty key"),
            self.repeated_headers.warning("equal to the header"),
            self.total.as_ref().map(|(line, key)| {
                format!("stored {key} from line {line}, which looks like a row of totals")
            }),
        ];
        warnings.into_iter().flatten().collect()
    }
}
