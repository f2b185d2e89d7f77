//! Learns a dictionary from a sample of values.
//!
//! It starts from single bytes. Each round cuts the sample into tokens, and keeps the tokens and the
//! pairs of neighbouring tokens that came up most often. So tokens can double in length each round.

use std::cmp::Reverse;

use super::{BYTE_CODES, CODES, Dictionary, Encoder, TOKEN_BYTES};
use crate::base::encoding::random_id;

struct Round {
    /// It reads one value in this many. The early rounds find only common tokens, and need few values.
    step: usize,
    /// What a use of a new pair counts, where one of a token counts [`TOKEN_WEIGHT`]. It falls at the end,
    /// so that the dictionary settles.
    pair_weight: u32,
}

const TOKEN_WEIGHT: u32 = 4;
const ROUNDS: [Round; 12] = {
    const fn round(step: usize, pair_weight: u32) -> Round {
        Round { step, pair_weight }
    }
    [
        round(8, 4),
        round(8, 4),
        round(8, 4),
        round(8, 4),
        round(2, 4),
        round(2, 4),
        round(2, 4),
        round(2, 4),
        round(1, 4),
        round(1, 3),
        round(1, 2),
        round(1, 1),
    ]
};

/// Returns a dictionary of at most `max_tokens`, which must not be above [`MAX_TOKENS`](super::MAX_TOKENS).
pub(crate) fn train(sample: &[Vec<u8>], max_tokens: usize) -> Dictionary {
    let id = random_id().max(1);
    let mut dictionary = Dictionary::new(id, [].into_iter());
    for (nth, round) in ROUNDS.iter().enumerate() {
        let values = sample.iter().skip(nth % round.step).step_by(round.step);
        let mut scored = candidates(&Encoder::new(dictionary.into()), values, round);
        scored.sort_unstable_by_key(|&candidate| Reverse(candidate));
        scored.truncate(max_tokens.min(BYTE_CODES << nth));
        let kept: Vec<_> = scored.iter().map(|it| (it.1.to_le_bytes(), it.2)).collect();
        dictionary = Dictionary::new(id, kept.iter().map(|(bytes, len)| &bytes[..*len]));
    }
    dictionary
}

/// The score, bytes and length of each token that `values` use, and of each pair that they use twice.
fn candidates<'a>(
    encoder: &Encoder,
    values: impl Iterator<Item = &'a Vec<u8>>,
    round: &Round,
) -> Vec<(u32, u128, usize)> {
    let (mut uses, mut pairs) = (vec![0; CODES], Vec::new());
    for value in values {
        let mut before = None;
        encoder.parse(value, |code| {
            uses[code] += 1;
            pairs.extend(before.replace(code).map(|it| (it * CODES + code) as u32));
        });
    }
    pairs.sort_unstable();

    let dictionary = &encoder.dictionary;
    let tokens = (BYTE_CODES..CODES)
        .filter(|&code| uses[code] > 0)
        .map(|code| {
            let (word, len) = dictionary.word(code);
            (uses[code] * TOKEN_WEIGHT, word, len)
        });
    let repeated = pairs.chunk_by(u32::eq).filter(|same| same.len() > 1);
    let joined = repeated.filter_map(|same| {
        let (first, first_len) = dictionary.word(same[0] as usize / CODES);
        let (second, second_len) = dictionary.word(same[0] as usize % CODES);
        let (score, len) = (
            same.len() as u32 * round.pair_weight,
            first_len + second_len,
        );
        (len <= TOKEN_BYTES).then(|| (score, first | second << (8 * first_len), len))
    });
    tokens.chain(joined).collect()
}
