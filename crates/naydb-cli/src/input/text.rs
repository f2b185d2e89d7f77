//! A file as a stream of text, which knows its line and bounds the memory of what is read.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, bail};
use encoding_rs::{Decoder, DecoderResult, UTF_8};
use memchr::{memchr_iter, memchr3, memmem};
use naydb::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use naydb_text::size;

/// Room for the largest record that `export` writes: hexadecimal and escapes at most double it.
pub const MAX_RECORD_BYTES: usize = 2 * (MAX_KEY_BYTES + MAX_VALUE_BYTES) + 4096;
/// How much of the unread text can be looked at without consuming it.
const SAMPLE_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 64 << 10;

const NOT_TEXT: &str = "this is not UTF-8 text, nor UTF-16 with a byte-order mark. Unpack \
    compressed data, save a workbook as CSV, or convert the encoding, as in \
    `iconv -f windows-1252 -t utf-8`";

const END_MARK: &str = "the file ends in Ctrl-Z, which Windows' `copy` adds when it joins files; \
    remove it, or join them with `copy /b`";

pub struct Line {
    pub number: u64,
    /// Without the line's end.
    pub text: String,
}

/// What follows the text that has been decoded.
enum Rest {
    Unread(Box<dyn BufRead>, Decoder),
    End,
    /// It is reported only when the reader gets there, so that the error has the right line.
    Fault(String),
}

pub struct Text {
    /// The file's path, or `standard input`.
    pub name: String,
    /// The line of the next character, counted from 1 as an editor shows it.
    pub line: u64,
    decoded: String,
    /// The bytes of `decoded` that have been consumed.
    consumed: usize,
    /// Whether the last of them was a CR, which ends a line together with an LF after it.
    after_cr: bool,
    rest: Rest,
}

impl Text {
    /// Reads the file at `path`, or standard input if that is `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if path == "-" {
            return Ok(Self::new("standard input", io::stdin()));
        }
        let name = path.display().to_string();
        Ok(Self::new(&name, File::open(path).context(name.clone())?))
    }

    pub fn new(name: &str, input: impl Read + 'static) -> Self {
        let input = BufReader::with_capacity(READ_BYTES, input);
        Self {
            name: name.to_owned(),
            line: 1,
            decoded: String::new(),
            consumed: 0,
            after_cr: false,
            // This decoder changes to UTF-16 if a byte-order mark says so.
            rest: Rest::Unread(Box::new(input), UTF_8.new_decoder()),
        }
    }

    /// The start of the unread text. It is empty only at the end or at a fault.
    pub fn ahead(&mut self) -> &str {
        while self.decoded.len() - self.consumed < SAMPLE_BYTES
            && let Rest::Unread(input, decoder) = &mut self.rest
        {
            self.decoded.drain(..self.consumed);
            self.consumed = 0;
            let rest = decode(input, decoder, &mut self.decoded);
            if let Some(rest) = rest.unwrap_or_else(|error| Some(Rest::Fault(error.to_string()))) {
                self.rest = rest;
            }
        }
        &self.decoded[self.consumed..]
    }

    /// A copy of [`Text::ahead`]. If the file goes on, the copy ends in a fault, so that a line or
    /// row that is cut short is not taken for a whole one.
    pub fn sample(&mut self) -> Self {
        Self {
            decoded: self.ahead().to_owned(),
            name: self.name.clone(),
            consumed: 0,
            rest: match self.rest {
                Rest::End => Rest::End,
                _ => Rest::Fault("the sample ends here".into()),
            },
            ..*self
        }
    }

    pub fn is_at_end(&mut self) -> bool {
        self.ahead().is_empty() && matches!(self.rest, Rest::End)
    }

    pub fn is_at_blank_line(&mut self) -> bool {
        match self.ahead().bytes().find(|byte| !b" \t".contains(byte)) {
            Some(next) => b"\r\n".contains(&next),
            None => matches!(self.rest, Rest::End),
        }
    }

    /// Consumes `expected` if it comes next.
    pub fn eat(&mut self, expected: char) -> bool {
        let is_next = self.ahead().starts_with(expected);
        if is_next {
            self.consume(expected.len_utf8());
        }
        is_next
    }

    /// Consumes an LF, a CRLF or a CR.
    pub fn eat_line_end(&mut self) {
        self.eat('\r');
        self.eat('\n');
    }

    /// Moves text to `out` until one of the ASCII characters `stops`, or the end, comes next.
    /// Returns `false` if it gave up because `out` would pass `limit` bytes.
    pub fn read_until(&mut self, stops: [u8; 3], out: &mut String, limit: usize) -> Result<bool> {
        loop {
            let ahead = self.ahead();
            let stop = memchr3(stops[0], stops[1], stops[2], ahead.as_bytes());
            let piece = &ahead[..stop.unwrap_or(ahead.len())];
            let (bytes, needed) = (piece.len(), out.len() + piece.len());
            if needed > limit {
                return Ok(false);
            }
            // With a byte to spare, the caller can add a quote without growing `out` again.
            let capacity = needed.next_power_of_two().min(limit) + 1;
            if out.try_reserve_exact(capacity - out.len()).is_err() {
                bail!(self.error(self.line, "there is not enough memory for this record"));
            }
            out.push_str(piece);
            self.consume(bytes);
            match &self.rest {
                _ if stop.is_some() => return Ok(true),
                Rest::Unread(..) => {}
                Rest::End => return Ok(true),
                Rest::Fault(cause) => bail!(self.error(self.line, cause)),
            }
        }
    }

    /// The next line, which may have `limit` bytes.
    pub fn next_line(&mut self, limit: usize) -> Result<Option<Line>> {
        if self.is_at_end() {
            return Ok(None);
        }
        let (number, mut text) = (self.line, String::new());
        if !self.read_until(*b"\r\n\n", &mut text, limit)? {
            let cause = format!("the line is longer than {}", size(limit as u64));
            bail!(self.error(number, cause));
        }
        self.eat_line_end();
        Ok(Some(Line { number, text }))
    }

    pub fn error(&self, line: u64, cause: impl Display) -> Error {
        anyhow!("{}: {cause}", self.place(line))
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.name)
    }

    fn consume(&mut self, bytes: usize) {
        let piece = &self.decoded.as_bytes()[self.consumed..][..bytes];
        let [crs, lfs] = [b'\r', b'\n'].map(|end| memchr_iter(end, piece).count());
        let mut pairs = usize::from(self.after_cr && piece.starts_with(b"\n"));
        if crs > 0 && lfs > 0 {
            pairs += memmem::find_iter(piece, "\r\n").count();
        }
        self.line += (crs + lfs - pairs) as u64;
        self.after_cr = piece.last().map_or(self.after_cr, |&last| last == b'\r');
        self.consumed += bytes;
    }
}

/// Adds the next part of `input` to `out`. Returns what follows, if that was the last of the text.
fn decode(
    input: &mut dyn BufRead,
    decoder: &mut Decoder,
    out: &mut String,
) -> io::Result<Option<Rest>> {
    let (bytes, start) = (input.fill_buf()?, out.len());
    let is_last = bytes.is_empty();
    out.reserve(READ_BYTES);
    let (result, read) = decoder.decode_to_string_without_replacement(bytes, out, is_last);
    input.consume(read);
    // A NUL is valid UTF-8, but no text has one.
    let nul = out[start..].find('\0');
    if let Some(nul) = nul {
        out.truncate(start + nul);
    }
    if nul.is_some() || matches!(result, DecoderResult::Malformed(..)) {
        return Ok(Some(Rest::Fault(NOT_TEXT.into())));
    }
    if is_last && out.ends_with('\x1a') {
        out.pop();
        return Ok(Some(Rest::Fault(END_MARK.into())));
    }
    Ok(is_last.then_some(Rest::End))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;
    use std::iter;

    use super::*;

    /// Hands over one byte a call, so that every character straddles two reads.
    struct Trickle(Cursor<Vec<u8>>);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(buffer)
        }
    }

    fn lines(bytes: &[u8]) -> Result<Vec<(u64, String)>, String> {
        let mut text = Text::new("f", Trickle(Cursor::new(bytes.to_vec())));
        iter::from_fn(|| text.next_line(20).transpose())
            .map(|line| line.map(|line| (line.number, line.text)))
            .collect::<Result<_>>()
            .map_err(|error| error.to_string())
    }

    #[test]
    fn every_encoding_and_line_end_gives_the_same_lines() {
        let texts = ["key", "", "Zoë 🦀", "\u{fffd}", "last"].repeat(20);
        let expected = Vec::from_iter((1..).zip(texts.iter().map(|text| text.to_string())));
        for end in ["\n", "\r\n", "\r"] {
            let marked = format!("\u{feff}{}", texts.join(end));
            let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [texts.join(end).into(), marked.into_bytes(), little, big] {
                assert_eq!(lines(&bytes).unwrap(), expected, "{bytes:?}");
            }
        }
    }

    #[test]
    fn what_is_not_text_is_refused_with_its_line() {
        let cases: [(&[u8], u64); 10] = [
            (b"a\n\ncaf\xe9\n", 3),
            (b"a\r\xff", 2),
            (b"a\nb\0\n", 2),
            (b"a\0\n\0b\0\n\0", 1),
            (b"\xff\xfea\0\n\0b", 2),
            (b"\xff\xfea\0\r\0\0\xdc", 2),
            (b"\xfe\xff\0\n\xd8\0\0a", 2),
            (b"\xff\xfe\n\0\0\xd8", 2),
            (b"\x1f\x8b\x08", 1),
            (b"\xff\xfe\0\0a\0\0\0", 1),
        ];
        for (bytes, line) in cases {
            assert_eq!(
                lines(bytes).unwrap_err(),
                format!("f, line {line}: {NOT_TEXT}")
            );
        }
    }

    #[test]
    fn a_line_may_reach_its_limit_but_not_pass_it() {
        let message = lines(b"12345678901234567890\n123456789012345678901").unwrap_err();
        assert_eq!(message, "f, line 2: the line is longer than 20 B");
    }
}
