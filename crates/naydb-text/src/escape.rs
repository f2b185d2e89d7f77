//! Makes any bytes safe to show on one line of a terminal.

use std::fmt::{self, Display, Formatter};

/// Shows `bytes` on one line, so that different bytes never look alike by their escapes.
///
/// Printable UTF-8 stays as it is. Tab, line feed, carriage return and backslash become `\t`,
/// `\n`, `\r` and `\\`. Other control characters, and bytes that are not UTF-8, become `\xNN`.
///
/// ```
/// use naydb_text::escape;
/// assert_eq!(escape(b"caf\xc3\xa9\x1b[0m\xff\\").to_string(), r"café\x1b[0m\xff\\");
/// ```
pub fn escape(bytes: &[u8]) -> impl Display + '_ {
    fmt::from_fn(move |f| {
        for chunk in bytes.utf8_chunks() {
            write_text(f, chunk.valid(), |c| c == '\\' || steers_terminal(c))?;
            write_hex(f, chunk.invalid())?;
        }
        Ok(())
    })
}

/// Like [`escape`], but leaves backslashes alone: for paths and whole messages.
///
/// ```
/// use naydb_text::escape_controls;
/// assert_eq!(escape_controls("C:\\data\x07").to_string(), r"C:\data\x07");
/// ```
pub fn escape_controls(text: &str) -> impl Display + '_ {
    fmt::from_fn(move |f| write_text(f, text, steers_terminal))
}

/// The start of `text` in quotes, short enough for a message.
///
/// ```
/// assert_eq!(naydb_text::excerpt("a\tb"), r#""a\tb""#);
/// ```
pub fn excerpt(text: &str) -> String {
    const SHOWN_CHARS: usize = 40;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("\"{}...\"", escape_controls(&text[..end])),
        None => format!("\"{}\"", escape_controls(text)),
    }
}

/// Whether `c` is a control character, breaks a line or reverses the text after it.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn write_text(f: &mut Formatter, text: &str, escaped: impl Fn(char) -> bool) -> fmt::Result {
    let mut written = 0;
    for (at, found) in text.match_indices(escaped) {
        f.write_str(&text[written..at])?;
        match found {
            "\t" => f.write_str(r"\t")?,
            "\n" => f.write_str(r"\n")?,
            "\r" => f.write_str(r"\r")?,
            "\\" => f.write_str(r"\\")?,
            _ => write_hex(f, found.as_bytes())?,
        }
        written = at + found.len();
    }
    f.write_str(&text[written..])
}

fn write_hex(f: &mut Formatter, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn multi_byte_controls_are_escaped() {
        let shown = escape("a\u{9b}b\u{202e}c\u{7f}\r\n".as_bytes()).to_string();
        assert_eq!(shown, r"a\xc2\x9bb\xe2\x80\xaec\x7f\r\n");
    }
}
