//! Works out from a table's first lines how its columns are separated.

use anyhow::{Result, bail};
use naydb_bench::text::{Line, Lines, excerpt};

use super::rows::{Dialect, Row, Rows};

const DELIMITERS: [u8; 4] = *b"\t,;|";
const SAMPLED_LINES: usize = 100;
const SAMPLED_BYTES: usize = 1 << 20;

/// What the command line and the file's name say.
#[derive(Clone, Copy)]
pub struct Hints {
    pub delimiter: Option<u8>,
    /// The delimiter that the format's name suggests. Many a `.csv` has another.
    pub likely: Option<u8>,
    pub quotes: bool,
    pub trim: bool,
}

/// The dialect, and the first rows in it. Consumes only a spreadsheet's `sep=;` line.
pub fn detect(lines: &mut Lines, hints: Hints) -> Result<(Dialect, Vec<Row>)> {
    let declared = take_declared_delimiter(lines);
    let sample = sample(lines);
    let read_with = |delimiter| {
        let padded = delimiter != b'\t' && (hints.trim || is_padded(&sample, delimiter));
        let dialect = Dialect {
            delimiter,
            quotes: hints.quotes,
            padded,
        };
        let rows = Rows::new(sample.iter().cloned().map(Ok), dialect);
        (dialect, rows.map_while(Result::ok).collect::<Vec<_>>())
    };
    if let Some(delimiter) = hints.delimiter.or(declared) {
        return Ok(read_with(delimiter));
    }

    let scores = DELIMITERS.map(|delimiter| (delimiter, regular_rows(&read_with(delimiter).1)));
    let top = scores.iter().map(|&(_, score)| score).max().unwrap_or(0);
    let best: Vec<u8> = scores
        .iter()
        .filter(|&&(_, score)| score == top)
        .map(|&(delimiter, _)| delimiter)
        .collect();
    let delimiter = match best[..] {
        // Nothing splits. Whatever is wrong shows best with the delimiter that the line has.
        _ if top == 0 => {
            let occurs = |&delimiter: &u8| {
                sample
                    .first()
                    .is_some_and(|line| line.text.contains(char::from(delimiter)))
            };
            hints
                .likely
                .into_iter()
                .chain(DELIMITERS)
                .find(occurs)
                .unwrap_or(b',')
        }
        _ if hints.likely == Some(b'\t') && scores[0].1 > 0 => b'\t',
        [only] => only,
        // Tabs are rarely text, while commas often are.
        [b'\t', ..] if hints.likely != Some(b',') => b'\t',
        _ => {
            let names: Vec<_> = best.iter().map(|&delimiter| name_of(delimiter)).collect();
            let cause = format!(
                "the columns could be separated by {}; choose with --delimiter",
                names.join(" or ")
            );
            bail!(lines.error(sample.first().map(|line| line.number), cause));
        }
    };
    Ok(read_with(delimiter))
}

pub fn name_of(delimiter: u8) -> String {
    match delimiter {
        b'\t' => "tab".to_owned(),
        other => excerpt(&char::from(other).to_string()),
    }
}

/// The commonest of `values`; of equally common ones, the earliest.
pub fn commonest(values: &[usize]) -> Option<usize> {
    let count = |value: &usize| values.iter().filter(|&other| other == value).count();
    values.iter().copied().rev().max_by_key(count)
}

fn take_declared_delimiter(lines: &mut Lines) -> Option<u8> {
    let line = lines.peek(0)?.text.trim_matches('"');
    let &[delimiter] = line.strip_prefix("sep=")?.as_bytes() else {
        return None;
    };
    lines.next();
    Some(delimiter)
}

fn sample(lines: &mut Lines) -> Vec<Line> {
    let mut bytes = 0;
    let sample = (0..SAMPLED_LINES).map_while(|at| {
        if bytes > SAMPLED_BYTES {
            return None;
        }
        let line = lines.peek(at)?;
        bytes += line.text.len();
        Some(line.clone())
    });
    sample.collect()
}

/// How many rows split into the same number of columns, two or more.
fn regular_rows(rows: &[Row]) -> usize {
    let widths: Vec<_> = rows
        .iter()
        .map(|row| row.cells.len())
        .filter(|&width| width > 1)
        .collect();
    let usual = commonest(&widths);
    widths.iter().filter(|&&width| Some(width) == usual).count()
}

/// Whether a space follows every delimiter outside quotes, as in `a, b, c`.
fn is_padded(sample: &[Line], delimiter: u8) -> bool {
    let text: Vec<_> = sample
        .iter()
        .map(|line| line.text.trim_end_matches([' ', delimiter.into()]))
        .collect();
    let text = text.join("\n");
    let unquoted = text.split('"').step_by(2);
    let mut after_delimiters = unquoted
        .flat_map(|part| part.split(char::from(delimiter)).skip(1))
        .peekable();
    delimiter != b' '
        && after_delimiters.peek().is_some()
        && after_delimiters.all(|cell| cell.starts_with(' '))
}
