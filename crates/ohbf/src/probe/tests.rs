//! Every code path that this CPU runs, against a plain `%`.

use std::io::{self, Write};

use super::*;
use crate::hashing::block_index;
use crate::partitions::{is_set, set};

/// Random hashes, and those whose limbs are near their ends, where rounding errors peak.
fn hashes() -> impl Iterator<Item = u64> {
    let mut rng = fastrand::Rng::with_seed(7);
    let limbs = || (0..520).flat_map(|near| [near, 0xff_ffff - near]);
    let edges = limbs().flat_map(|low| [low, 0xffff_ffff_ff00_0000 | low]);
    edges.chain(std::iter::repeat_with(move || rng.u64(..)).take(4000))
}

/// Enough that a key's lines are sometimes in one block and sometimes not.
type Blocks = [Block; 3];
const EMPTY: Blocks = [[0; BLOCK_BYTES]; 3];

/// Each of a key's bits, and the block that it is in.
fn bits(layout: Layout, hash: u64) -> impl Iterator<Item = (usize, u32)> {
    line_hashes(hash, layout.lines()).flat_map(move |hash| {
        let block = block_index(hash, EMPTY.len());
        layout
            .partitions()
            .map(move |partition| (block, partition.start + partition.remainder(hash)))
    })
}

fn with_key(mut blocks: Blocks, layout: Layout, hash: u64) -> Blocks {
    bits(layout, hash).for_each(|(block, bit)| set(&mut blocks[block], bit));
    blocks
}

fn atomic(block: Block) -> AtomicBlock {
    std::array::from_fn(|word| AtomicUsize::new(usize::from_ne_bytes(block.as_chunks().0[word])))
}

fn for_every_case(check: impl Fn(Prober, u64)) {
    for &path in VECTOR_PATHS.iter().chain(&[CodePath::Portable]) {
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
        let mut blocks = with_key(EMPTY, prober.layout, !hash);
        let shared = blocks.map(atomic);
        let expected = with_key(blocks, prober.layout, hash);

        assert_eq!(prober.insert_atomic(&shared, hash), blocks != expected);
        assert!(!prober.insert_atomic(&shared, hash));
        let uncached = blocks.map(atomic);
        for hash in line_hashes(hash, prober.layout.lines()) {
            prober.insert_atomic_line(block_of(&uncached, hash), hash, true);
            assert!(!prober.insert_atomic_line(block_of(&uncached, hash), hash, true));
        }
        prober.insert(&mut blocks, hash);

        assert_eq!(
            [
                blocks,
                shared.each_ref().map(blocks::load),
                uncached.each_ref().map(blocks::load)
            ],
            [expected; 3],
            "{} {:?} {hash:#x}",
            prober.path,
            prober.layout
        );
    });
}

#[test]
fn a_lookup_needs_exactly_the_bits_of_a_plain_remainder() {
    for_every_case(|prober, hash| {
        let bits = Vec::from_iter(bits(prober.layout, hash));
        let check = |blocks: Blocks| {
            let expected = bits.iter().all(|&(block, bit)| is_set(&blocks[block], bit));
            let answers = [
                prober.contains(&blocks, hash),
                prober.contains(&blocks.map(atomic), hash),
            ];
            assert_eq!(
                answers, [expected; 2],
                "{} {:?} {hash:#x}",
                prober.path, prober.layout
            );
        };
        check(with_key(EMPTY, prober.layout, hash));
        for &(block, bit) in &bits {
            let mut all_but_one = [[0xff; BLOCK_BYTES]; 3];
            all_but_one[block][bit as usize / 8] ^= 1 << (bit % 8);
            check(all_but_one);
        }
    });
}
