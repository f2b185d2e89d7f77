//! The one runner of every comparison. Rivals take turns at the same work, round after round, so
//! that the machine's noise falls on all alike.
//!
//! ```
//! use naydb_bench::rounds::Rounds;
//!
//! let mut rounds = Rounds::new(2);
//! for work in 1..=7 {
//!     rounds.play(|rival| Ok::<_, ()>(f64::from(work) * [1.0, 3.0][rival]))?;
//! }
//! assert_eq!(rounds.ratio(1, 0).to_string(), "3.00x (3.00-3.00)");
//! # Ok::<(), ()>(())
//! ```

use std::fmt;

use crate::format::number;
use crate::interval::Interval;

/// Each rival's result in each round so far. Rivals are known by their indexes.
#[derive(Clone, Debug)]
pub struct Rounds<T = f64> {
    results: Vec<Vec<T>>,
}

impl<T> Rounds<T> {
    /// Before the first round among so many `rivals`.
    pub fn new(rivals: usize) -> Self {
        let results = (0..rivals).map(|_| Vec::new()).collect();
        Self { results }
    }

    /// Plays this many `rounds` among so many `rivals`.
    ///
    /// # Errors
    ///
    /// The first that a turn gives.
    pub fn run<E>(
        rivals: usize,
        rounds: u64,
        mut turn: impl FnMut(usize) -> Result<T, E>,
    ) -> Result<Self, E> {
        let mut all = Self::new(rivals);
        (0..rounds).try_for_each(|_| all.play(&mut turn))?;
        Ok(all)
    }

    /// Gives every rival a `turn`. Each round starts with another rival, so none is always first.
    ///
    /// # Errors
    ///
    /// The first that a turn gives.
    pub fn play<E>(&mut self, mut turn: impl FnMut(usize) -> Result<T, E>) -> Result<(), E> {
        let (rivals, first) = (self.results.len(), self.count());
        for rival in (first..first + rivals).map(|at| at % rivals) {
            self.results[rival].push(turn(rival)?);
        }
        Ok(())
    }

    /// How many rounds were played.
    pub fn count(&self) -> usize {
        self.results.first().map_or(0, Vec::len)
    }

    /// One rival's results, in the order of the rounds.
    pub fn of(&self, rival: usize) -> &[T] {
        &self.results[rival]
    }

    /// Picks one figure out of each result.
    pub fn map(&self, figure: impl Fn(&T) -> f64) -> Rounds {
        let each = |results: &Vec<T>| results.iter().map(&figure).collect();
        let results = self.results.iter().map(each).collect();
        Rounds { results }
    }
}

impl Rounds {
    /// One rival's median, after at least one round.
    pub fn median(&self, rival: usize) -> f64 {
        median(self.of(rival))
    }

    /// One rival's figures over another's, after at least one round.
    pub fn ratio(&self, above: usize, below: usize) -> Ratio {
        Ratio::of(self.of(above), self.of(below))
    }
}

/// The middle of at least one figure.
pub fn median(figures: &[f64]) -> f64 {
    Interval::of_median(figures.to_vec()).value
}

/// The rounds at the three quartiles of one `figure`, or `None` if there is no round.
pub(crate) fn quartiles<T: Copy>(mut rounds: Vec<T>, figure: impl Fn(&T) -> f64) -> Option<[T; 3]> {
    rounds.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
    let last = rounds.len().checked_sub(1)?;
    Some([1, 2, 3].map(|quarters| rounds[(last * quarters + 2) / 4]))
}

/// The median of the rounds' own ratios, with its 95% interval by the sign test.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ratio {
    /// The median.
    pub median: f64,
    /// The interval's lower end, or the lowest ratio if it `lacks_rounds`.
    pub low: f64,
    /// The interval's upper end, or the highest ratio if it `lacks_rounds`.
    pub high: f64,
    /// Whether even the whole range of the ratios is less than 95% sure, as with under six rounds.
    pub lacks_rounds: bool,
}

impl Ratio {
    /// Of two rivals' figures in the same rounds, of which there is at least one.
    pub fn of(above: &[f64], below: &[f64]) -> Self {
        Self::among(above, below, 1)
    }

    /// One of this many `ratios` that are searched for a difference, and so must be surer.
    pub(crate) fn among(above: &[f64], below: &[f64], ratios: usize) -> Self {
        Self::of_each(&by_round(above, below, |a, b| a / b), ratios)
    }

    /// Of a ratio that each round measured itself.
    pub fn of_measured(each: &[f64]) -> Self {
        Self::of_each(each, 1)
    }

    fn of_each(each: &[f64], ratios: usize) -> Self {
        let interval = Interval::of_median_among(each.to_vec(), ratios);
        let each = each.iter().copied();
        Self {
            median: interval.value,
            low: interval.low.max(each.clone().fold(f64::INFINITY, f64::min)),
            high: interval.high.min(each.fold(0.0, f64::max)),
            lacks_rounds: interval.high.is_infinite(),
        }
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, low, high] = [self.median, self.low, self.high].map(number);
        f.pad(&format!("{median}x ({low}-{high})"))
    }
}

/// Combines the two times of each round. A cold store that reads much takes several short turns a
/// round, and those are averaged.
pub(crate) fn by_round(a: &[f64], b: &[f64], combine: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let rounds = a.len().min(b.len());
    let mean = |times: &[f64], round: usize| {
        let turns = &times[round * times.len() / rounds..(round + 1) * times.len() / rounds];
        turns.iter().sum::<f64>() / turns.len() as f64
    };
    (0..rounds)
        .map(|round| combine(mean(a, round), mean(b, round)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_starts_with_another_rival() {
        let (mut rounds, mut turns) = (Rounds::new(3), 0..);
        for _ in 0..3 {
            rounds.play(|_| turns.next().ok_or(())).unwrap();
        }
        assert_eq!(
            [0, 1, 2].map(|at| rounds.of(at)),
            [[0, 5, 7], [1, 3, 8], [2, 4, 6]]
        );
    }

    #[test]
    fn a_ratio_has_an_interval_or_else_the_range_of_its_few_rounds() {
        let ratio = |rounds| Ratio::of_measured(&Vec::from_iter((1..=rounds).map(f64::from)));
        assert_eq!(ratio(11).to_string(), "6.00x (2.00-10.0)");
        assert_eq!(ratio(3).to_string(), "2.00x (1.00-3.00)");
        assert!(ratio(5).lacks_rounds && !ratio(6).lacks_rounds);
    }

    #[test]
    fn several_turns_make_one_round() {
        let ratios = by_round(&[1.0, 3.0, 10.0, 20.0], &[1.0, 5.0], |a, b| a / b);
        assert_eq!(ratios, [2.0, 3.0]);
    }
}
