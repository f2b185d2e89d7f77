//! What a ratio of times allows a report to say.

use std::fmt;

use crate::format::number;
use crate::rounds::Ratio;

/// Where a store happens to lie in memory moves its times by up to this factor in every round of
/// a run, so the rounds cannot show it, and another run may have it the other way.
const BETWEEN_RUNS: f64 = 1.1;

/// Displays as the ratio if that shows a difference, and otherwise says why it does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Verdict(pub(super) Ratio);

impl Verdict {
    /// Of the times of two sets of rounds.
    pub(super) fn of(above: &[f64], below: &[f64]) -> Self {
        Self(Ratio::of(above, below))
    }

    /// One of this many `ratios` that are searched for a difference, and so must be surer.
    pub(super) fn among(above: &[f64], below: &[f64], ratios: usize) -> Self {
        Self(Ratio::among(above, below, ratios))
    }

    /// In words, to follow two times whose `quotient` a few slow rounds may have moved far away.
    pub(super) fn beside(self, quotient: f64) -> String {
        if self.lacks_rounds() || self.allows(quotient) {
            self.to_string()
        } else {
            format!("in the median round, {self}")
        }
    }

    fn allows(self, ratio: f64) -> bool {
        (self.0.low..=self.0.high).contains(&ratio)
    }

    pub(super) fn lacks_rounds(self) -> bool {
        self.0.lacks_rounds
    }

    pub(super) fn is_surely_longer(self) -> bool {
        !self.lacks_rounds() && self.0.low >= BETWEEN_RUNS
    }

    pub(super) fn is_surely_shorter(self) -> bool {
        !self.lacks_rounds() && self.0.high <= 1.0 / BETWEEN_RUNS
    }

    pub(super) fn is_measurable(self) -> bool {
        self.is_surely_longer() || self.is_surely_shorter()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, low, high] = [self.0.median, self.0.low, self.0.high].map(number);
        if self.is_measurable() {
            write!(f, "{median}x, {low}-{high}")
        } else if self.lacks_rounds() {
            f.write_str("no measurable difference in so few rounds")
        } else if self.allows(1.0) {
            write!(f, "no measurable difference, {low}-{high}x")
        } else {
            write!(f, "too close to call, {low}-{high}x")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_stated_only_if_its_interval_is_clear_of_one() {
        let said = |ratios: &[f64]| Verdict::of(ratios, &vec![1.0; ratios.len()]).to_string();
        assert_eq!(said(&[1.1, 1.2, 1.5, 1.5, 1.6, 2.0]), "1.50x, 1.10-2.00");
        assert_eq!(
            said(&[0.9, 1.2, 1.5, 1.5, 1.6, 2.0]),
            "no measurable difference, 0.900-2.00x"
        );
        assert_eq!(said(&[0.95; 6]), "too close to call, 0.950-0.950x");
        assert_eq!(said(&[5.0; 5]), "no measurable difference in so few rounds");
    }

    #[test]
    fn chance_alone_seldom_wins_any_of_many_rows() {
        const ROWS: usize = 14;
        let mut rng = fastrand::Rng::with_seed(1);
        for rounds in [6, 11, 21] {
            let mut times = || -> Vec<_> { (0..rounds).map(|_| 1e9f64.powf(rng.f64())).collect() };
            let mut wins = || Verdict::among(&times(), &times(), ROWS).is_surely_longer();
            let lucky_runs = (0..400).filter(|_| (0..ROWS).any(|_| wins())).count();
            assert!(lucky_runs <= 10, "{rounds} rounds: {lucky_runs}");
        }
        assert!(Verdict::among(&[2.0; 11], &[1.0; 11], ROWS).is_surely_longer());
    }

    #[test]
    fn a_ratio_that_the_means_contradict_says_what_it_is_of() {
        let ratio = Verdict::of(&[1.4, 1.5, 1.5, 1.5, 1.5, 1.6], &[1.0; 6]);
        assert_eq!(ratio.beside(1.45), "1.50x, 1.40-1.60");
        assert_eq!(ratio.beside(5.7), "in the median round, 1.50x, 1.40-1.60");
    }
}
