//! Records from the columns of CSV or TSV.

use std::mem;

use anyhow::{Context, Result, bail};
use naydb_text::excerpt;

use super::slips::Slips;
use super::source::{Choice, Record, Source};
use crate::expiry::{is_deadline_heading, parse_deadline};
use crate::input::{Records, Row, Table};
use crate::spelling::Spelling;

const CHOOSE: &str = "choose with --key-column and --value-column, by name, or by number with \
    --header or --no-header";

pub struct Pairs {
    records: Records,
    columns: Columns,
    spelling: Spelling,
    slips: Slips,
}

/// The positions of a record's parts.
struct Columns {
    key: usize,
    value: usize,
    deadline: Option<usize>,
    /// Whether the user chose both the key's and the value's. If not, no other column may have text.
    are_chosen: bool,
}

impl Columns {
    fn new(table: &Table, choice: &Choice) -> Result<Self> {
        let cells = &table.first.cells;
        let asked =
            |column: &Option<String>| column.as_ref().map(|it| table.column(it)).transpose();
        let (mut key, mut value) = (asked(&choice.key_column)?, asked(&choice.value_column)?);
        let mut deadline = asked(&choice.deadline_column)?;
        if table.has_header == Some(true) && key.is_none() {
            key = table.named("key")?.filter(|&at| Some(at) != value);
        }
        if table.has_header == Some(true) && value.is_none() {
            value = table.named("value")?.filter(|&at| Some(at) != key);
        }
        let mut free = Vec::from_iter(0..cells.len());
        free.retain(|&at| ![key, value].contains(&Some(at)));
        if table.has_header != Some(false) && deadline.is_none() {
            let mut headed = free.iter().filter(|&&at| is_deadline_heading(&cells[at]));
            deadline = headed.next().copied();
            if headed.next().is_some() {
                bail!(table.refuse(
                    "has several columns of deadlines; choose one by number with --deadline-column"
                ));
            }
        }
        let mut free = free.into_iter().filter(|&at| Some(at) != deadline);
        let are_chosen = key.is_some() && value.is_some();
        let (Some(key), Some(value)) = (key.or_else(|| free.next()), value.or_else(|| free.next()))
        else {
            bail!(table.refuse(match deadline {
                Some(_) => "is too short: a key, a value and a deadline need three columns",
                None =>
                    "is a single column, and a key and a value need two; name the character \
                    between them with --delimiter, or pass --format keys for a list of keys",
            }));
        };
        let columns = Self {
            key,
            value,
            deadline,
            are_chosen,
        };
        if columns.left_over(&table.first).is_some() {
            bail!(table.refuse(format!(
                "has more than two columns; {CHOOSE}; {}",
                table.list()
            )));
        }
        Ok(columns)
    }

    /// The text of `row` that would be lost without the user's word, if there is any.
    fn left_over<'a>(&self, row: &'a Row) -> Option<&'a str> {
        let is_read = |at| at == self.key || at == self.value || Some(at) == self.deadline;
        let mut cells = row.cells.iter().enumerate();
        let lost =
            cells.find(|&(at, cell)| !self.are_chosen && !is_read(at) && !cell.trim().is_empty());
        Some(lost?.1)
    }
}

impl Pairs {
    pub fn new(table: Table, choice: &Choice, spelling: Spelling) -> Result<Self> {
        let columns = Columns::new(&table, choice)?;
        Ok(Self {
            records: table.into_records(columns.key, columns.key.max(columns.value))?,
            columns,
            spelling,
            slips: Slips::default(),
        })
    }

    fn parse(&mut self, mut row: Row) -> Result<Record> {
        if let Some(lost) = self.columns.left_over(&row) {
            bail!("{} is in a third column; {CHOOSE}", excerpt(lost));
        }
        let Columns {
            key,
            value,
            deadline,
            ..
        } = self.columns;
        let deadline = deadline.and_then(|at| row.cells.get(at));
        let deadline = parse_deadline(deadline.map_or("", |cell| cell))?;
        self.slips
            .watch(row.line, &row.cells[key], &row.cells[value]);
        let key = self.spelling.field(row.cells[key].as_str().into())?;
        let value = self
            .spelling
            .field(mem::take(&mut row.cells[value]).into())?;
        Ok(Record {
            deadline,
            ..Record::new(row.line, key, value)?
        })
    }
}

impl Source for Pairs {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(row) = self.records.next_row()? else {
            return Ok(None);
        };
        let line = row.line;
        let record = self.parse(row);
        Ok(Some(
            record.with_context(|| self.records.text().place(line))?,
        ))
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.records.note.clone())
    }

    fn warnings(&self) -> Vec<String> {
        self.slips.warnings()
    }
}
