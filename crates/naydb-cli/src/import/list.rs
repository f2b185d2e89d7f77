//! Records from a list of keys, each with an empty value.

use anyhow::{Context, Result};

use super::source::{Record, Source};
use crate::input::Keys;
use crate::spelling::Spelling;

pub struct List {
    pub keys: Keys,
    pub spelling: Spelling,
}

impl Source for List {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(line) = self.keys.next_key()? else {
            return Ok(None);
        };
        let key = self.spelling.field(line.text.into());
        let record = key.and_then(|key| Record::new(line.number, key, Vec::new()));
        Ok(Some(
            record.with_context(|| self.keys.text.place(line.number))?,
        ))
    }
}
