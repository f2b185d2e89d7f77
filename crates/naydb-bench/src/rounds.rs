//! The order in which rivals take their turns.

/// The indexes `0..rivals`, starting at another each round so that none is always first.
///
/// ```
/// assert!(naydb_bench::turns(3, 1).eq([1, 2, 0]));
/// ```
pub fn turns(rivals: usize, round: u64) -> impl Iterator<Item = usize> {
    (0..rivals).map(move |turn| (turn + round as usize) % rivals)
}
