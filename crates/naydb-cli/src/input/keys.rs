//! Reads a list of keys, one a line, as editors and spreadsheets save it.

use std::iter;

use anyhow::{Result, bail};
use naydb_text::excerpt;

use super::dialect::most_contain;
use super::header::{ASK, how_to_skip, is_named, is_plainly_data, repeats_header};
use super::layout::Layout;
use super::text::{Line, Text};

/// Several times the longest key in hexadecimal.
const MAX_LINE_BYTES: usize = 1 << 20;
/// Enough to tell the first line from the rest, and a habit of the file from chance.
const SAMPLED_LINES: usize = 1000;
const MAX_TITLE_LINES: usize = 5;
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// Blank lines, spaces around a key and a spreadsheet's empty columns are dropped. A key in double
/// quotes is taken exactly, with `""` for a quote.
pub struct Keys {
    pub text: Text,
    layout: Layout,
    has_empty_columns: bool,
    /// The header's line and text, once it has been skipped.
    header: Option<(u64, String)>,
    /// Without it, a tab is taken for a second column, and an open quote for a cell of many lines.
    pub takes_any_line: bool,
}

impl Keys {
    /// Unless `layout` says what the first line is, one that stands out from the keys is refused.
    pub fn new(mut text: Text, layout: Layout) -> Result<Self> {
        let lines = sample(&mut text, layout);
        let ends_empty = |line: &Line| line.text.trim_end_matches(' ').ends_with(SEPARATORS);
        let mut keys = Self {
            text,
            layout,
            has_empty_columns: lines.len() > 1 && lines.iter().all(ends_empty),
            header: None,
            takes_any_line: true,
        };
        if layout.has_header() == Some(true) {
            keys.header = keys.next_key()?.map(|line| (line.number, line.text));
        }
        if layout.has_header() != Some(false) {
            keys.refuse_a_heading()?;
        }
        keys.takes_any_line = false;
        Ok(keys)
    }

    /// The next line that has a key, with that key as its text.
    pub fn next_key(&mut self) -> Result<Option<Line>> {
        while let Some(line) = self.layout.next_line(&mut self.text, MAX_LINE_BYTES)? {
            let mut cell = line.text.trim();
            if self.has_empty_columns {
                cell = cell.trim_end_matches(is_filler);
            }
            let text = match unquote(cell) {
                Some(key) => key,
                None if cell.is_empty() => continue,
                None if self.takes_any_line => cell.to_owned(),
                None if cell.starts_with('"') && cell.matches('"').count() % 2 == 1 => {
                    let cause = format!(
                        "{} opens a double quote but does not close it; a key must be on one \
                         line, with \"\" for a quote inside quotes",
                        excerpt(cell)
                    );
                    bail!(self.text.error(line.number, cause));
                }
                None if cell.contains('\t') => {
                    let cell = excerpt(cell);
                    let cause = format!("{cell} has several columns; keep one, as with `cut -f1`");
                    bail!(self.text.error(line.number, cause));
                }
                None => cell.to_owned(),
            };
            if let Some((header_line, header)) = &self.header
                && text == *header
            {
                bail!(self.text.error(line.number, repeats_header(*header_line)));
            }
            return Ok(Some(Line { text, ..line }));
        }
        Ok(None)
    }

    fn refuse_a_heading(&mut self) -> Result<()> {
        let mut copy = Self {
            text: self.text.sample(),
            header: None,
            ..*self
        };
        let keys = Vec::from_iter(iter::from_fn(|| copy.next_key().ok()?).take(SAMPLED_LINES));
        let [first, rest @ ..] = &keys[..] else {
            return Ok(());
        };
        if rest.is_empty() {
            return Ok(());
        }
        // The number of lines at the top that pass `test`, if they are few and no other line does.
        let lead = |test: fn(&str) -> bool| {
            let lines = keys.iter().take_while(|key| test(&key.text)).count();
            let is_short = (1..=MAX_TITLE_LINES).contains(&lines) && keys.len() > 2 * lines;
            (is_short && !keys[lines..].iter().any(|key| test(&key.text))).then_some(lines)
        };
        // Whether most of the other lines pass `test`, and the first does not.
        let lacks = |test: fn(&str) -> bool| {
            !test(&first.text) && 2 * rest.iter().filter(|key| test(&key.text)).count() > rest.len()
        };
        let has_digit: fn(&str) -> bool = |key| key.contains(|c: char| c.is_ascii_digit());
        let word = first.text.split(SEPARATORS).next().unwrap_or_default();
        let is_heading = ["key", "keys", "sep="]
            .iter()
            .any(|name| is_named(word, name))
            || (!word.starts_with(char::is_numeric) && lacks(is_plainly_data))
            || (rest.len() > 1 && lacks(has_digit));
        let lines = lead(|key| key.contains(' '))
            .or(lead(|key| !is_plainly_data(key)))
            .or(lead(|key| !key.contains(|c: char| c.is_ascii_digit())))
            .or(is_heading.then_some(1));
        if let Some(lines) = lines {
            let shown = excerpt(&first.text);
            let cause = match self.header {
                None => format!(
                    "{shown} {ASK}. {}",
                    how_to_skip(&first.text, keys[lines].number)
                ),
                Some(_) => format!(
                    "{shown} could be the header, below a title; pass --skip-lines {}, with \
                     --header to skip it or --no-header to keep it",
                    first.number - 1
                ),
            };
            bail!(self.text.error(first.number, cause));
        }
        Ok(())
    }
}

/// The first line, and a separator that most of the first lines have outside quotes, if there is
/// one. Such a file may be a table.
pub fn find_separator(text: &mut Text, layout: Layout) -> Option<(Line, &'static str)> {
    let lines = sample(text, layout);
    let cells = lines
        .iter()
        .map(|line| line.text.trim_start().trim_end_matches(is_filler));
    let cells = cells.filter(|cell| !cell.is_empty());
    let bare = Vec::from_iter(cells.map(|cell| unquote(cell).map_or(cell, |_| "")));
    let separators = ["\t", ",", ";", "|", " "];
    let separator = separators.into_iter().find(|it| most_contain(&bare, it))?;
    Some((lines.into_iter().next()?, separator))
}

fn sample(text: &mut Text, layout: Layout) -> Vec<Line> {
    let mut copy = text.sample();
    let lines = iter::from_fn(|| layout.next_line(&mut copy, MAX_LINE_BYTES).ok()?);
    lines.take(SAMPLED_LINES).collect()
}

fn is_filler(c: char) -> bool {
    c.is_whitespace() || SEPARATORS.contains(&c)
}

/// The content of one whole quoted cell. `"Weird Al" Yankovic` is not one.
fn unquote(cell: &str) -> Option<String> {
    let inner = cell.strip_prefix('"')?.strip_suffix('"')?;
    let is_whole = !inner.split("\"\"").any(|part| part.contains('"'));
    is_whole.then(|| inner.replace("\"\"", "\""))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn keys(text: &str) -> Result<Vec<String>, String> {
        let text = Text::new("f", Cursor::new(text.to_owned()));
        Keys::new(text, Layout::default())
            .and_then(|mut keys| {
                let lines = iter::from_fn(|| keys.next_key().transpose());
                lines.map(|line| Ok(line?.text)).collect()
            })
            .map_err(|error| error.to_string())
    }

    #[test]
    fn untidy_lists_give_the_same_keys() {
        for text in [
            "a\nb,c\na",
            "\u{feff}\r\n a \r\n\r\n  \r\nb,c\t\r\na\r\n",
            "\"a\"\n\"b,c\"\n\"a\"\n",
            "a,,\n\"b,c\",,\na,,\n,,\n,,\n",
            "a;\nb,c;\na;\n;\n",
        ] {
            assert_eq!(keys(text).unwrap(), ["a", "b,c", "a"], "{text:?}");
        }
    }

    #[test]
    fn odd_keys_survive() {
        let text = "a\n\"key\"\n\" a \"\"b\"\"\"\n\"Al\" and \"Bo\"\nc,\n#d\n;\n";
        assert_eq!(
            keys(text).unwrap(),
            ["a", "key", " a \"b\"", "\"Al\" and \"Bo\"", "c,", "#d", ";"]
        );
        assert_eq!(keys("New York\nParis\nSan Jose\nRome\n").unwrap().len(), 4);
    }

    #[test]
    fn a_first_line_that_stands_out_is_refused_with_the_flags_that_settle_it() {
        for (text, line, first, skip) in [
            ("\nHot keys, May\n\na\nb\n", 2, "Hot keys, May", 3),
            ("Key,count\na,1\n", 1, "Key,count", 1),
            ("\"key\"\n\"a\"\n", 1, "key", 1),
            ("sep=;\na\n", 1, "sep=;", 1),
            ("block\n17\n4\n", 1, "block", 1),
            ("url\n/a\n/b\n", 1, "url", 1),
            ("name\nk1\nk2\n", 1, "name", 1),
        ] {
            assert_eq!(
                keys(text).unwrap_err(),
                format!(
                    "f, line {line}: {first:?} {ASK}. If it is a title, pass --skip-lines {skip}"
                )
            );
        }
    }

    #[test]
    fn a_second_column_is_refused_by_line() {
        let message = keys("a\nb\t2\n").unwrap_err();
        assert!(
            message.starts_with("f, line 2: \"b\\t2\" has several columns"),
            "{message}"
        );
    }
}
