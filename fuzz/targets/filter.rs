//! Saved filters, of both kinds and both formats.
#![no_main]

use std::sync::LazyLock;

use naydb_fuzz::edited;
use ohbf::{Filter, ScalableFilter, ScalableOptions};

static SAVED: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| {
    let filter = |rate| {
        let mut filter = Filter::with_rate(50, rate).unwrap();
        filter.insert_batch((0..100_u8).map(|key| [key]));
        filter.to_bytes()
    };
    let chain = |options| {
        let mut chain = ScalableFilter::with_options(options).unwrap();
        chain.insert_batch((0..100_u8).map(|key| [key])).unwrap();
        chain.to_bytes()
    };
    let equal_layers = ScalableOptions::new(20, 1e-6).expansion(1).tightening(0.3);
    [
        filter(0.01),
        chain(ScalableOptions::new(10, 0.01)),
        filter(1e-8),
        chain(equal_layers),
    ]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, edits @ ..] = input else { return };
    let saved = &SAVED[usize::from(choice & 3)];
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
