//! Makes a read of the store and of its model, and compares the answers.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeBounds;

use naydb::{Iter, Key, Keyspace, Snapshot, Value};

use super::history::{Bytes, Read, Span};

pub type Model = BTreeMap<Bytes, Bytes>;

/// A keyspace as it is now, or as a snapshot has it, and what it should hold.
pub struct Reader<'a> {
    pub keyspace: &'a Keyspace,
    pub snapshot: Option<&'a Snapshot>,
    pub model: &'a Model,
}

macro_rules! ask {
    ($reader:ident.$call:ident($($argument:expr)?)) => {
        match $reader.snapshot {
            Some(snapshot) => snapshot.$call($reader.keyspace, $($argument)?),
            None => $reader.keyspace.$call($($argument)?),
        }
    };
}

impl Reader<'_> {
    pub fn check(&self, read: &Read) {
        let expected = |key: &Bytes| self.model.get(key).map(|value| Value::from(&value[..]));
        match read {
            Read::Get(key) => {
                assert_eq!(ask!(self.get(key)).unwrap(), expected(key));
                assert_eq!(
                    ask!(self.contains_key(key)).unwrap(),
                    self.model.contains_key(key)
                );
            }
            Read::MultiGet(keys) => {
                assert_eq!(
                    ask!(self.multi_get(keys)).unwrap(),
                    keys.iter().map(expected).collect::<Vec<_>>()
                );
            }
            Read::FirstAndLast => {
                assert_eq!(
                    ask!(self.first_key_value()).unwrap(),
                    self.model.first_key_value().map(entry)
                );
                assert_eq!(
                    ask!(self.last_key_value()).unwrap(),
                    self.model.last_key_value().map(entry)
                );
            }
            Read::Scan(span, ends) => {
                let mut scan = self.scan(span);
                // Two more, to see that both ends stay finished.
                scan.check(*ends, scan.expected.len() as u32 + 2);
            }
        }
    }

    pub fn check_everything(&self) {
        self.check(&Read::Scan(Span::ALL, 0));
        self.check(&Read::Scan(Span::ALL, u64::MAX));
        self.check(&Read::MultiGet(self.model.keys().cloned().collect()));
    }

    pub fn scan(&self, span: &Span) -> Scan {
        let (iter, covers): (_, &dyn Fn(&Bytes) -> bool) = match span {
            Span::Range(start, end) => {
                let bounds = (start.clone(), end.clone());
                (ask!(self.range(bounds.clone())), &move |key| {
                    bounds.contains(key)
                })
            }
            Span::Prefix(prefix) => (ask!(self.prefix(prefix)), &|key| key.starts_with(prefix)),
        };
        let expected = self
            .model
            .iter()
            .filter(|(key, _)| covers(key))
            .map(|(key, value)| (key.clone(), value.clone()));
        Scan {
            iter,
            expected: expected.collect(),
        }
    }
}

/// A scan under way, and the entries that it has yet to give.
pub struct Scan {
    iter: Iter,
    expected: VecDeque<(Bytes, Bytes)>,
}

impl Scan {
    pub fn check(&mut self, ends: u64, steps: u32) {
        for step in 0..steps {
            let (found, expected) = match ends.rotate_right(step) & 1 {
                0 => (self.iter.next(), self.expected.pop_front()),
                _ => (self.iter.next_back(), self.expected.pop_back()),
            };
            assert_eq!(
                found.transpose().unwrap(),
                expected.map(|(key, value)| entry((&key, &value))),
                "step {step}"
            );
        }
    }
}

fn entry((key, value): (&Bytes, &Bytes)) -> (Key, Value) {
    (key[..].into(), value[..].into())
}
