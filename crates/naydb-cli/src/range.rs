//! `--prefix`, `--from` and `--to`: a range of keys.

use std::ffi::OsString;
use std::ops::Bound;

use anyhow::Result;
use clap::Args;
use naydb::{Iter, Keyspace};

use crate::spelling::Spelling;

#[derive(Args)]
pub struct RangeFlags {
    /// Only keys that start with this
    #[arg(short, long, allow_negative_numbers = true, conflicts_with_all = ["from", "to"])]
    prefix: Option<OsString>,
    /// Only this key and greater ones
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<OsString>,
    /// Only keys less than this one
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<OsString>,
}

impl RangeFlags {
    pub fn parse(&self, spelling: Spelling) -> Result<Range> {
        let bytes = |key: &Option<OsString>| key.as_ref().map(|key| spelling.argument(key));
        let range = Range {
            prefix: bytes(&self.prefix).transpose()?,
            from: bytes(&self.from).transpose()?,
            to: bytes(&self.to).transpose()?,
        };
        for key in [&range.prefix, &range.from, &range.to]
            .into_iter()
            .flatten()
        {
            spelling.warn_of_escapes(key);
        }
        Ok(range)
    }
}

type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// With none of the three, it holds every key.
pub struct Range {
    pub prefix: Option<Vec<u8>>,
    pub from: Option<Vec<u8>>,
    pub to: Option<Vec<u8>>,
}

impl Range {
    pub fn bounds(&self) -> Bounds {
        let (from, to) = match &self.prefix {
            Some(prefix) => (Some(prefix.clone()), end_of_prefix(prefix)),
            None => (self.from.clone(), self.to.clone()),
        };
        (
            from.map_or(Bound::Unbounded, Bound::Included),
            to.map_or(Bound::Unbounded, Bound::Excluded),
        )
    }

    /// A scan that is told its prefix can use the tables' prefix filters.
    pub fn scan(&self, keyspace: &Keyspace) -> Iter {
        match &self.prefix {
            Some(prefix) => keyspace.prefix(prefix),
            None => keyspace.range(self.bounds()),
        }
    }
}

/// The least key above all that start with `prefix`, if there is one.
fn end_of_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
