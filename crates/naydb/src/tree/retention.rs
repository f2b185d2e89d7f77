//! Decides which versions of a key a flush or compaction keeps. It does no I/O.
//!
//! In these examples a key's versions are listed newest first. `put#9` is a value with sequence number
//! 9, `del#9` a tombstone, and `|` a snapshot. The tests at the end of this file run them.
//!
//! **1. Only the newest version in each stripe is kept**, since no reader can see the others.
//!
//! ```text
//! put#9 put#8 | put#5 put#4 | put#2      =>   put#9 | put#5 | put#2
//! ```
//!
//! **2. A range tombstone removes the versions in its own stripe.** An older snapshot does not see
//! the range tombstone, so its version stays. With a range tombstone numbered 7:
//!
//! ```text
//! put#9 | put#5 | put#2                  =>   put#9 | | put#2
//! ```
//!
//! **3. An expired value becomes a tombstone**, since it must go on hiding older values.
//!
//! ```text
//! expired#9 | put#2                      =>   del#9 | put#2
//! ```
//!
//! **4. A tombstone goes when it hides nothing**: no older run may hold the key, and no older value
//! is kept here. In the oldest run:
//!
//! ```text
//! del#9 put#8 |                          =>   nothing
//! del#9 | del#5 | put#2                  =>   | del#5 | put#2
//! ```
//!
//! **5. A tombstone that is newer than an open transaction stays**, so that the transaction finds its
//! conflict. If the snapshot in the first example of rule 4 is a transaction's:
//!
//! ```text
//! del#9 put#8 |                          =>   del#9 |
//! ```
//!
//! **6. The oldest stripe's entries all take one number**, which a table then stores only once. It is
//! the oldest snapshot's, or with no snapshot the highest of the input. With a snapshot at 4:
//!
//! ```text
//! put#9 | put#2                          =>   put#9 | put#4
//! ```

use super::snapshot_list::SnapshotList;
use crate::base::clock::Timestamp;
use crate::base::entry::{InternalKey, Kind, SeqNo};
use crate::structures::range_tombstones::RangeTombstones;

#[derive(Clone)]
pub(crate) struct Retention<'a> {
    snapshots: &'a SnapshotList,
    range_tombstones: &'a RangeTombstones,
    now: Timestamp,
    /// No older run holds any of the keys being written.
    is_bottom: bool,
    /// The number of rule 6.
    pub base_seq: SeqNo,
    key: Option<Vec<u8>>,
    /// The stripe of the last version of `key`.
    stripe: Option<usize>,
    /// A tombstone of `key` that is written only if an older value turns out to be kept.
    withheld: Option<SeqNo>,
}

/// What to write for one entry, by sequence number: a tombstone, the entry itself, both or neither.
#[derive(Default)]
pub(super) struct Verdict {
    pub tombstone: Option<SeqNo>,
    pub entry: Option<SeqNo>,
}

impl<'a> Retention<'a> {
    /// `max_seq` is the newest of the input. `range_tombstones` must have all that are older than
    /// that and hide any of the input, or rule 6 would lift entries above them.
    pub fn new(
        snapshots: &'a SnapshotList,
        range_tombstones: &'a RangeTombstones,
        now: Timestamp,
        is_bottom: bool,
        max_seq: SeqNo,
    ) -> Self {
        Self {
            snapshots,
            range_tombstones,
            now,
            is_bottom,
            base_seq: snapshots.oldest().min(max_seq),
            key: None,
            stripe: None,
            withheld: None,
        }
    }

    /// No range tombstone up to this number hides anything that is kept.
    pub fn applied_seq(&self) -> SeqNo {
        self.range_tombstones.newest(self.snapshots.oldest())
    }

    /// Takes the key of each entry in order, and says whether it differs from the one before.
    #[inline]
    pub fn starts_key(&mut self, key: &[u8]) -> bool {
        let is_new = self.key.as_deref() != Some(key);
        if is_new {
            key.clone_into(self.key.get_or_insert_default());
            (self.stripe, self.withheld) = (None, None);
        }
        is_new
    }

    /// Judges the entry whose key was last given to [`starts_key`](Self::starts_key).
    #[inline]
    pub(super) fn judge(
        &mut self,
        InternalKey { key, seq, kind }: InternalKey<'_>,
        deadline: Option<Timestamp>,
    ) -> Verdict {
        let stripe = self.snapshots.stripe_of(seq);
        let end_of_stripe = self.snapshots.end_of(stripe);
        if self.stripe.replace(stripe) == Some(stripe)
            || self.range_tombstones.hides(key, seq, end_of_stripe)
        {
            return Verdict::default();
        }
        let new_seq = Some(if stripe == 0 { self.base_seq } else { seq });
        let (tombstone, entry) =
            if kind != Kind::Tombstone && deadline.is_none_or(|it| it > self.now) {
                (self.withheld.take(), new_seq)
            } else if self.is_bottom && seq <= self.snapshots.oldest_transaction {
                self.withheld = new_seq;
                (None, None)
            } else {
                (new_seq, None)
            };
        Verdict { tombstone, entry }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::range::KeyRange;
    use crate::structures::range_tombstones::RangeTombstone;

    struct Case {
        snapshots: SnapshotList,
        range_tombstones: RangeTombstones,
        is_bottom: bool,
    }

    impl Case {
        fn new(snapshots: &[SeqNo], is_bottom: bool) -> Self {
            Self {
                snapshots: SnapshotList {
                    seqs: snapshots.to_vec(),
                    ..SnapshotList::NONE
                },
                range_tombstones: RangeTombstones::default(),
                is_bottom,
            }
        }

        fn kept(&self, versions: &str) -> String {
            let (snapshots, tombstones) = (&self.snapshots, &self.range_tombstones);
            let mut retention = Retention::new(snapshots, tombstones, 1, self.is_bottom, 10);
            let mut kept = Vec::new();
            for (nth, version) in versions.split(' ').enumerate() {
                let (name, seq) = version.split_once('#').unwrap();
                let (kind, deadline) = match name {
                    "put" => (Kind::Value, None),
                    "expired" => (Kind::ExpiringValue, Some(1)),
                    _ => (Kind::Tombstone, None),
                };
                let (key, seq) = (b"k", seq.parse().unwrap());
                assert_eq!(retention.starts_key(key), nth == 0);
                let verdict = retention.judge(InternalKey { key, seq, kind }, deadline);
                kept.extend(verdict.tombstone.map(|seq| format!("del#{seq}")));
                kept.extend(verdict.entry.map(|seq| format!("put#{seq}")));
            }
            kept.join(" ")
        }
    }

    #[test]
    fn each_snapshot_keeps_the_version_it_sees_and_the_oldest_takes_the_base() {
        let versions = "put#9 put#8 put#5 put#4 put#2";
        assert_eq!(Case::new(&[], false).kept(versions), "put#10");
        assert_eq!(
            Case::new(&[2, 5], false).kept(versions),
            "put#9 put#5 put#2"
        );
        assert_eq!(Case::new(&[4], false).kept("put#9 put#2"), "put#9 put#4");
    }

    #[test]
    fn a_range_tombstone_removes_only_what_is_in_its_stripe() {
        let (mut case, range) = (Case::new(&[2, 8], false), KeyRange::default());
        case.range_tombstones.push(RangeTombstone { range, seq: 7 });
        assert_eq!(case.kept("put#9 put#5 put#2"), "put#9 put#2");
    }

    #[test]
    fn an_expired_value_goes_on_hiding_older_ones() {
        assert_eq!(Case::new(&[2], true).kept("expired#9 put#2"), "del#9 put#2");
        assert_eq!(Case::new(&[], false).kept("expired#9"), "del#10");
        assert_eq!(Case::new(&[], true).kept("expired#9 put#2"), "");
    }

    #[test]
    fn a_tombstone_goes_only_when_it_hides_nothing_and_no_transaction_is_older() {
        assert_eq!(Case::new(&[2], false).kept("del#9 put#8"), "del#9");
        assert_eq!(
            Case::new(&[2, 5], true).kept("del#9 del#5 put#2"),
            "del#5 put#2"
        );
        let mut case = Case::new(&[2], true);
        assert_eq!(case.kept("del#9 put#8"), "");
        case.snapshots.oldest_transaction = 2;
        assert_eq!(case.kept("del#9 put#8"), "del#9");
    }
}
