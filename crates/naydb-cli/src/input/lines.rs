//! Splits decoded text into numbered lines of bounded length.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Error;
use super::decode::Decoder;

/// One line of a text file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// Counted from 1, blank lines included, as an editor shows it.
    pub number: u64,
    /// The line without its end.
    pub text: String,
    /// `"\n"`, `"\r\n"` or `"\r"`; empty for a last line that has no end.
    pub end: &'static str,
}

impl Line {
    /// Whether the line holds nothing but white space.
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

/// The lines of a UTF-8 or UTF-16 file, with or without a byte-order mark, read as a stream.
///
/// Lines may end in LF, CRLF or CR. Iteration stops after the first error.
pub struct Lines {
    file: String,
    decoder: Decoder,
    piece: String,
    used: usize,
    lines_read: u64,
    max_line_bytes: usize,
    ahead: VecDeque<Result<Line, Error>>,
    failed: bool,
}

impl Lines {
    /// Reads the file at `path`, or standard input if that is `-`.
    pub fn open(path: &Path, max_line_bytes: usize) -> Result<Self, Error> {
        if path == Path::new("-") {
            return Self::new("standard input", io::stdin(), max_line_bytes);
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|cause| error(&name, None, cause))?;
        Self::new(&name, file, max_line_bytes)
    }

    /// Reads `input`, which messages call `name`. A line over `max_line_bytes` is an error.
    pub fn new(
        name: &str,
        input: impl Read + 'static,
        max_line_bytes: usize,
    ) -> Result<Self, Error> {
        Ok(Self {
            file: name.to_owned(),
            decoder: Decoder::new(Box::new(input)).map_err(|cause| error(name, None, cause))?,
            piece: String::new(),
            used: 0,
            lines_read: 0,
            max_line_bytes,
            ahead: VecDeque::new(),
            failed: false,
        })
    }

    /// The line that is `skipped` lines after the next one, without consuming any.
    ///
    /// `None` past the end, or past an error, which iteration reports in its turn.
    pub fn peek(&mut self, skipped: usize) -> Option<&Line> {
        while self.ahead.len() <= skipped {
            let line = self.read()?;
            self.ahead.push_back(line);
        }
        self.ahead[skipped].as_ref().ok()
    }

    /// An error that names this file and, if given, a line of it.
    pub fn error(&self, line: impl Into<Option<u64>>, cause: impl Display) -> Error {
        error(&self.file, line.into(), cause)
    }

    fn read(&mut self) -> Option<Result<Line, Error>> {
        if self.failed {
            return None;
        }
        self.lines_read += 1;
        let line = self.split_off_line();
        self.failed = line.is_err();
        line.map_err(|cause| self.error(self.lines_read, cause))
            .transpose()
    }

    fn split_off_line(&mut self) -> Result<Option<Line>, String> {
        let mut text = String::new();
        let end = loop {
            let limit = self.max_line_bytes;
            let rest = self.rest()?;
            if rest.is_empty() {
                break "";
            }
            let end_at = rest.bytes().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = end_at.unwrap_or(rest.len());
            if text.len() + length > limit {
                return Err(format!(
                    "the line is longer than the limit of {limit} bytes"
                ));
            }
            text.push_str(&rest[..length]);
            self.used += length;
            if end_at.is_some() {
                break self.take_line_end();
            }
        };
        // Files joined with `cat` keep their byte-order marks.
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        let number = self.lines_read;
        Ok((!text.is_empty() || !end.is_empty()).then_some(Line { number, text, end }))
    }

    fn take_line_end(&mut self) -> &'static str {
        self.used += 1;
        if self.piece.as_bytes()[self.used - 1] == b'\n' {
            return "\n";
        }
        // A fault just after the CR belongs to the next line, which meets it again.
        if self.rest().is_ok_and(|rest| rest.starts_with('\n')) {
            self.used += 1;
            return "\r\n";
        }
        "\r"
    }

    /// The decoded text not yet used; empty only at the end of the file.
    fn rest(&mut self) -> Result<&str, String> {
        if self.used == self.piece.len() {
            self.used = 0;
            self.decoder.read(&mut self.piece)?;
        }
        Ok(&self.piece[self.used..])
    }
}

impl Iterator for Lines {
    type Item = Result<Line, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.ahead.pop_front().or_else(|| self.read())
    }
}

fn error(file: &str, line: Option<u64>, cause: impl Display) -> Error {
    Error {
        file: file.to_owned(),
        line,
        cause: cause.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hands over one byte a call, so that every character and CRLF straddles two reads.
    struct Trickle(io::Cursor<Vec<u8>>);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(buffer)
        }
    }

    fn texts(bytes: &[u8]) -> Result<Vec<String>, String> {
        Lines::new("f", Trickle(io::Cursor::new(bytes.to_vec())), 20)
            .and_then(|lines| lines.map(|line| Ok(line?.text)).collect())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn every_encoding_and_line_end_gives_the_same_lines() {
        let expected = ["key", "", "Zoë 🦀", "last"].repeat(20);
        for end in ["\n", "\r\n", "\r"] {
            for mark in ["", "\u{feff}"] {
                let text = format!("{mark}{}", expected.join(end));
                let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
                let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
                for bytes in [text.into_bytes(), little, big] {
                    assert_eq!(texts(&bytes).unwrap(), expected, "{bytes:?}");
                }
            }
        }
    }

    #[test]
    fn a_stray_nul_is_not_taken_for_utf16() {
        assert_eq!(texts(b"a,b\0\n").unwrap(), ["a,b\0"]);
    }

    #[test]
    fn faults_name_their_line_and_cause() {
        let cases: [(&[u8], &str); 6] = [
            (b"a\n\ncaf\xe9\n", "f, line 3: the text is not UTF-8"),
            (b"a\r\xff", "f, line 2: the text is not UTF-8"),
            (b"\xff\xfea\0\n\0b", "f, line 2: the UTF-16 text is damaged"),
            (b"a\n123456789012345678901", "f, line 2: the line is longer"),
            (b"\x1f\x8b\x08", "f: the data is compressed"),
            (b"\xff\xfe\0\0a\0\0\0", "f: the encoding is UTF-32"),
        ];
        for (bytes, expected) in cases {
            let message = texts(bytes).unwrap_err();
            assert!(message.starts_with(expected), "{message}");
        }
    }

    #[test]
    fn peeking_consumes_neither_lines_nor_errors() {
        let mut lines = Lines::new("f", &b"a\nb\n\xff"[..], 20).unwrap();
        assert_eq!(lines.peek(1).unwrap().text, "b");
        assert_eq!(lines.peek(5), None);
        assert_eq!(
            lines.map(|line| line.is_ok()).collect::<Vec<_>>(),
            [true, true, false]
        );
    }
}
