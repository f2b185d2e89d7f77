//! The calls that all four filters have.

use ohbf::{AtomicFilter, AtomicScalableFilter, Filter, ScalableFilter, ScalableOptions};

const KEYS: u64 = 10_000;

fn keys(count: u64) -> impl Iterator<Item = [u8; 8]> {
    (0..count).map(u64::to_le_bytes)
}

/// `$unwrap` is given for the filters whose inserts can fail.
macro_rules! same_calls {
    ($test:ident, $empty:expr, $rates:expr, $insert_new:ident $(, $unwrap:ident)?) => {
        #[test]
        #[allow(unused_mut)]
        fn $test() {
            let empty = $empty.unwrap();
            let mut one_by_one = empty.clone();
            for key in keys(KEYS) {
                let was_absent = !one_by_one.contains(key);
                assert_eq!(one_by_one.$insert_new(key)$(.$unwrap())?, was_absent);
                assert!(!one_by_one.$insert_new(key)$(.$unwrap())?);
            }

            // An atomic filter takes large batches in another way than small ones.
            for size in [1, 100, KEYS as usize] {
                let mut batched = empty.clone();
                for batch in Vec::from_iter(keys(KEYS)).chunks(size) {
                    batched.insert_batch(batch)$(.$unwrap())?;
                }
                assert!(batched.to_bytes() == one_by_one.to_bytes(), "{size}");
            }
            let mut halves = empty.clone();
            halves.insert_batch(keys(KEYS).take(5000))$(.$unwrap())?;
            halves.insert_batch(keys(KEYS).skip(5000))$(.$unwrap())?;
            assert!(halves.to_bytes() == one_by_one.to_bytes());

            let mut filter = one_by_one;
            let answers = keys(2 * KEYS).map(|key| filter.contains(key));
            assert!(filter.contains_batch(keys(2 * KEYS)).eq(answers));
            assert!(filter.estimated_count().abs_diff(KEYS) < KEYS / 50);
            assert!((0.2..0.55).contains(&filter.fill()), "{}", filter.fill());
            assert!($rates.contains(&filter.predicted_rate()));

            assert!(filter.insert_value((7u32, "eu"))$(.$unwrap())?);
            assert!(filter.contains_value((7u32, "eu")) && !filter.contains_value((7u32, "us")));
            assert_eq!(filter.hash_value(7u64), filter.hash(7u64.to_le_bytes()));
            let probe = filter.explain_hash(filter.hash_value((7u32, "eu")));
            assert!(probe.bits.iter().all(|bit| bit.set));

            filter.clear();
            assert!(filter.to_bytes() == empty.to_bytes());
            assert_eq!((filter.fill(), filter.estimated_count()), (0.0, 0));
        }
    };
}

fn fixed() -> Result<Filter, ohbf::Error> {
    Filter::with_rate_and_seed(KEYS, 0.01, 5)
}

fn strict() -> Result<Filter, ohbf::Error> {
    Filter::with_rate_and_seed(KEYS, 1e-7, 5)
}

fn growing() -> ScalableOptions {
    ScalableOptions::new(100, 0.01).seed(5)
}

same_calls!(strict_plain, strict(), 1e-8..1e-7, insert_new);
same_calls!(
    strict_atomic,
    strict().map(AtomicFilter::from),
    1e-8..1e-7,
    insert
);
same_calls!(plain, fixed(), 0.0001..0.01, insert_new);
same_calls!(
    atomic,
    fixed().map(AtomicFilter::from),
    0.0001..0.01,
    insert
);
same_calls!(
    scalable,
    ScalableFilter::with_options(growing()),
    0.0001..0.01,
    insert,
    unwrap
);
same_calls!(
    atomic_scalable,
    AtomicScalableFilter::with_options(growing()),
    0.0001..0.01,
    insert,
    unwrap
);
