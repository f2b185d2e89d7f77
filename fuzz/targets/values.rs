//! A saved dictionary, and the bytes of one value.
#![no_main]

use std::sync::LazyLock;

use naydb::unstable::decoders::read_values;
use naydb_fuzz::edited;

/// With no token, with a few, and with one for every code, which decoding has a fast path for.
static DICTIONARIES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| [0, 40, 3840].map(dictionary));

/// Its tokens have every length, and many start alike or end in the zeroes that also pad them.
fn dictionary(tokens: u16) -> Vec<u8> {
    let mut saved = 1_u64.to_le_bytes().to_vec();
    match tokens {
        0..128 => saved.push(tokens as u8),
        _ => saved.extend([tokens as u8 | 0x80, (tokens >> 7) as u8]),
    }
    for token in 0..tokens {
        let len = 2 + token % 15;
        saved.push(len as u8);
        saved.extend((0..len).map(|at| ((token / 15) >> (at % 8) & 1) as u8));
    }
    saved
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [choice, rest @ ..] = input {
        let (edits, bytes) = rest.split_at(rest.len().min(4 * usize::from(choice % 4)));
        match choice {
            255 => read_values(b"train", rest),
            _ => read_values(
                &edited(&DICTIONARIES[usize::from(choice / 4) % 3], edits),
                bytes,
            ),
        }
    }
});
