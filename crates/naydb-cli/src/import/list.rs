//! Records from a list of keys, each with an empty value.

use anyhow::Result;

use super::source::{Record, Source};
use crate::input::Keys;
use crate::spelling::Spelling;

pub struct List {
    pub keys: Keys,
    pub spelling: Spelling,
}

impl Source for List {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let Some((line, key)) = self.keys.next().transpose()? else {
            return Ok(None);
        };
        let record = self
            .spelling
            .field(key)
            .and_then(|key| Record::new(line, key, Vec::new()));
        Ok(Some(record.map_err(|cause| self.keys.error(line, cause))?))
    }
}
