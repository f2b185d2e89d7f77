//! The file behind `--keys` or `--trace`: a list of keys, or a column of a table.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use naydb_text::excerpt;

use super::dialect::looks_like_json;
use super::header::is_named;
use super::keys::{Keys, find_separator};
use super::layout::Layout;
use super::table::Table;
use super::text::Text;
use crate::output::tell;

/// Takes each key, and its cell in a second column if one was asked for.
type Visit<'a> = &'a mut dyn FnMut(&str, Option<&str>) -> Result<()>;

#[derive(Args, Default, PartialEq)]
pub struct KeyFile {
    /// The file is CSV or TSV, with the keys in this column, by name or number from 1
    #[arg(long, value_name = "COLUMN")]
    key_column: Option<String>,
    /// Each line is one key, although the file looks like a table
    #[arg(long, conflicts_with = "key_column")]
    whole_lines: bool,
    #[command(flatten)]
    layout: Layout,
}

impl KeyFile {
    /// Calls `visit` for each key in order, and returns the file's name.
    pub fn read(&self, path: &Path, second_column: Option<&str>, visit: Visit) -> Result<String> {
        let mut text = self.layout.open(path)?;
        if !self.whole_lines && self.layout.delimiter.is_none() {
            self.refuse_unchosen_columns(&mut text)?;
        }
        let (name, mut is_empty) = (text.name.clone(), true);
        let visit: Visit = &mut |key, second| {
            is_empty = false;
            visit(key, second)
        };
        match &self.key_column {
            Some(column) => self.read_table(text, column, second_column, visit)?,
            None => self.read_list(text, visit)?,
        }
        ensure!(!is_empty, "{name}: there are no keys in it");
        Ok(name)
    }

    /// A table's rows all differ, so taken as whole keys they would give a wrong miss ratio.
    fn refuse_unchosen_columns(&self, text: &mut Text) -> Result<()> {
        if looks_like_json(text.ahead()) {
            let cause = "this is JSON; take the keys out of it, as with `jq -r .key`, or pass \
                --whole-lines if each line is one key";
            bail!(text.error(text.line, cause));
        }
        let Some((first, separator)) = find_separator(text, self.layout) else {
            return Ok(());
        };
        let flags = match (separator, &self.key_column) {
            // The header names the only column.
            (_, Some(name)) if is_named(first.text.trim_matches(['"', ',', ';']), name) => {
                return Ok(());
            }
            // A table's delimiter is never detected to be a space.
            (" ", _) => "--delimiter ' ' and --key-column",
            (_, None) => "--key-column",
            (_, Some(_)) => return Ok(()),
        };
        let cause = format!(
            "{} could be a row of a table; pass {flags} with the name or number of the keys' \
             column, or --whole-lines if each line is one key",
            excerpt(&first.text)
        );
        bail!(text.error(first.number, cause))
    }

    fn read_list(&self, text: Text, visit: Visit) -> Result<()> {
        ensure!(
            !self.layout.has_table_options(),
            "the options for CSV and TSV need --key-column"
        );
        let mut keys = Keys::new(text, self.layout)?;
        keys.takes_any_line = self.whole_lines;
        while let Some(key) = keys.next_key()? {
            visit(&key.text, None).with_context(|| keys.text.place(key.number))?;
        }
        Ok(())
    }

    fn read_table(&self, text: Text, key: &str, second: Option<&str>, visit: Visit) -> Result<()> {
        let Some(table) = Table::new(text, self.layout, None, &[Some(key), second])? else {
            return Ok(());
        };
        let key = table.column(key)?;
        let second = second.map(|column| table.column(column)).transpose()?;
        let mut records = table.into_records(key, key.max(second.unwrap_or(0)))?;
        let mut has_warned = false;
        while let Some(row) = records.next_row()? {
            let place = || records.text().place(row.line);
            let key = &row.cells[key];
            ensure!(!key.is_empty(), "{}: the key's column is empty", place());
            if !has_warned && key.trim() != key {
                has_warned = true;
                let (place, key) = (place(), excerpt(key));
                tell(&format!(
                    "warning: {place}: the key {key} keeps its spaces (--trim drops them)"
                ));
            }
            visit(key, second.map(|at| row.cells[at].as_str())).with_context(place)?;
        }
        Ok(())
    }
}
