//! Works out from a file's first rows whether it is JSON, and how a table's columns are separated.

use anyhow::{Result, bail};
use naydb_text::excerpt;

use super::layout::Layout;
use super::rows::{Row, Rows};
use super::text::Text;

const DELIMITERS: [u8; 4] = *b"\t,;|";
/// What the dumps of other stores, and settings files, put between a key and its value.
const ARROWS: [&str; 4] = [" ==> ", " => ", " -> ", " = "];

/// The rows of `text`. Their delimiter is the one that `layout` or a spreadsheet's `sep=;` line
/// gives, or else the one that splits the most of the first rows alike.
///
/// `likely` is the delimiter that the format's name suggests. Many a `.csv` has another.
pub fn detect(mut text: Text, layout: Layout, likely: Option<u8>) -> Result<Rows> {
    let given = layout.delimiter.or(take_declared_delimiter(&mut text)?);
    let mut rows = Rows {
        text,
        layout,
        delimiter: given.unwrap_or(b','),
    };
    if given.is_some() {
        return Ok(rows);
    }
    let scores = DELIMITERS.map(|delimiter| {
        rows.delimiter = delimiter;
        regular_rows(&rows.sample().0)
    });
    let top = scores.into_iter().max().unwrap_or(0);
    let scored = DELIMITERS.into_iter().zip(scores);
    let best = Vec::from_iter(scored.filter_map(|(it, score)| (score == top).then_some(it)));
    rows.delimiter = match best[..] {
        _ if likely == Some(b'\t') && rows.text.ahead().contains('\t') => b'\t',
        // Nothing splits, or the first row is faulty or longer than the sample.
        _ if top == 0 => (rows.text.ahead().bytes())
            .find(|byte| DELIMITERS.contains(byte))
            .unwrap_or(b','),
        [only] => only,
        // Tabs are rarely text, while commas often are.
        [b'\t', ..] if likely != Some(b',') => b'\t',
        _ => {
            let names = Vec::from_iter(best.into_iter().map(name_of)).join(" or ");
            let cause =
                format!("the columns could be separated by {names}; choose with --delimiter");
            bail!(rows.text.error(rows.text.line, cause));
        }
    };
    let (sample, _) = rows.sample();
    let first_cells = Vec::from_iter(sample.iter().map(|row| row.cells[0].as_str()));
    if let Some(arrow) = ARROWS
        .iter()
        .find(|arrow| most_contain(&first_cells, arrow))
    {
        let cause = format!(
            "the columns seem to be separated by {}; replace that with a tab, or name the true \
             separator with --delimiter",
            excerpt(arrow)
        );
        bail!(rows.text.error(rows.text.line, cause));
    }
    Ok(rows)
}

/// Whether `text` starts as a JSON object or array does, on one line or several.
pub fn looks_like_json(text: &str) -> bool {
    let line = text.split(['\r', '\n']).next().unwrap_or_default();
    let start = String::from_iter(line.chars().filter(|c| !c.is_whitespace()).take(2));
    matches!(start.as_str(), "{\"" | "{" | "[{" | "[")
}

/// Whether more than half of `texts` contain `separator`.
pub fn most_contain(texts: &[&str], separator: &str) -> bool {
    2 * texts.iter().filter(|text| text.contains(separator)).count() > texts.len()
}

pub fn name_of(delimiter: u8) -> String {
    match delimiter {
        b'\t' => "tab".to_owned(),
        other => excerpt(&char::from(other).to_string()),
    }
}

fn take_declared_delimiter(text: &mut Text) -> Result<Option<u8>> {
    let line = text.ahead().split(['\r', '\n']).next().unwrap_or_default();
    let &[b's', b'e', b'p', b'=', delimiter] = line.trim_matches('"').as_bytes() else {
        return Ok(None);
    };
    text.next_line(usize::MAX)?;
    Ok(Some(delimiter))
}

/// How many rows split into the same number of columns, two or more.
fn regular_rows(rows: &[Row]) -> usize {
    let widths = || rows.iter().map(|row| row.cells.len()).filter(|&it| it > 1);
    let alike = |width| widths().filter(|&other| other == width).count();
    widths().map(alike).max().unwrap_or(0)
}
