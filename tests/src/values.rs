//! Values that are each stored in a known way under `Compression::Tokens`, and follow from their seed.

use std::cell::RefCell;

use fastrand::Rng;

/// A JSON object of about 200 bytes. It shares much with the others and repeats little of itself, so it
/// becomes tokens.
pub fn event(seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let action = pick(&["viewed", "added_to_basket", "purchased", "returned"]);
    let town = pick(&["Oslo", "Lima", "Pune", "Accra", "Perth", "Quebec"]);
    let browser = pick(&["Firefox/140.0", "Chrome/138.0.7204", "Safari/605.1.15"]);
    let (customer, item, day) = (rng.u32(..100_000), rng.u16(..900), rng.u8(10..29));
    format!(
        r#"{{"action":"{action}","customer":{customer},"page":"https://shop.example.org/catalogue/{item}","town":"{town}","browser":"Mozilla/5.0 (X11; Linux x86_64) {browser}","day":"2026-03-{day}"}}"#
    )
    .into_bytes()
}

/// `len` bytes of a few words in any order. It becomes tokens too, but shares none with an [`event`].
pub fn words(seed: u64, len: usize) -> Vec<u8> {
    const WORDS: [&str; 8] = [
        "ВЕТЕР ",
        "ГОРА ",
        "ДОЖДЬ ",
        "ЛЕС ",
        "МОРЕ ",
        "РЕКА ",
        "СНЕГ ",
        "ТУМАН ",
    ];
    let mut rng = Rng::with_seed(seed);
    let words = std::iter::repeat_with(|| WORDS[rng.usize(..WORDS.len())].bytes());
    words.flatten().take(len).collect()
}

/// `len` bytes that repeat only within themselves, which LZ4 shrinks and tokens do not.
pub fn echo(seed: u64, len: usize) -> Vec<u8> {
    noise(seed, 16).into_iter().cycle().take(len).collect()
}

/// Bytes that no compression shrinks, so that a table is as large as its rows.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The same for a test that never reads the value back. Each thread gets one fixed sequence of them.
pub fn filler<const LEN: usize>() -> [u8; LEN] {
    thread_local!(static RNG: RefCell<Rng> = const { RefCell::new(Rng::with_seed(0)) });
    let mut bytes = [0; LEN];
    RNG.with_borrow_mut(|rng| rng.fill(&mut bytes));
    bytes
}
