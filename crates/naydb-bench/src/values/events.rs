//! JSON like that of a web shop's event log: the same fields in each event, with words that recur,
//! and identifiers and numbers that do not.

use fastrand::Rng;

const KINDS: [&str; 6] = ["view", "view", "view", "search", "add_to_cart", "order"];
const CITIES: [&str; 12] = [
    "Chicago", "Portland", "Hamburg", "Lyon", "Osaka", "Recife", "Nairobi", "Pune", "Gdansk",
    "Perth", "Quito", "Tampere",
];
const QUALITIES: [&str; 8] = [
    "steel", "cotton", "folding", "wireless", "oak", "compact", "vintage", "woven",
];
const GOODS: [&str; 8] = [
    "kettle", "jacket", "chair", "speaker", "shelf", "camera", "lamp", "backpack",
];
const SYSTEMS: [&str; 4] = ["Windows NT 10.0", "Android 14", "Mac OS X 10_15", "Linux"];

/// Appends events to the empty `value`, and cuts the last so that they take `bytes`.
pub(super) fn write(rng: &mut Rng, bytes: usize, value: &mut Vec<u8>) {
    let mut event = Event { rng, value };
    while event.value.len() < bytes {
        event.write();
    }
    value.truncate(bytes);
}

/// Writes with no formatter, which would take longer than the get that the value is made to check.
struct Event<'a> {
    rng: &'a mut Rng,
    value: &'a mut Vec<u8>,
}

impl Event<'_> {
    fn write(&mut self) {
        self.digits("{\"id\":\"", 16, 16);
        self.digits("\",\"time_ms\":17", 11, 10);
        self.word(",\"type\":\"", &KINDS);
        self.number("\",\"user\":", 6);
        self.word(",\"city\":\"", &CITIES);
        self.word("\",\"item\":\"", &QUALITIES);
        self.word(" ", &GOODS);
        self.digits("\",\"sku\":\"SKU-", 6, 10);
        self.number("\",\"price_cents\":", 5);
        self.number(",\"address\":\"10.", 2);
        self.number(".", 2);
        self.number(".", 2);
        self.word("\",\"agent\":\"Mozilla/5.0 (", &SYSTEMS);
        self.digits(")\",\"session\":\"", 12, 16);
        self.number("\",\"latency_ms\":", 3);
        self.value.extend_from_slice(b"}\n");
    }

    fn word(&mut self, before: &str, words: &[&str]) {
        self.value.extend_from_slice(before.as_bytes());
        let word = words[self.rng.usize(..words.len())];
        self.value.extend_from_slice(word.as_bytes());
    }

    /// A number of up to `most_digits`, which are at least 2, with no zero in front.
    fn number(&mut self, before: &str, most_digits: usize) {
        self.value.extend_from_slice(before.as_bytes());
        self.value.push(self.rng.u8(b'1'..=b'9'));
        let rest = most_digits - self.rng.usize(1..=2);
        self.digits("", rest, 10);
    }

    /// Up to 16 random digits.
    fn digits(&mut self, before: &str, count: usize, base: u64) {
        self.value.extend_from_slice(before.as_bytes());
        let mut random = self.rng.u64(..);
        for _ in 0..count {
            self.value
                .push(b"0123456789abcdef"[(random % base) as usize]);
            random /= base;
        }
    }
}
