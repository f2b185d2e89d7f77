//! Saved filters, of both kinds.
#![no_main]

use std::sync::LazyLock;

use naydb_fuzz::edited;
use ohbf::{Filter, ScalableFilter};

static SAVED: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let mut filter = Filter::with_rate(50, 0.01).unwrap();
    let mut chain = ScalableFilter::new(10, 0.01).unwrap();
    for key in 0..100_u8 {
        filter.insert([key]);
        chain.insert([key]).unwrap();
    }
    [filter.to_bytes(), chain.to_bytes()]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, edits @ ..] = input else { return };
    let saved = &SAVED[usize::from(choice & 1)];
    let mut bytes = edited(&saved[..saved.len() - 4], edits);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());

    if let Ok(mut filter) = Filter::from_bytes(&bytes) {
        filter.insert(input);
        assert!(
            Filter::from_bytes(&filter.to_bytes())
                .unwrap()
                .contains(input)
        );
    }
    if let Ok(mut chain) = ScalableFilter::from_bytes(&bytes) {
        let _ = chain.info();
        if chain.insert(input).is_ok() {
            assert!(
                ScalableFilter::from_bytes(&chain.to_bytes())
                    .unwrap()
                    .contains(input)
            );
        }
    }
});
