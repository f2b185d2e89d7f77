//! Records from JSON Lines: one object a line, as `export` writes them.

use std::borrow::Cow;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use naydb_text::excerpt;
use serde_json::value::RawValue;

use super::object::{Object, parse_object, text_of};
use super::source::{Choice, Record, Source};
use crate::expiry::{DEADLINE_FIELD, parse_deadline};
use crate::input::{Layout, Line, MAX_RECORD_BYTES, Text, is_named};
use crate::record::HEX_SUFFIX;
use crate::spelling::{Spelling, from_hex};
use crate::store::keyspace_name;

pub struct Json {
    text: Text,
    layout: Layout,
    key: String,
    value: String,
    deadline: String,
    /// The deadline's field was asked for, and no record has had it yet.
    awaits_deadline: bool,
    spelling: Spelling,
}

impl Json {
    pub fn new(text: Text, layout: Layout, choice: &Choice, spelling: Spelling) -> Self {
        Self {
            text,
            layout,
            key: choice.key_column.as_deref().unwrap_or("key").to_owned(),
            value: choice.value_column.as_deref().unwrap_or("value").to_owned(),
            deadline: choice
                .deadline_column
                .as_deref()
                .unwrap_or(DEADLINE_FIELD)
                .to_owned(),
            awaits_deadline: choice.deadline_column.is_some(),
            spelling,
        }
    }

    fn parse(&mut self, line: &Line) -> Result<Record> {
        let object = parse_object(&line.text)?;
        let key = self.bytes(&object, &self.key, "--key-column")?;
        let value = self.bytes(&object, &self.value, "--value-column")?;
        let keyspace = find(&object, "keyspace")?;
        ensure!(
            keyspace.is_none_or(|name| name.get().starts_with('"')),
            "\"keyspace\" is not a string"
        );
        let keyspace = keyspace.map(text_of).transpose();
        let keyspace = keyspace.context("field \"keyspace\"")?;
        let keyspace = keyspace.as_deref().map(keyspace_name).transpose()?;
        Ok(Record {
            keyspace,
            deadline: self.deadline(&object)?,
            ..Record::new(line.number, key, value)?
        })
    }

    fn deadline(&mut self, object: &Object) -> Result<Option<SystemTime>> {
        let written = find(object, &self.deadline)?;
        self.awaits_deadline &= written.is_none();
        if written.is_some_and(|written| written.get() == "null") {
            return Ok(None);
        }
        parse_deadline(&field(object, &self.deadline)?.unwrap_or_default())
    }

    fn bytes(&self, object: &Object, name: &str, flag: &str) -> Result<Vec<u8>> {
        let hex_name = format!("{name}{HEX_SUFFIX}");
        match (field(object, name)?, field(object, &hex_name)?) {
            (Some(text), None) => self.spelling.field(text),
            (None, Some(digits)) => from_hex(&digits),
            (Some(_), Some(_)) => bail!("there are both \"{name}\" and \"{hex_name}\"; keep one"),
            (None, None) => {
                let names: Vec<_> = object.keys().take(20).map(|name| excerpt(name)).collect();
                bail!(
                    "there is no field \"{name}\" among [{}]; choose one with {flag}",
                    names.join(", ")
                )
            }
        }
    }
}

impl Source for Json {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(line) = self.layout.next_line(&mut self.text, MAX_RECORD_BYTES)? else {
            return Ok(None);
        };
        let record = self.parse(&line);
        Ok(Some(record.with_context(|| self.text.place(line.number))?))
    }

    fn warnings(&self) -> Vec<String> {
        let name = excerpt(&self.deadline);
        let warning = format!("no record has the field {name} that --deadline-column names");
        Vec::from_iter(self.awaits_deadline.then_some(warning))
    }
}

/// The field `name`, in any letter case, as columns are found.
fn find<'a>(object: &Object<'a>, name: &str) -> Result<Option<&'a RawValue>> {
    if let Some(exact) = object.get(name) {
        return Ok(Some(exact));
    }
    let mut alike = object.iter().filter(|(field, _)| is_named(field, name));
    let found = alike.next().map(|(_, written)| *written);
    ensure!(
        alike.next().is_none(),
        "several fields are named {}",
        excerpt(name)
    );
    Ok(found)
}

/// The text of the field `name`, if the object has one.
fn field<'a>(object: &Object<'a>, name: &str) -> Result<Option<Cow<'a, str>>> {
    let text = find(object, name)?.map(text_of).transpose();
    text.with_context(|| format!("field {}", excerpt(name)))
}
