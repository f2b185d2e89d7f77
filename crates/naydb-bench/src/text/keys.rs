//! Reads a list of keys, one a line, as editors and spreadsheets save it.

use std::path::Path;

use super::{Error, Lines, excerpt};

/// The most keys that [`read_keys`] accepts, since it holds them all in memory.
pub const MAX_LIST_KEYS: usize = 100_000_000;
/// The most bytes of keys that [`read_keys`] accepts.
pub const MAX_LIST_BYTES: u64 = 8 << 30;

const MAX_KEY_BYTES: usize = 64 << 10;
/// Enough to tell the first line from the rest, and a habit of the file from chance.
const SAMPLED_LINES: usize = 1000;
const MAX_TITLE_LINES: usize = 5;
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// The keys in the file at `path` (`-` for standard input), in order and with repeats.
///
/// The file has one key a line, in any form that [`Lines`] reads. Dropped are: blank lines,
/// spaces around a key, and a spreadsheet's empty rows and trailing empty columns. A key in
/// double quotes is taken exactly, with `""` for a quote.
///
/// # Errors
///
/// Names the line and the cause for a title, a `key` heading, a code fence, a second
/// tab-separated column and a key over the store's limit. A list without keys is an error too.
pub fn read_keys(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    // Quoting can double a key.
    keys_of(Lines::open(path, 4 * MAX_KEY_BYTES)?)
}

fn keys_of(mut lines: Lines) -> Result<Vec<Vec<u8>>, Error> {
    let sample: Vec<(u64, String)> = (0..SAMPLED_LINES)
        .map_while(|at| {
            lines
                .peek(at)
                .map(|line| (line.number, line.text.trim().to_owned()))
        })
        .filter(|(_, text)| !is_empty_row(text))
        .collect();
    if let Some((line, cause)) = find_preamble(&sample) {
        let remedy = "remove the line, or put it in double quotes if it is a key";
        return Err(lines.error(line, format!("{cause}; {remedy}")));
    }
    let empty_columns =
        sample.len() > 1 && sample.iter().all(|(_, text)| text.ends_with(SEPARATORS));

    let (mut keys, mut bytes) = (Vec::new(), 0);
    while let Some(line) = lines.next().transpose()? {
        if is_empty_row(&line.text) {
            continue;
        }
        let key = parse_key(&line.text, empty_columns)
            .map_err(|cause| lines.error(line.number, cause))?;
        bytes += key.len() as u64;
        if keys.len() == MAX_LIST_KEYS || bytes > MAX_LIST_BYTES {
            let limit = format!("{MAX_LIST_KEYS} keys or {} GiB", MAX_LIST_BYTES >> 30);
            return Err(lines.error(line.number, format!("the list passes the limit of {limit}")));
        }
        keys.push(key.into_bytes());
    }
    if keys.is_empty() {
        return Err(lines.error(None, "there are no keys in it; expected one key a line"));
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
    let key = match unquote(text) {
        Some(key) => key,
        None if text.contains('\t') => {
            let shown = excerpt(text);
            return Err(format!(
                "{shown} has several columns; keep one, as with `cut -f1`"
            ));
        }
        None => text.to_owned(),
    };
    if key.len() > MAX_KEY_BYTES {
        return Err(format!(
            "the key has {} bytes; the limit is {MAX_KEY_BYTES}",
            key.len()
        ));
    }
    Ok(key)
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
        let keys = keys_of(lines).map_err(|error| error.to_string())?;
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
