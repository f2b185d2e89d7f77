//! Cuts a value into tokens, always taking the longest that matches.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::{BYTE_CODES, CODE_BITS, Dictionary, TOKEN_BYTES};

const SLOTS: usize = 1 << 16;
const HEADS: usize = 1 << 15;

/// Its hash tables lose a token in a collision, which costs size and never correctness. They take
/// 320 KiB, so they exist only while a table is written.
pub(crate) struct Encoder {
    pub dictionary: Arc<Dictionary>,
    /// By two bytes: the code of both, or else of the first.
    pairs: Box<[u16; SLOTS]>,
    /// By a hash of four bytes: bit `n - 1` is set if a token of `n` bytes starts with them.
    lens_by_head: Box<[u16; HEADS]>,
    /// By a hash of a token of three bytes or more: its code.
    slots: Box<[u16; SLOTS]>,
}

impl Encoder {
    pub fn new(dictionary: Arc<Dictionary>) -> Self {
        let mut pairs = table(|both| both as u16 % BYTE_CODES as u16);
        let (mut lens_by_head, mut slots) = (table(|_| 0), table(|_| 0));
        // The most used tokens come first, so going backward lets them win a slot.
        for code in (BYTE_CODES..dictionary.tokens.len()).rev() {
            let (word, len) = dictionary.word(code);
            match len {
                2 => pairs[word as usize] = code as u16,
                _ => slots[slot_of(word, len)] = code as u16,
            }
            if len >= 4 {
                lens_by_head[head_of(word)] |= 1 << (len - 1);
            }
        }
        Self {
            dictionary,
            pairs,
            lens_by_head,
            slots,
        }
    }

    /// Appends the codes of `value` to `out`.
    pub fn encode(&self, value: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + value.len() * 3 / 2 + 2, 0);
        let (codes, mut bits, mut last) = (&mut out[start..], 0, 0);
        self.parse(value, |code| {
            // A code that starts in the middle of a byte shares that byte with the code before.
            let both = (code as u16) << 4 | last >> 8;
            let bytes = select_unpredictable(bits % 8 == 0, code as u16, both);
            codes[bits / 8..][..2].copy_from_slice(&bytes.to_le_bytes());
            (bits, last) = (bits + CODE_BITS as usize, code as u16);
        });
        out.truncate(start + bits.div_ceil(8));
    }

    /// Gives `emit` each code of `value`.
    #[inline(always)]
    pub(super) fn parse(&self, value: &[u8], mut emit: impl FnMut(usize)) {
        let mut rest = value;
        while let Some(&window) = rest.first_chunk() {
            let (code, len) = self.longest(u128::from_le_bytes(window), TOKEN_BYTES);
            emit(code);
            rest = &rest[len..];
        }
        let mut window = [0; TOKEN_BYTES];
        window[..rest.len()].copy_from_slice(rest);
        let (mut window, mut left) = (u128::from_le_bytes(window), rest.len());
        while left > 0 {
            let (code, len) = self.longest(window, left);
            emit(code);
            (window, left) = (window >> (8 * len), left - len);
        }
    }

    /// The code and length of the longest token that starts `window` and has at most `left` bytes.
    #[inline(always)]
    fn longest(&self, window: u128, left: usize) -> (usize, usize) {
        let mut lens = u32::from(self.lens_by_head[head_of(window)]) & ((1 << left) - 1);
        while lens != 0 {
            let len = lens.ilog2() as usize + 1;
            if let (code, true) = self.probe(window, len) {
                return (code, len);
            }
            lens ^= 1 << (len - 1);
        }
        let (of_three, is_found) = self.probe(window, 3);
        let shorter = match left {
            1 => usize::from(window as u8),
            _ => usize::from(self.pairs[usize::from(window as u16)]),
        };
        let shorter = (shorter, 1 + usize::from(shorter >= BYTE_CODES));
        select_unpredictable(is_found & (left >= 3), (of_three, 3), shorter)
    }

    /// A code, and whether its token is the first `len` bytes of `window`.
    #[inline(always)]
    fn probe(&self, window: u128, len: usize) -> (usize, bool) {
        const MASKS: [u128; TOKEN_BYTES] = {
            let (mut masks, mut last) = ([0; _], 0);
            while last < TOKEN_BYTES {
                masks[last] = u128::MAX >> (120 - 8 * last);
                last += 1;
            }
            masks
        };
        let wanted = window & MASKS[(len - 1) % TOKEN_BYTES];
        let code = usize::from(self.slots[slot_of(wanted, len)]);
        let (word, word_len) = self.dictionary.word(code);
        (code, (word == wanted) & (word_len == len))
    }
}

/// An array that is built on the heap, since it is too large for a small stack.
fn table<const N: usize>(entry: impl Fn(usize) -> u16) -> Box<[u16; N]> {
    let entries: Box<[u16]> = (0..N).map(entry).collect();
    entries.try_into().expect("it has N entries")
}

#[inline(always)]
fn head_of(word: u128) -> usize {
    ((word as u32).wrapping_mul(0x9E37_79B1) >> (u32::BITS - HEADS.ilog2())) as usize
}

#[inline(always)]
fn slot_of(word: u128, len: usize) -> usize {
    let high = ((word >> 64) as u64).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let folded = word as u64 ^ len as u64 ^ high.rotate_left(29);
    (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - SLOTS.ilog2())) as usize
}
