//! Decides which versions a flush or compaction keeps. It does no I/O.

use crate::base::key::{Entry, SeqNo};

/// Snapshots cut a key's history into stripes. Nobody can tell the versions within one stripe
/// apart, so only the newest of each is kept.
pub(crate) struct Retention {
    /// Oldest first.
    snapshots: Vec<SeqNo>,
    /// Nothing older lies under the run being written.
    is_bottom: bool,
    last_key: Vec<u8>,
    last_stripe: Option<usize>,
}

impl Retention {
    pub fn new(snapshots: Vec<SeqNo>, is_bottom: bool) -> Self {
        Self {
            snapshots,
            is_bottom,
            last_key: Vec::new(),
            last_stripe: None,
        }
    }

    /// Takes entries in order, and returns what to write for each.
    #[inline]
    pub fn keep<'a>(&mut self, entry: Entry<'a>) -> Option<Entry<'a>> {
        let stripe = self
            .snapshots
            .partition_point(|&snapshot| snapshot < entry.seq);
        if self.last_stripe == Some(stripe) && self.last_key == entry.key {
            return None;
        }
        self.last_stripe = Some(stripe);
        entry.key.clone_into(&mut self.last_key);
        if self.is_bottom && stripe == 0 {
            // Everyone sees this version and it hides nothing: a tombstone has done its work, and
            // a value needs no number.
            return entry.value.map(|_| Entry { seq: 0, ..entry });
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(snapshots: &[SeqNo], is_bottom: bool) -> Vec<SeqNo> {
        let history = [(9, true), (8, true), (5, true), (3, false), (2, true)];
        let entries = history.map(|(seq, is_put)| Entry {
            key: b"k",
            seq,
            value: is_put.then_some(b"v"),
        });
        let mut retention = Retention::new(snapshots.to_vec(), is_bottom);
        entries
            .into_iter()
            .filter_map(|entry| retention.keep(entry))
            .map(|entry| entry.seq)
            .collect()
    }

    #[test]
    fn each_snapshot_keeps_the_version_it_sees() {
        assert_eq!(kept(&[], false), [9]);
        assert_eq!(kept(&[2, 5], false), [9, 5, 2]);
        assert_eq!(kept(&[4], false), [9, 3]);
    }

    #[test]
    fn a_tombstone_goes_only_when_it_hides_nothing() {
        assert_eq!(kept(&[4], true), [9]);
        assert_eq!(kept(&[2, 4], true), [9, 3, 0]);
    }
}
