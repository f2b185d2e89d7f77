//! Every code path that this CPU runs, against a plain `%`.

use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;

use super::*;
use crate::partitions::{is_set, set};

/// Random hashes, and those whose limbs are near their ends, where rounding errors peak.
fn hashes() -> impl Iterator<Item = u64> {
    let mut rng = fastrand::Rng::with_seed(7);
    let limbs = || (0..520).flat_map(|near| [near, 0xff_ffff - near]);
    let edges = limbs().flat_map(|low| [low, 0xffff_ffff_ff00_0000 | low]);
    edges.chain(std::iter::repeat_with(move || rng.u64(..)).take(4000))
}

fn bits(layout: Layout, hash: u64) -> impl Iterator<Item = u32> {
    layout
        .partitions()
        .map(move |partition| partition.start + partition.remainder(hash))
}

fn block_of_one_key(layout: Layout, hash: u64) -> Block {
    let mut block = [0; BLOCK_BYTES];
    bits(layout, hash).for_each(|bit| set(&mut block, bit));
    block
}

fn atomic(block: &Block) -> AtomicBlock {
    std::array::from_fn(|word| AtomicUsize::new(usize::from_ne_bytes(block.as_chunks().0[word])))
}

/// The paths that are compiled in.
const PATHS: &[CodePath] = cfg_select! {
    target_arch = "x86_64" => { &[CodePath::Portable, CodePath::Avx2, CodePath::Avx512] }
    target_arch = "aarch64" => { &[CodePath::Portable, CodePath::Neon] }
    _ => { &[CodePath::Portable] }
};

fn for_every_case(check: impl Fn(Prober, u64)) {
    for &path in PATHS {
        if !path.is_supported() {
            // Not `eprintln`, whose output is hidden when a test passes.
            writeln!(io::stderr(), "skipped: this CPU lacks the {path} path").unwrap();
            continue;
        }
        for layout in Layout::all() {
            let prober = Prober::on_path(layout, path);
            hashes().for_each(|hash| check(prober, hash));
        }
    }
}

#[test]
fn an_insert_adds_exactly_the_bits_of_a_plain_remainder() {
    for_every_case(|prober, hash| {
        let mut block = block_of_one_key(prober.layout, !hash);
        let shared = atomic(&block);
        let mut expected = block;
        bits(prober.layout, hash).for_each(|bit| set(&mut expected, bit));

        assert_eq!(prober.insert_atomic(&shared, hash), block != expected);
        assert!(!prober.insert_atomic(&shared, hash));
        prober.insert(&mut block, hash);

        assert_eq!(
            block, expected,
            "{} {:?} {hash:#x}",
            prober.path, prober.layout
        );
        assert_eq!(
            shared
                .map(|word| word.into_inner().to_ne_bytes())
                .as_flattened(),
            expected
        );
    });
}

#[test]
fn a_lookup_needs_exactly_the_bits_of_a_plain_remainder() {
    for_every_case(|prober, hash| {
        let check = |block: Block| {
            let expected = bits(prober.layout, hash).all(|bit| is_set(&block, bit));
            let answers = [
                prober.contains(&block, hash),
                prober.contains_atomic(&atomic(&block), hash),
            ];
            assert_eq!(
                answers, [expected; 2],
                "{} {:?} {hash:#x}",
                prober.path, prober.layout
            );
        };
        check(block_of_one_key(prober.layout, hash));
        for bit in bits(prober.layout, hash) {
            let mut all_but_one = [0; BLOCK_BYTES];
            set(&mut all_but_one, bit);
            check(all_but_one.map(|byte| !byte));
        }
    });
}
