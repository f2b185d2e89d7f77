//! Records from two columns of CSV or TSV.

use anyhow::{Result, bail};
use naydb_bench::text::excerpt;

use super::slips::Slips;
use super::source::{Choice, Record, Source};
use crate::input::{Row, Table};
use crate::spelling::Spelling;

pub struct Pairs {
    table: Table,
    key: usize,
    value: usize,
    spelling: Spelling,
    slips: Slips,
}

impl Pairs {
    pub fn new(mut table: Table, choice: &Choice, spelling: Spelling) -> Result<Self> {
        let find =
            |column: &Option<String>| column.as_ref().map(|name| table.column(name)).transpose();
        let names = |key, value| {
            table.has_header != Some(false)
                && table.is_named(key, "key")
                && table.is_named(value, "value")
        };
        let (key, value) = match (find(&choice.key_column)?, find(&choice.value_column)?) {
            (Some(key), Some(value)) => (key, value),
            (Some(key), None) => (key, usize::from(key == 0)),
            (None, Some(value)) => (usize::from(value == 0), value),
            (None, None) if names(1, 0) => (1, 0),
            (None, None) => (0, 1),
        };
        if key.max(value) >= table.first.cells.len() {
            let cause = format!(
                "{} is a single column, and a key and a value need two; name the character between \
                 them with --delimiter, or pass --format keys for a list of keys",
                excerpt(&table.first.cells[0]),
            );
            bail!(table.error(table.first.line, cause));
        }
        if names(key, value) {
            table.has_header = Some(true);
        }
        table.choose(&[("keys", key), ("values", value)]);
        Ok(Self {
            table,
            key,
            value,
            spelling,
            slips: Slips::default(),
        })
    }

    fn parse(&mut self, row: &Row) -> Result<Record> {
        let (key, value) = (&row.cells[self.key], &row.cells[self.value]);
        let equals_header =
            self.table.has_header == Some(true) && row.cells == self.table.first.cells;
        self.slips.watch(row.line, key, value, equals_header);
        let field = |text: &String| self.spelling.field(text.clone());
        Record::new(row.line, field(key)?, field(value)?)
    }
}

impl Source for Pairs {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(row) = self.table.next_row()? else {
            return Ok(None);
        };
        let record = self.parse(&row);
        Ok(Some(
            record.map_err(|cause| self.table.error(row.line, cause))?,
        ))
    }

    fn notes(&self) -> Vec<String> {
        self.table.notes.clone()
    }

    fn warnings(&self) -> Vec<String> {
        [self.table.warnings.clone(), self.slips.warnings()].concat()
    }
}
