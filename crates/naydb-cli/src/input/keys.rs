//! Reads a list of keys, one a line, as editors and spreadsheets save it.

use std::fmt::Display;
use std::path::Path;

use naydb::MAX_KEY_BYTES;
use naydb_bench::text::excerpt;

use super::{Error, Lines};

/// The most keys that [`read_keys`] accepts, since it holds them all in memory.
const MAX_LIST_KEYS: usize = 100_000_000;
/// The most bytes of keys that [`read_keys`] accepts.
const MAX_LIST_BYTES: u64 = 8 << 30;

/// Quoting can double a key, and so can hexadecimal.
const MAX_LINE_BYTES: usize = 4 * MAX_KEY_BYTES;
/// Enough to tell the first line from the rest, and a habit of the file from chance.
const SAMPLED_LINES: usize = 1000;
const MAX_TITLE_LINES: usize = 5;
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// A list of keys, read as a stream. Yields each key with the number of its line.
///
/// The file has one key a line, in any form that [`Lines`] reads. Dropped are: blank lines,
/// spaces around a key, and a spreadsheet's empty rows and trailing empty columns. A key in
/// double quotes is taken exactly, with `""` for a quote.
///
/// Errors name the line and the cause for a title, a `key` heading, a code fence and a second
/// tab-separated column. A list without keys is an error too.
pub struct Keys {
    lines: Lines,
    empty_columns: bool,
}

impl Keys {
    /// Reads the file at `path`, or standard input if that is `-`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::new(Lines::open(path, MAX_LINE_BYTES)?)
    }

    /// Reads what is left of `lines`.
    pub fn new(mut lines: Lines) -> Result<Self, Error> {
        while lines.peek(0).is_some_and(|line| is_empty_row(&line.text)) {
            lines.next();
        }
        let sample: Vec<(u64, String)> = (0..SAMPLED_LINES)
            .map_while(|at| {
                lines
                    .peek(at)
                    .map(|line| (line.number, line.text.trim().to_owned()))
            })
            .filter(|(_, text)| !is_empty_row(text))
            .collect();
        if sample.is_empty() {
            lines.next().transpose()?;
            return Err(lines.error(None, "there are no keys in it; expected one key a line"));
        }
        if let Some((line, cause)) = find_preamble(&sample) {
            let remedy = "remove the line, or put it in double quotes if it is a key";
            return Err(lines.error(line, format!("{cause}; {remedy}")));
        }
        let empty_columns =
            sample.len() > 1 && sample.iter().all(|(_, text)| text.ends_with(SEPARATORS));
        Ok(Self {
            lines,
            empty_columns,
        })
    }

    /// An error that names a line of this file.
    pub fn error(&self, line: u64, cause: impl Display) -> Error {
        self.lines.error(line, cause)
    }
}

impl Iterator for Keys {
    type Item = Result<(u64, String), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = self
            .lines
            .find(|line| !line.as_ref().is_ok_and(|line| is_empty_row(&line.text)))?;
        Some(line.and_then(|line| {
            let key = parse_key(&line.text, self.empty_columns);
            Ok((
                line.number,
                key.map_err(|cause| self.error(line.number, cause))?,
            ))
        }))
    }
}

/// All [`Keys`] in the file at `path` (`-` for standard input), in order and with repeats.
///
/// # Errors
///
/// Those of [`Keys`], a key over the store's limit, and a list over [`MAX_LIST_KEYS`] or
/// [`MAX_LIST_BYTES`].
pub fn read_keys(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    collect(Keys::open(path)?)
}

fn collect(mut list: Keys) -> Result<Vec<Vec<u8>>, Error> {
    let (mut keys, mut bytes) = (Vec::new(), 0);
    while let Some((line, key)) = list.next().transpose()? {
        if key.len() > MAX_KEY_BYTES {
            let cause = format!(
                "the key has {} bytes; the limit is {MAX_KEY_BYTES}",
                key.len()
            );
            return Err(list.error(line, cause));
        }
        bytes += key.len() as u64;
        if keys.len() == MAX_LIST_KEYS || bytes > MAX_LIST_BYTES {
            let limit = format!("{MAX_LIST_KEYS} keys or {} GiB", MAX_LIST_BYTES >> 30);
            return Err(list.error(line, format!("the list passes the limit of {limit}")));
        }
        keys.push(key.into_bytes());
    }
    Ok(keys)
}

fn is_filler(c: char) -> bool {
    c.is_whitespace() || SEPARATORS.contains(&c)
}

fn is_empty_row(text: &str) -> bool {
    text.chars().all(is_filler)
}

fn parse_key(text: &str, empty_columns: bool) -> Result<String, String> {
    let text = if empty_columns {
        text.trim_end_matches(is_filler)
    } else {
        text
    }
    .trim();
    match unquote(text) {
        Some(key) => Ok(key),
        None if text.contains('\t') => Err(format!(
            "{} has several columns; keep one, as with `cut -f1`",
            excerpt(text)
        )),
        None => Ok(text.to_owned()),
    }
}

/// `None` unless `text` is one whole quoted field: `"Weird Al" Yankovic` is a key as it stands.
fn unquote(text: &str) -> Option<String> {
    let inner = text.strip_prefix('"')?.strip_suffix('"')?;
    (!inner.replace("\"\"", "").contains('"')).then(|| inner.replace("\"\"", "\""))
}

/// The first line, if it seems to be about the keys instead of being one, and why.
fn find_preamble(sample: &[(u64, String)]) -> Option<(u64, String)> {
    let (line, first) = sample.first()?;
    if unquote(first).is_some() {
        return None;
    }
    let first_cell = first
        .split(SEPARATORS)
        .next()?
        .trim_matches(['"', ' '])
        .to_lowercase();
    let is_prose = |text: &str| text.trim_end_matches(is_filler).contains(' ');
    let title_lines = sample.iter().take_while(|(_, text)| is_prose(text)).count();
    let rest = &sample[title_lines..];
    let what = if first.starts_with("```") {
        "a code fence"
    } else if first_cell == "sep=" {
        "a spreadsheet's separator line"
    } else if matches!(first_cell.as_str(), "key" | "keys") {
        "a column heading"
    } else if (1..=MAX_TITLE_LINES).contains(&title_lines)
        && rest.len() > title_lines
        && !rest.iter().any(|(_, text)| is_prose(text))
    {
        "a title, since no key below it has a space"
    } else {
        return None;
    };
    Some((*line, format!("{} looks like {what}", excerpt(first))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(text: &str) -> Result<Vec<String>, String> {
        let lines = Lines::new("f", std::io::Cursor::new(text.to_owned()), usize::MAX).unwrap();
        let keys = Keys::new(lines)
            .and_then(collect)
            .map_err(|error| error.to_string())?;
        Ok(keys
            .into_iter()
            .map(|key| String::from_utf8(key).unwrap())
            .collect())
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
        let text = "\"key\"\n\" a \"\"b\"\"\"\n\"Al\" and \"Bo\"\nc,\n#d\n";
        assert_eq!(
            keys(text).unwrap(),
            ["key", " a \"b\"", "\"Al\" and \"Bo\"", "c,", "#d"]
        );
        assert_eq!(keys("New York\nParis\nSan Jose\nRome\n").unwrap().len(), 4);
    }

    #[test]
    fn what_is_not_a_key_is_refused_by_line() {
        let long = format!("a\n{}", "x".repeat(MAX_KEY_BYTES + 1));
        for (text, expected) in [
            (
                "\nHot keys, May\n\na\nb\n",
                "f, line 2: \"Hot keys, May\" looks like a title",
            ),
            (
                "Key,count\na,1\n",
                "f, line 1: \"Key,count\" looks like a column heading",
            ),
            (
                "sep=;\na\n",
                "f, line 1: \"sep=;\" looks like a spreadsheet's",
            ),
            (
                "```\na\n```\n",
                "f, line 1: \"```\" looks like a code fence",
            ),
            ("a\nb\t2\n", "f, line 2: \"b\\t2\" has several columns"),
            (&long, "f, line 2: the key has 65537 bytes"),
            (" \n", "f: there are no keys"),
        ] {
            let message = keys(text).unwrap_err();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
