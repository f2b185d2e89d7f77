//! Works out from a table's first lines how its columns are separated.

use anyhow::{Result, bail};
use naydb_bench::text::excerpt;

use super::layout::Layout;
use super::rows::{Dialect, Row, Rows};
use crate::input::{Line, Lines};

const DELIMITERS: [u8; 4] = *b"\t,;|";
const SAMPLED_LINES: usize = 100;
const SAMPLED_BYTES: usize = 1 << 20;

/// The dialect, and the first rows in it. Consumes only a spreadsheet's `sep=;` line.
///
/// `likely` is the delimiter that the format's name suggests. Many a `.csv` has another.
pub fn detect(
    lines: &mut Lines,
    layout: Layout,
    likely: Option<u8>,
) -> Result<(Dialect, Vec<Row>)> {
    let declared = take_declared_delimiter(lines);
    let sample = sample(lines);
    let read_with = |delimiter| {
        let padded = delimiter != b'\t' && (layout.trim || is_padded(&sample, delimiter));
        let dialect = Dialect {
            delimiter,
            layout,
            padded,
        };
        let rows = Rows::new(sample.iter().cloned().map(Ok), dialect);
        (dialect, rows.map_while(Result::ok).collect::<Vec<_>>())
    };
    if let Some(delimiter) = layout.delimiter.or(declared) {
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
            likely
                .into_iter()
                .chain(DELIMITERS)
                .find(occurs)
                .unwrap_or(b',')
        }
        _ if likely == Some(b'\t') && scores[0].1 > 0 => b'\t',
        [only] => only,
        // Tabs are rarely text, while commas often are.
        [b'\t', ..] if likely != Some(b',') => b'\t',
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

/// Whether a space follows the delimiters outside quotes, as in `a, b, c`. A few may go without
/// one if a quote or an empty column follows.
fn is_padded(sample: &[Line], delimiter: u8) -> bool {
    let text: Vec<_> = sample
        .iter()
        .map(|line| line.text.trim_end_matches([' ', delimiter.into()]))
        .collect();
    let text = text.join("\n");
    let unquoted = text.split('"').step_by(2);
    let (spaced, bare): (Vec<_>, Vec<_>) = unquoted
        .flat_map(|part| part.split(char::from(delimiter)).skip(1))
        .partition(|cell| cell.starts_with(' '));
    delimiter != b' ' && spaced.len() > bare.len() && bare.iter().all(|cell| cell.is_empty())
}
