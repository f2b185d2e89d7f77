//! Text in columns.

use comfy_table::{CellAlignment, presets};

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

/// Lines of text with the columns side by side, each after two spaces.
///
/// ```
/// use naydb_text::{Column, grid};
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
