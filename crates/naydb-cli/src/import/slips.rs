//! Notices records that are stored as they stand, though they may not be what was meant.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use naydb_text::excerpt;

use crate::output::{counted, number};

/// Bounds the memory for finding repeated keys. A badly chosen key column shows long before this.
const REMEMBERED_KEYS: usize = 100_000;
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];
const ODDITIES: [&str; 2] = [
    "with spaces around the key or value (--trim drops them)",
    "with an empty key",
];

#[derive(Default)]
pub struct Slips {
    /// For repeated keys and then each of [`ODDITIES`]: how many records, and the first one's line.
    tallies: [Option<(u64, u64)>; 3],
    hasher: RandomState,
    key_hashes: HashSet<u64>,
    /// The warning for the latest row, if it looks like a spreadsheet's sum.
    total: Option<String>,
}

impl Slips {
    pub fn watch(&mut self, line: u64, key: &str, value: &str) {
        let is_repeat = self.key_hashes.len() < REMEMBERED_KEYS
            && !self.key_hashes.insert(self.hasher.hash_one(key));
        let has_spaces = key.trim() != key || value.trim() != value;
        let seen = [is_repeat, has_spaces, key.is_empty()];
        for (tally, _) in self.tallies.iter_mut().zip(seen).filter(|&(_, seen)| seen) {
            tally.get_or_insert((0, line)).0 += 1;
        }
        let is_total = TOTALS.iter().any(|word| key.eq_ignore_ascii_case(word));
        self.total = is_total.then(|| {
            let key = excerpt(key);
            format!("stored {key} from line {line}, which looks like a row of totals")
        });
    }

    pub fn warnings(&self) -> Vec<String> {
        let [repeats, odd @ ..] = self.tallies;
        let is_exact = self.key_hashes.len() < REMEMBERED_KEYS;
        let repeats = repeats.map(|(records, line)| {
            let (at_least, records) = (if is_exact { "" } else { "at least " }, number(records));
            format!(
                "{at_least}{records} of the records replaced an earlier one with the same key, \
                 first on line {line} (--key-column chooses other keys)"
            )
        });
        let odd = odd.into_iter().zip(ODDITIES).filter_map(|(tally, what)| {
            let (records, line) = (counted(tally?.0, "record"), tally?.1);
            Some(format!("stored {records} {what}, first on line {line}"))
        });
        let all = repeats.into_iter().chain(odd);
        all.chain(self.total.clone()).collect()
    }
}
