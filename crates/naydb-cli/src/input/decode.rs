//! Turns a stream of UTF-8 or UTF-16 into pieces of text, and never substitutes a character.

use std::io::{BufRead, BufReader, Chain, Cursor, ErrorKind, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

const PIECE_BYTES: usize = 64 << 10;
const SNIFFED_BYTES: u64 = 64;

/// How files start that people mistake for text, and what to say about each.
const NOT_TEXT: [(&[u8], &str); 7] = [
    (b"\xff\xfe\0\0", UTF_32),
    (b"\0\0\xfe\xff", UTF_32),
    (b"\x1f\x8b", COMPRESSED),
    (b"\x28\xb5\x2f\xfd", COMPRESSED),
    (b"\xfd7zXZ\0", COMPRESSED),
    (b"PK\x03\x04", WORKBOOK),
    (b"\xd0\xcf\x11\xe0", WORKBOOK),
];
const UTF_32: &str = "the encoding is UTF-32; save the file as UTF-8 or UTF-16";
const COMPRESSED: &str = "the data is compressed; unpack it first";
const WORKBOOK: &str = "this is a workbook or an archive, not text; save it as CSV or unpack it";

type Input = Chain<Cursor<Vec<u8>>, Box<dyn Read>>;

pub(super) struct Decoder {
    input: BufReader<Input>,
    decoder: encoding_rs::Decoder,
    state: State,
}

enum State {
    Reading,
    /// Reported only once the text before the fault is used up, so that the line is right.
    Malformed,
    Finished,
}

impl Decoder {
    /// Picks the encoding from the first bytes. Errors are causes, worded for the user.
    pub(super) fn new(mut input: Box<dyn Read>) -> Result<Self, String> {
        let mut start = Vec::new();
        let sniffed = input.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start);
        sniffed.map_err(|error| error.to_string())?;
        if let Some((_, cause)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err((*cause).to_owned());
        }
        Ok(Self {
            // A byte-order mark overrides the guess.
            decoder: guess_encoding(&start).new_decoder(),
            input: BufReader::with_capacity(PIECE_BYTES, Cursor::new(start).chain(input)),
            state: State::Reading,
        })
    }

    /// Replaces `piece` with the next piece of text, which is empty only at the end.
    pub(super) fn read(&mut self, piece: &mut String) -> Result<(), String> {
        piece.clear();
        piece.reserve(PIECE_BYTES);
        while piece.is_empty() {
            match self.state {
                State::Reading => {}
                State::Malformed => return Err(self.malformed()),
                State::Finished => break,
            }
            let bytes = match self.input.fill_buf() {
                Ok(bytes) => bytes,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.to_string()),
            };
            let last = bytes.is_empty();
            let (result, used) = self
                .decoder
                .decode_to_string_without_replacement(bytes, piece, last);
            self.input.consume(used);
            match result {
                DecoderResult::Malformed(..) => self.state = State::Malformed,
                DecoderResult::InputEmpty if last => self.state = State::Finished,
                _ => {}
            }
        }
        Ok(())
    }

    fn malformed(&self) -> String {
        if self.decoder.encoding() == UTF_8 {
            "the text is not UTF-8; save the file as UTF-8, or convert it from its encoding, \
             as in `iconv -f windows-1252 -t utf-8`"
                .to_owned()
        } else {
            "the UTF-16 text is damaged or cut short".to_owned()
        }
    }
}

/// UTF-16 without a byte-order mark gives itself away by the zero halves of its ASCII characters.
fn guess_encoding(start: &[u8]) -> &'static Encoding {
    let zeros_from = |first| {
        start
            .iter()
            .skip(first)
            .step_by(2)
            .filter(|&&byte| byte == 0)
            .count()
    };
    let (even, odd) = (zeros_from(0), zeros_from(1));
    let dominates =
        |these: usize, others: usize| these > 4 * others && these > 1.max(start.len() / 8);
    if dominates(odd, even) {
        UTF_16LE
    } else if dominates(even, odd) {
        UTF_16BE
    } else {
        UTF_8
    }
}
