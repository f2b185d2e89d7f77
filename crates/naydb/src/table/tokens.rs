//! Compresses each value alone, as codes that name the tokens of a trained dictionary.
//!
//! ```text
//! dictionary = id:u64 list(token:sized)
//! codes      = pair:u24* [last:u16]
//! ```
//!
//! A code has 12 bits, and the first of a `pair` is in its low bits. The codes below 256 stand for
//! single bytes, and the rest for the listed tokens, of 2 to 16 bytes each. So decoding is one
//! 16-byte copy for each code, and needs nothing from the values around it.
//!
//! The idea is that of FSST12 (Boncz, Neumann and Leis, 2020), and the training that of OnPair
//! (arXiv 2508.02280). Their crates cannot rebuild an encoder from a saved dictionary, or panic on a
//! damaged code.

mod encoder;
mod training;

pub(crate) use self::encoder::Encoder;
pub(crate) use self::training::train;
use crate::base::buffer::{Buffer, word_from};
use crate::base::encoding::{Decoder, Encode};
use crate::base::error::{Decoded, Malformed, ensure};

const CODE_BITS: u32 = 12;
const CODES: usize = 1 << CODE_BITS;
const BYTE_CODES: usize = 256;
/// The most tokens that a dictionary lists.
pub(crate) const MAX_TOKENS: usize = CODES - BYTE_CODES;
const TOKEN_BYTES: usize = 16;
/// A longer value repeats enough of itself for LZ4 to do as well, and in less time.
pub(crate) const MAX_VALUE_BYTES: usize = 16 << 10;

/// Four codes are decoded at once. With this much room after them, no `u8` of length needs a check.
const STEP_ROOM_BYTES: usize = 3 * u8::MAX as usize + TOKEN_BYTES;

const UNDECODABLE: Malformed = Malformed("a value's codes do not decode");

/// A token's bytes, then zeroes. The alignment keeps it within one cache line.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Token([u8; TOKEN_BYTES]);

pub(crate) struct Dictionary {
    /// Random, and never 0. Tables with the same id have the same dictionary.
    pub id: u64,
    /// One for each code in use, so that a small keyspace's dictionary takes little memory.
    tokens: Box<[Token]>,
    lens: [u8; CODES],
}

impl Dictionary {
    /// There must be at most [`MAX_TOKENS`] of `listed`, each of 2 to 16 bytes.
    fn new<'a>(id: u64, listed: impl Iterator<Item = &'a [u8]>) -> Self {
        let single = |byte| Token(u128::to_le_bytes(byte));
        let mut tokens: Vec<_> = (0..BYTE_CODES as u128).map(single).collect();
        let mut lens = [0; CODES];
        lens[..BYTE_CODES].fill(1);
        for (code, bytes) in (BYTE_CODES..).zip(listed) {
            tokens.push(single(0));
            tokens[code].0[..bytes.len()].copy_from_slice(bytes);
            lens[code] = bytes.len() as u8;
        }
        let tokens = tokens.into();
        Self { id, tokens, lens }
    }

    pub fn load(bytes: &[u8]) -> Decoded<Self> {
        let mut fields = Decoder(bytes);
        let id = fields.u64()?;
        let count = fields.varint_below(MAX_TOKENS as u64 + 1)?;
        let listed = (0..count).map(|_| fields.sized());
        let listed = listed.collect::<Decoded<Vec<_>>>()?;
        let is_token = |bytes: &&[u8]| (2..=TOKEN_BYTES).contains(&bytes.len());
        ensure(
            id != 0 && listed.iter().all(is_token),
            "the dictionary has an impossible shape",
        )?;
        fields.finish().map(|()| Self::new(id, listed.into_iter()))
    }

    pub fn save(&self) -> Vec<u8> {
        let mut bytes = self.id.to_le_bytes().to_vec();
        bytes.varint((self.tokens.len() - BYTE_CODES) as u64);
        for (token, &len) in self.tokens.iter().zip(&self.lens).skip(BYTE_CODES) {
            bytes.sized(&token.0[..len.into()]);
        }
        bytes
    }

    /// A token as a number, with its first byte lowest, and its length.
    #[inline(always)]
    fn word(&self, code: usize) -> (u128, usize) {
        let word = u128::from_le_bytes(self.tokens[code].0);
        (word, self.lens[code].into())
    }

    /// Puts the value of `codes` after the first `kept` bytes of `out`.
    #[inline]
    pub fn decode(&self, codes: &[u8], out: &mut Buffer, kept: usize) -> Decoded<()> {
        let mut room = out.room(kept + 4 * codes.len().min(MAX_VALUE_BYTES) + STEP_ROOM_BYTES);
        loop {
            // With every code in use, the compiler drops the checks of the codes.
            let end = match self.tokens.as_array::<CODES>() {
                Some(all) => self.expand(all, codes, room, kept),
                None => self.expand(&self.tokens, codes, room, kept),
            };
            if let Some(end) = end {
                out.set_len(end);
                return Ok(());
            }
            let len = kept + self.decoded_len(codes)?;
            room = out.room(len + STEP_ROOM_BYTES);
        }
    }

    /// Returns where the value ends, or `None` if `out` is too short or the codes are bad.
    #[inline(always)]
    fn expand(
        &self,
        tokens: &[Token],
        codes: &[u8],
        out: &mut [u8],
        mut at: usize,
    ) -> Option<usize> {
        let mut rest = codes;
        while let Some(&bytes) = rest.first_chunk() {
            at += self.expand_four(tokens, bytes, out.get_mut(at..)?)?;
            rest = &rest[6..];
        }
        // A branch on how many codes are left would often be mispredicted. So they are made up to four
        // with codes of 0, which stand for one byte each.
        let (last, count) = (
            word_from(codes, codes.len() - rest.len()),
            rest.len() * 2 / 3,
        );
        at += self.expand_four(tokens, last, out.get_mut(at..)?)?;
        let spare_bits = u64::from_le_bytes(last) >> (count as u32 * CODE_BITS);
        (count > 0 && rest.len() % 3 != 1 && spare_bits == 0).then(|| at - (4 - count))
    }

    /// Puts the tokens of the four codes that start `bytes` at the start of `out`, and returns their length.
    #[inline(always)]
    fn expand_four(&self, tokens: &[Token], bytes: [u8; 8], out: &mut [u8]) -> Option<usize> {
        let (room, mut len) = (out.first_chunk_mut::<STEP_ROOM_BYTES>()?, 0);
        for nth in 0..4 {
            let code = (u64::from_le_bytes(bytes) >> (nth * CODE_BITS)) as usize % CODES;
            room[len..][..TOKEN_BYTES].copy_from_slice(&tokens.get(code)?.0);
            len += usize::from(self.lens[code]);
        }
        Some(len)
    }

    /// The length of the value of `codes`. It fails if they cannot be decoded, or if that value is too long
    /// for tokens.
    pub fn decoded_len(&self, codes: &[u8]) -> Decoded<usize> {
        let (pairs, rest) = codes.as_chunks();
        let last = rest.first_chunk().map(|&it| u16::from_le_bytes(it).into());
        let (mut len, mut highest) = (0, 0);
        pairs
            .iter()
            .flat_map(split)
            .chain(last)
            .for_each(|code: usize| {
                len += usize::from(self.lens[code % CODES]);
                highest = code.max(highest);
            });
        let is_sound = highest < self.tokens.len() && rest.len() != 1;
        ensure(
            is_sound && (1..=MAX_VALUE_BYTES).contains(&len),
            UNDECODABLE.0,
        )
        .map(|()| len)
    }
}

#[inline(always)]
fn split(&[low, middle, high]: &[u8; 3]) -> [usize; 2] {
    let first = usize::from(u16::from_le_bytes([low, middle])) % CODES;
    [first, usize::from(u16::from_le_bytes([middle, high])) >> 4]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Text with many repeats, and the zeroes that also pad a token.
    fn values(rng: &mut fastrand::Rng, count: usize) -> Vec<Vec<u8>> {
        let pieces: [&[u8]; 6] = [
            b"{\"name\":\"",
            b"\0",
            b"\0\0\0\0",
            b"a long phrase that repeats",
            b"e",
            b"\xFF\xFE",
        ];
        let mut value = || {
            let mut value = vec![rng.u8(..)];
            for _ in 0..rng.usize(..30) {
                value.extend(pieces[rng.usize(..pieces.len())]);
                value.extend((0..rng.usize(..3)).map(|_| rng.u8(b'a'..=b'z')));
            }
            value
        };
        (0..count).map(|_| value()).collect()
    }

    #[test]
    fn every_value_comes_back_through_a_saved_dictionary_of_any_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (sampled, tokens) in [(0, MAX_TOKENS), (1, 0), (50, 100), (3000, MAX_TOKENS)] {
            let sample = values(&mut rng, sampled);
            let trained = train(&sample, tokens);
            assert_eq!(trained.tokens.len() == CODES, sampled == 3000);
            let encoder = Encoder::new(Dictionary::load(&trained.save()).unwrap().into());
            let (mut raw_bytes, mut code_bytes) = (0, 0);
            for value in values(&mut rng, 300) {
                let (mut codes, mut out) = (Vec::new(), Buffer::default());
                encoder.encode(&value, &mut codes);
                out.set(b"head");
                trained.decode(&codes, &mut out, 4).unwrap();
                assert_eq!(out.bytes(), [b"head", &value[..]].concat());
                assert_eq!(trained.decoded_len(&codes), Ok(value.len()));
                (raw_bytes, code_bytes) = (raw_bytes + value.len(), code_bytes + codes.len());
            }
            assert_eq!(code_bytes * 2 < raw_bytes, sampled >= 50);
        }
    }

    #[test]
    fn any_bytes_decode_as_they_would_one_code_at_a_time_or_are_refused() {
        let mut rng = fastrand::Rng::with_seed(2);
        let sample = values(&mut rng, 3000);
        for dictionary in [train(&sample, 3500), train(&sample, MAX_TOKENS)] {
            for _ in 0..3000 {
                let codes: Vec<_> = (0..rng.usize(..20))
                    .map(|_| rng.u8(..) >> rng.u8(..5))
                    .collect();
                let bit = |at: usize| usize::from(codes.get(at / 8).unwrap_or(&0) >> (at % 8) & 1);
                let token = |nth: usize| {
                    let is_last = 12 * nth + 16 == 8 * codes.len() && nth.is_multiple_of(2);
                    let bits = 0..if is_last { 16 } else { 12 };
                    let code: usize = bits.map(|it| bit(12 * nth + it) << it).sum();
                    Some(&dictionary.tokens.get(code)?.0[..dictionary.lens[code].into()])
                };
                let plain: Option<Vec<_>> = (0..codes.len() * 2 / 3).map(token).collect();
                let plain = plain.filter(|_| !codes.is_empty() && codes.len() % 3 != 1);
                let mut out = Buffer::default();
                let decoded = dictionary.decode(&codes, &mut out, 0).ok();
                assert_eq!(
                    decoded.map(|()| out.bytes().to_vec()),
                    plain.map(|it| it.concat())
                );
            }
        }
    }

    #[test]
    fn a_dictionary_of_an_impossible_shape_is_refused() {
        let saved = |id: u64, tokens: &[Vec<u8>]| {
            let mut bytes = id.to_le_bytes().to_vec();
            bytes.list(tokens, |bytes, token| bytes.sized(token));
            Dictionary::load(&bytes).is_ok()
        };
        assert!(saved(1, &vec![vec![7; 16]; MAX_TOKENS]) && saved(1, &[]));
        assert!(!saved(1, &vec![vec![7; 2]; MAX_TOKENS + 1]) && !saved(0, &[]));
        assert!([0, 1, 17].into_iter().all(|len| !saved(1, &[vec![7; len]])));
    }
}
