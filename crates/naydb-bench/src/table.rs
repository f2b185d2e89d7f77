//! Text in columns: the tables of reports, and those of the command.

use std::fmt;

use comfy_table::{CellAlignment, presets};

pub(crate) struct Table {
    pub(crate) title: String,
    pub(crate) columns: Vec<Column>,
}

/// One column of a [`grid`].
#[derive(Clone, Debug)]
pub struct Column {
    /// Stands above the cells.
    pub heading: String,
    /// Numbers are aligned right, and other text left.
    pub numeric: bool,
    /// From the top. Every column of a grid has as many.
    pub cells: Vec<String>,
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

/// Lines of text with the columns side by side, each after two spaces.
///
/// ```
/// use naydb_bench::table::{Column, grid};
///
/// let column = |heading: &str, numeric, cell: &str| Column {
///     heading: heading.into(),
///     numeric,
///     cells: vec![cell.into()],
/// };
/// let columns = [column("key", false, "apple"), column("bytes", true, "5")];
/// assert_eq!(grid(&columns), "  key    bytes\n  apple      5");
/// ```
pub fn grid(columns: &[Column]) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING)
        .set_header(columns.iter().map(|column| &column.heading));
    let lines = columns.iter().map(|column| column.cells.len()).min();
    for line in 0..lines.unwrap_or(0) {
        grid.add_row(columns.iter().map(|column| &column.cells[line]));
    }
    for (drawn, column) in grid.column_iter_mut().zip(columns) {
        drawn.set_padding((2, 0));
        if column.numeric {
            drawn.set_cell_alignment(CellAlignment::Right);
        }
    }
    grid.trim_fmt()
}
