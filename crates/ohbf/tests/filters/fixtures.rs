//! Filters saved by earlier versions, which every later one must read, on every code path.
//!
//! Never rewrite a fixture or its figure: a failure here means that users' saved filters would
//! change their answers. A new format gets new files.

use std::path::Path;

use ohbf::{Filter, FilterView, ScalableFilter};

use crate::{code_paths, hashes};

/// Each file, with the hash of the answers that it gave for 100,000 strangers when it was saved.
const FILTERS: [(&str, u64); 13] = [
    ("v1-filter-0.5.bin", 0x64e7_fbce_3363_3556),
    ("v1-filter-0.3.bin", 0x985e_b858_2d72_9aec),
    ("v1-filter-0.15.bin", 0xd268_ce58_c57d_9894),
    ("v1-filter-0.07.bin", 0xfe1e_bc14_f8f9_8445),
    ("v1-filter-0.04.bin", 0x55f1_f72d_bb23_07f1),
    ("v1-filter-0.02.bin", 0x9477_3042_0318_f580),
    ("v1-filter-0.01.bin", 0x77e3_9fb3_a41b_333f),
    ("v1-filter-0.005.bin", 0xfef7_49d9_f6d1_149b),
    ("v1-filter-0.001.bin", 0xc0c6_084b_4843_0850),
    ("v1-filter-0.00001.bin", 0x315c_72a6_4b7d_f4d2),
    ("v2-filter-2-lines.bin", 0xc34b_7291_9235_99b4),
    ("v2-filter-3-lines.bin", 0x8d2f_9ddf_d21c_233b),
    ("v2-filter-4-lines.bin", 0x9ad4_ca5d_1ccf_fda6),
];
const CHAINS: [(&str, u64); 6] = [
    ("v1-scalable.bin", 0x70f3_3cce_27d8_8be6),
    ("v1-non-scaling.bin", 0x5a15_0af5_e26b_e1fd),
    ("v1-equal-layers.bin", 0x7e7c_1d7d_cdac_c0da),
    ("v2-grown-from-v1.bin", 0x7e7c_1d7d_cdac_c0da),
    ("v2-equal-layers.bin", 0x41ce_3a7c_33f9_ceba),
    ("v2-scalable.bin", 0x66d4_a008_2599_73f2),
];
/// The hash of the partition sizes for every count.
const LAYOUTS: u64 = 0xa07c_ebb1_64ff_c9ee;

/// What every fixture holds: keys of 1 to 40 bytes whose last would be negative in a C `char`.
fn members() -> impl Iterator<Item = Vec<u8>> {
    let of_length = |length| {
        (0x80..=0xff)
            .step_by(9)
            .map(move |last| (1..length).chain([last]).collect())
    };
    (1..=40).flat_map(of_length)
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures")
            .join(name),
    )
    .unwrap()
}

fn answers(contains: impl Fn([u8; 8]) -> bool) -> u64 {
    ohbf::hash(
        &(0..100_000u64)
            .map(|n| contains(n.to_le_bytes()).into())
            .collect::<Vec<u8>>(),
    )
}

#[test]
fn saved_filters_answer_as_they_did() {
    code_paths::announce();
    for (name, saved_answers) in FILTERS {
        let filter = Filter::from_bytes(&read(name)).unwrap();
        assert!(members().all(|key| filter.contains(key)), "{name}");
        assert_eq!(answers(|key| filter.contains(key)), saved_answers, "{name}");

        let mut rebuilt = filter.clone();
        rebuilt.clear();
        rebuilt.extend(members());
        assert_eq!(rebuilt.to_bytes(), read(name), "{name}");
    }
    for (name, saved_answers) in CHAINS {
        let mut chain = ScalableFilter::from_bytes(&read(name)).unwrap();
        assert!(members().all(|key| chain.contains(key)), "{name}");
        assert_eq!(answers(|key| chain.contains(key)), saved_answers, "{name}");
        assert_eq!(chain.to_bytes(), read(name), "{name}");

        let outgrown = (0..2000u64).try_for_each(|n| chain.insert(n.to_le_bytes()).map(drop));
        assert_eq!(outgrown.is_err(), name.contains("non-scaling"));
    }
}

#[test]
fn saved_filters_answer_alike_in_a_process_on_each_code_path() {
    code_paths::run_on_each("fixtures::saved_filters_answer_as_they_did");
}

#[test]
fn a_chain_of_format_1_that_tightened_for_longer_keeps_its_budgets_and_grows_on() {
    let mut chain = ScalableFilter::from_bytes(&read("v1-equal-layers.bin")).unwrap();
    let old = chain.info().layers;
    assert_eq!(old.len(), 24);
    assert_eq!(old[23].budget, 0.01 * 0.5f64.powi(24));

    chain.insert_hashes(hashes(0..10_000)).unwrap();
    let layers = chain.info().layers;
    assert!(layers.len() > 400 && layers[..23] == old[..23]);
    assert!(
        layers
            .iter()
            .all(|layer| layer.predicted_rate <= layer.budget)
    );
    assert!(layers.iter().map(|layer| layer.budget).sum::<f64>() <= 0.01);
    assert_eq!(ScalableFilter::from_bytes(&chain.to_bytes()), Ok(chain));
}

#[test]
fn a_cleared_chain_of_format_1_can_be_saved_and_loaded_at_every_length() {
    let mut chain = ScalableFilter::from_bytes(&read("v1-equal-layers.bin")).unwrap();
    chain.clear();
    for hash in hashes(0..600) {
        chain.insert_hash(hash).unwrap();
        let loaded = ScalableFilter::from_bytes(&chain.to_bytes()).unwrap();
        assert_eq!(loaded, chain);
    }
}

#[test]
fn partition_sizes_are_as_they_were() {
    let fills = |count| {
        FilterView::new(vec![0; 64], count)
            .unwrap()
            .partition_fill()
    };
    let sizes: Vec<_> = (1..=16)
        .flat_map(fills)
        .flat_map(|part| part.size.to_le_bytes())
        .collect();
    assert_eq!(ohbf::hash(&sizes), LAYOUTS);
}
