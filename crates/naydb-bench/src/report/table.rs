//! A titled grid of text, shown alike in a terminal and on a page.

use std::fmt;

use comfy_table::{CellAlignment, presets};

pub(super) struct Table {
    pub(super) title: String,
    pub(super) columns: Vec<Column>,
}

pub(super) struct Column {
    pub(super) heading: String,
    pub(super) numeric: bool,
    pub(super) cells: Vec<String>,
}

/// Builds a table column by column, with a line for each item.
pub(super) struct TableOf<T> {
    items: Vec<T>,
    columns: Vec<Column>,
}

impl<T> TableOf<T> {
    pub(super) fn new(items: impl IntoIterator<Item = T>) -> Self {
        Self {
            items: items.into_iter().collect(),
            columns: Vec::new(),
        }
    }

    pub(super) fn label(mut self, heading: &str, cell: impl Fn(&T) -> String) -> Self {
        let cells = self.items.iter().map(cell).collect();
        self.columns.push(Column {
            heading: heading.into(),
            numeric: false,
            cells,
        });
        self
    }

    /// A column with no figure at all is left out.
    pub(super) fn figure(mut self, heading: &str, cell: impl Fn(&T) -> Option<String>) -> Self {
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
    pub(super) fn titled(self, title: impl Into<String>) -> Option<Table> {
        (!self.items.is_empty()).then(|| Table {
            title: title.into(),
            columns: self.columns,
        })
    }
}

impl Table {
    pub(super) fn lines(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut grid = comfy_table::Table::new();
        grid.load_style(presets::NOTHING)
            .set_header(self.columns.iter().map(|column| &column.heading));
        for line in 0..self.lines() {
            grid.add_row(self.columns.iter().map(|column| &column.cells[line]));
        }
        for (drawn, column) in grid.column_iter_mut().zip(&self.columns) {
            drawn.set_padding((2, 0));
            if column.numeric {
                drawn.set_cell_alignment(CellAlignment::Right);
            }
        }
        write!(f, "{}\n{}", self.title, grid.trim_fmt())
    }
}
