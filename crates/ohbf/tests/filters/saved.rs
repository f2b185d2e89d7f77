//! Saving, loading and damage.

use std::io::{self, Read};

use ohbf::{AtomicFilter, AtomicScalableFilter, Error, Filter, ScalableFilter, ScalableOptions};

use crate::hashes;

fn filter() -> Filter {
    let mut filter = Filter::with_rate_and_seed(200, 0.01, 11).unwrap();
    filter.insert_hashes(hashes(0..200));
    filter
}

fn chain() -> ScalableFilter {
    let options = ScalableOptions::new(20, 0.02)
        .expansion(3)
        .tightening(0.7)
        .seed(11);
    let mut chain = ScalableFilter::with_options(options).unwrap();
    hashes(0..100).for_each(|hash| _ = chain.insert_hash(hash).unwrap());
    chain
}

fn strict_filter() -> Filter {
    let mut filter = Filter::with_rate(50, 1e-8).unwrap();
    filter.insert_hashes(hashes(0..50));
    filter
}

/// It has stopped tightening.
fn chain_of_equal_layers() -> ScalableFilter {
    let options = ScalableOptions::new(20, 0.02).expansion(1).tightening(0.3);
    let mut chain = ScalableFilter::with_options(options).unwrap();
    chain.insert_hashes(hashes(0..70)).unwrap();
    chain
}

/// Loads bytes as one of the two types, and uses what it gets.
type Load = fn(&[u8]) -> Result<(), Error>;

fn both_kinds() -> [(Vec<u8>, Load); 4] {
    let load_chain = |bytes: &[u8]| {
        let mut chain = ScalableFilter::from_bytes(bytes)?;
        let taken: Vec<_> = hashes(0..300)
            .filter(|&hash| chain.insert_hash(hash).is_ok())
            .collect();
        assert!(taken.into_iter().all(|hash| chain.contains_hash(hash)));
        assert!(chain.info().bytes < 10 << 20);
        Ok(())
    };
    let load_filter = |bytes: &[u8]| {
        let mut filter = Filter::from_bytes(bytes)?;
        filter.insert("key");
        assert!(filter.contains("key"));
        Ok(())
    };
    [
        (filter().to_bytes(), load_filter),
        (chain().to_bytes(), load_chain),
        (strict_filter().to_bytes(), load_filter),
        (chain_of_equal_layers().to_bytes(), load_chain),
    ]
}

fn with_checksum(covered: &[u8]) -> Vec<u8> {
    [covered, &crc32fast::hash(covered).to_le_bytes()].concat()
}

#[test]
fn a_loaded_chain_grows_as_if_it_had_never_been_saved() {
    for mut kept in [chain(), chain_of_equal_layers()] {
        let mut loaded = ScalableFilter::from_bytes(&kept.to_bytes()).unwrap();
        for hash in hashes(0..5000) {
            assert_eq!(loaded.insert_hash(hash), kept.insert_hash(hash));
        }
        assert_eq!(loaded, kept);
    }
}

#[test]
fn only_what_format_1_cannot_hold_is_saved_in_format_2() {
    for (saved, version) in [
        (filter().to_bytes(), 1),
        (chain().to_bytes(), 1),
        (strict_filter().to_bytes(), 2),
        (chain_of_equal_layers().to_bytes(), 2),
    ] {
        assert_eq!((saved[4], saved.capacity()), (version, saved.len()));
    }
    let mut saved = strict_filter().to_bytes();
    saved[4] = 1;
    let error = Filter::from_bytes(&with_checksum(&saved[..saved.len() - 4]));
    assert!(matches!(error, Err(Error::Damaged { .. })));
}

#[test]
fn every_changed_byte_and_every_cut_is_an_error() {
    for (saved, load) in both_kinds() {
        assert_eq!(load(&saved), Ok(()));
        let is_refused = |bytes: &[u8]| matches!(load(bytes), Err(Error::Damaged { .. }));
        for at in 0..saved.len() {
            for flip in [0x01, 0x80, 0xff] {
                let mut changed = saved.clone();
                changed[at] ^= flip;
                assert!(is_refused(&changed), "byte {at}");
            }
            assert!(is_refused(&saved[..at]), "cut at {at}");
        }
        assert!(is_refused(&[&saved[..], &[0]].concat()));
        assert!(is_refused(&vec![0; saved.len()]));
    }
}

/// A faulty writer would put a good checksum on bad fields.
#[test]
fn senseless_fields_under_a_good_checksum_do_no_harm() {
    for (saved, load) in both_kinds() {
        let covered = &saved[..saved.len() - 4];
        for at in 0..covered.len() {
            for byte in [0, 1, 0x7f, 0xff] {
                let mut changed = covered.to_vec();
                changed[at] = byte;
                let result = load(&with_checksum(&changed));
                assert!(matches!(
                    result,
                    Ok(()) | Err(Error::Damaged { .. } | Error::NewerFormat { .. })
                ));
            }
            assert!(matches!(
                load(&with_checksum(&covered[..at])),
                Err(Error::Damaged { .. })
            ));
        }
        assert!(matches!(
            load(&with_checksum(&saved)),
            Err(Error::Damaged { .. })
        ));
    }
}

#[test]
fn a_chain_that_claims_more_than_its_layers_hold_is_refused() {
    let mut saved = chain().to_bytes();
    saved[14..22].copy_from_slice(&1000u64.to_le_bytes());
    let error = ScalableFilter::from_bytes(&with_checksum(&saved[..saved.len() - 4])).unwrap_err();
    assert!(error.to_string().contains("too small for its budget"));
}

#[test]
fn a_later_format_and_the_other_kind_are_named() {
    let mut saved = filter().to_bytes();
    assert!(
        ScalableFilter::from_bytes(&saved)
            .unwrap_err()
            .to_string()
            .contains("holds a Filter")
    );
    saved[4] = 3;
    let error = Filter::from_bytes(&with_checksum(&saved[..saved.len() - 4]));
    assert!(matches!(error, Err(Error::NewerFormat { version: 3, .. })));
}

/// Gives a byte at a time, and is interrupted before each.
struct Trickle<'a>(&'a [u8], bool);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 = !self.1;
        if self.1 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        (&mut self.0).take(1).read(buffer)
    }
}

#[test]
fn filters_follow_each_other_in_one_stream() {
    let mut bytes = Vec::new();
    filter().write_to(&mut bytes).unwrap();
    chain().write_to(&mut bytes).unwrap();
    bytes.extend(b"more");

    let mut stream = Trickle(&bytes, false);
    assert_eq!(Filter::read_from(&mut stream).unwrap(), filter());
    assert_eq!(ScalableFilter::read_from(&mut stream).unwrap(), chain());
    assert_eq!(stream.0, b"more");
}

#[test]
fn every_changed_byte_and_every_cut_of_a_stream_is_an_error() {
    type Stream = fn(&[u8]) -> io::Result<()>;
    let kinds: [(_, Stream); 2] = [
        (filter().to_bytes(), |bytes| {
            Filter::read_from(bytes).map(drop)
        }),
        (chain().to_bytes(), |bytes| {
            ScalableFilter::read_from(bytes).map(drop)
        }),
    ];
    for (saved, load) in kinds {
        load(&saved).unwrap();
        let assert_refused = |bytes: &[u8]| {
            let error = load(bytes).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{error}");
            assert!(matches!(error.downcast(), Ok(Error::Damaged { .. })));
        };
        for at in 0..saved.len() {
            for flip in [0x01, 0x80, 0xff] {
                let mut changed = saved.clone();
                changed[at] ^= flip;
                assert_refused(&changed);
            }
            assert_refused(&saved[..at]);
        }

        let mut newer = saved[..saved.len() - 4].to_vec();
        newer[4] = 3;
        let error = load(&with_checksum(&newer)).unwrap_err().downcast();
        assert!(matches!(error, Ok(Error::NewerFormat { version: 3, .. })));
    }
}

#[test]
fn a_failure_of_the_stream_is_passed_on() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    let saved = chain().to_bytes();
    for len in 0..saved.len() {
        let error = ScalableFilter::read_from(saved[..len].chain(Broken)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);

        // The buffer takes it all, so only the flush can find the disk full.
        let mut disk = vec![0; len];
        let error = chain().write_to(io::BufWriter::new(&mut disk[..]));
        assert_eq!(error.unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}

#[test]
fn atomic_filters_are_saved_as_their_plain_twins() {
    // Large enough to be written in several pieces, the last of them short.
    let mut large = Filter::with_bits_per_key_and_seed(150_000, 10.0, 3).unwrap();
    large.insert_hashes(hashes(0..150_000));
    let saved = large.to_bytes();
    let shared = AtomicFilter::read_from(&saved[..]).unwrap();
    assert_eq!(shared.to_bytes(), saved);
    assert_eq!(Filter::from(shared.clone()), large);

    let saved_chain = chain().to_bytes();
    let shared = AtomicScalableFilter::from_bytes(&saved_chain).unwrap();
    assert_eq!(shared.to_bytes(), saved_chain);
    for bytes in [saved, saved_chain] {
        assert_eq!(bytes.capacity(), bytes.len());
    }
}

#[test]
#[cfg(feature = "serde")]
fn serde_carries_the_saved_bytes() {
    let json = serde_json::to_string(&(filter(), chain())).unwrap();
    assert_eq!(
        serde_json::from_str::<(Filter, ScalableFilter)>(&json).unwrap(),
        (filter(), chain())
    );
    let shared: (AtomicFilter, AtomicScalableFilter) = serde_json::from_str(&json).unwrap();
    assert_eq!(serde_json::to_string(&shared).unwrap(), json);
    let error = serde_json::from_str::<Filter>("[79, 72, 66, 70, 1, 1, 0, 0, 0, 0]").unwrap_err();
    assert!(error.to_string().contains("checksum"));
}
