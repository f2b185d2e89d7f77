//! How many times as long one pass took as another, and how sure that is.

use std::fmt;

use crate::format::number;
use crate::results::Pass;

/// The median of the rounds' ratios, and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ratio {
    pub(super) median: f64,
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Ratio {
    pub(super) fn of(above: &Pass, below: &Pass) -> Self {
        Self::of_rounds(by_round(&above.rounds_ns, &below.rounds_ns))
    }

    /// The sign test's interval, which assumes nothing about the shape of the noise. Each round
    /// lies below the true median with a chance of one half, so the count that do is binomial.
    fn of_rounds(mut ratios: Vec<f64>) -> Self {
        ratios.sort_by(f64::total_cmp);
        let rounds = ratios.len();
        let median = ratios[(rounds - 1) / 2].midpoint(ratios[rounds / 2]);
        // In logarithms, since 2 to the minus `rounds` can underflow.
        let mut ln_chance = -(rounds as f64) * 2f64.ln();
        let (mut rank, mut tail) = (0, ln_chance.exp());
        while tail <= 0.025 {
            rank += 1;
            ln_chance += ((rounds + 1 - rank) as f64 / rank as f64).ln();
            tail += ln_chance.exp();
        }
        let (low, high) = match rank {
            // Under six rounds, even their whole range is not 95% sure.
            0 => (0.0, f64::INFINITY),
            _ => (ratios[rank - 1], ratios[rounds - rank]),
        };
        Self { median, low, high }
    }

    pub(super) fn is_measurable(self) -> bool {
        !(self.low..=self.high).contains(&1.0)
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, low, high] = [self.median, self.low, self.high].map(number);
        if self.is_measurable() {
            write!(f, "{median}x, {low}-{high}")
        } else if self.high.is_finite() {
            write!(f, "no measurable difference, {low}-{high}x")
        } else {
            f.write_str("no measurable difference in so few rounds")
        }
    }
}

/// `above / below` in each round. A cold store that reads much takes several short turns a round,
/// and those are averaged.
pub(super) fn by_round(above: &[f64], below: &[f64]) -> Vec<f64> {
    let rounds = above.len().min(below.len());
    let mean = |times: &[f64], round: usize| {
        let turns = &times[round * times.len() / rounds..(round + 1) * times.len() / rounds];
        turns.iter().sum::<f64>() / turns.len() as f64
    };
    (0..rounds)
        .map(|round| mean(above, round) / mean(below, round))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_the_ranks_of_the_sign_test() {
        for (rounds, low, high) in [
            (6, 1, 6),
            (11, 2, 10),
            (20, 6, 15),
            (100, 40, 61),
            (2_000, 956, 1_045),
        ] {
            let ratio = Ratio::of_rounds((1..=rounds).rev().map(f64::from).collect());
            assert_eq!((ratio.low, ratio.high), (low.into(), high.into()));
        }
    }

    #[test]
    fn a_ratio_is_stated_only_if_its_interval_excludes_one() {
        let said = |ratios: &[f64]| Ratio::of_rounds(ratios.to_vec()).to_string();
        assert_eq!(said(&[1.1, 1.2, 1.5, 1.5, 1.6, 2.0]), "1.50x, 1.10-2.00");
        assert_eq!(
            said(&[0.9, 1.2, 1.5, 1.5, 1.6, 2.0]),
            "no measurable difference, 0.900-2.00x"
        );
        assert_eq!(said(&[5.0; 5]), "no measurable difference in so few rounds");
    }

    #[test]
    fn several_turns_make_one_round() {
        assert_eq!(by_round(&[1.0, 3.0, 10.0, 20.0], &[1.0, 5.0]), [2.0, 3.0]);
    }
}
