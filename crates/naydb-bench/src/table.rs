//! The tables of reports.

use std::fmt;

use naydb_text::{Column, grid};

pub(crate) struct Table {
    pub(crate) title: String,
    pub(crate) columns: Vec<Column>,
}

/// Builds a table column by column, with a line for each item.
pub(crate) struct TableOf<T> {
    items: Vec<T>,
    columns: Vec<Column>,
}

impl<T> TableOf<T> {
    pub(crate) fn new(items: impl IntoIterator<Item = T>) -> Self {
        Self {
            items: items.into_iter().collect(),
            columns: Vec::new(),
        }
    }

    pub(crate) fn label(mut self, heading: &str, cell: impl Fn(&T) -> String) -> Self {
        let cells = self.items.iter().map(cell).collect();
        self.columns.push(Column {
            heading: heading.into(),
            numeric: false,
            cells,
        });
        self
    }

    /// A column with no figure at all is left out.
    pub(crate) fn figure(mut self, heading: &str, cell: impl Fn(&T) -> Option<String>) -> Self {
        let cells: Vec<_> = self.items.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            let cells = cells
                .into_iter()
                .map(|cell| cell.unwrap_or_else(|| "-".into()))
                .collect();
            self.columns.push(Column {
                heading: heading.into(),
                numeric: true,
                cells,
            });
        }
        self
    }

    /// `None` if there is no line.
    pub(crate) fn titled(self, title: impl Into<String>) -> Option<Table> {
        (!self.items.is_empty()).then(|| Table {
            title: title.into(),
            columns: self.columns,
        })
    }
}

impl Table {
    pub(crate) fn lines(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.title, grid(&self.columns))
    }
}
