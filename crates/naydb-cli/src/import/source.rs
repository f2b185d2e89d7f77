//! What a file of any format yields.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use clap::Args;
use naydb::AsEntry;

use crate::write::check_sizes;

/// Where a record's key, value and deadline are.
#[derive(Args)]
pub struct Choice {
    /// The keys' column, by name or number from 1, or their JSON field [default: key,
    /// or the first of two]
    #[arg(long, value_name = "COLUMN")]
    pub key_column: Option<String>,
    /// The values' column or JSON field [default: value, or the second of two]
    #[arg(long, value_name = "COLUMN")]
    pub value_column: Option<String>,
    /// The column or JSON field that says when a record expires, as in 2030-01-31T12:00:00Z; a
    /// blank is never [default: naydb_deadline, if there is one]
    #[arg(long, value_name = "COLUMN")]
    pub deadline_column: Option<String>,
}

pub struct Record {
    /// The line on which the record starts.
    pub line: u64,
    /// Overrides `--keyspace`.
    pub keyspace: Option<String>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub deadline: Option<SystemTime>,
}

impl AsEntry for Record {
    fn parts(&self) -> (&[u8], &[u8], Option<SystemTime>) {
        (&self.key, &self.value, self.deadline)
    }
}

impl Record {
    pub fn has_expired(&self) -> bool {
        self.deadline.is_some_and(|it| it <= SystemTime::now())
    }

    /// Lets it expire after `ttl`, unless it has a deadline of its own.
    pub fn or_ttl(self, ttl: Option<Duration>) -> Self {
        let deadline = self
            .deadline
            .or_else(|| SystemTime::now().checked_add(ttl?));
        Self { deadline, ..self }
    }

    /// Refuses what would make the store refuse a whole batch.
    pub fn new(line: u64, key: Vec<u8>, value: Vec<u8>) -> Result<Self> {
        check_sizes(&key, &value)?;
        Ok(Self {
            line,
            keyspace: None,
            key,
            value,
            deadline: None,
        })
    }
}

pub trait Source {
    /// `None` at the end of the file.
    fn next_record(&mut self) -> Result<Option<Record>>;

    /// What the user may want to know about how the file was read.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// What was stored though it looks like a slip.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A file without records, which is also what `export` writes for an empty store.
pub struct Empty;

impl Source for Empty {
    fn next_record(&mut self) -> Result<Option<Record>> {
        Ok(None)
    }

    fn notes(&self) -> Vec<String> {
        vec!["the file has no records".to_owned()]
    }
}
