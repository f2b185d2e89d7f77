//! What the rounds of a row measured, and naydb's ratios to its rivals.

use crate::store::Engine;

/// How far apart the ratio of the medians and the median of the ratios may be.
const TOLERANCE: f64 = 1.1;
/// With fewer rounds the two can hardly differ, so their agreement shows nothing.
pub const FEWEST_ROUNDS: usize = 3;

/// One who takes turns in a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Entrant {
    Store(Engine),
    /// naydb again, without what the row is about.
    Baseline,
}

impl Entrant {
    pub fn engine(self) -> Engine {
        match self {
            Self::Store(engine) => engine,
            Self::Baseline => Engine::Naydb,
        }
    }
}

/// Whom naydb is held against.
#[derive(Clone, Copy)]
pub enum Rival {
    Store(Engine),
    /// Whichever of RocksDB, its PlainTable and fjall has the best median.
    BestLsm,
    /// [`Entrant::Baseline`], by this name.
    Baseline(&'static str),
}

impl Rival {
    pub const EARLIER: Self = Self::Store(Engine::Earlier);
    pub const LMDB: Self = Self::Store(Engine::Lmdb);
    /// For a row with no aim of its own.
    pub const USUAL: &[Self] = &[Self::EARLIER, Self::BestLsm, Self::LMDB];

    fn includes(self, entrant: Entrant) -> bool {
        use Engine::{Fjall, PlainTable, Rocksdb};
        match self {
            Self::Store(engine) => entrant == Entrant::Store(engine),
            Self::BestLsm => matches!(entrant, Entrant::Store(Rocksdb | PlainTable | Fjall)),
            Self::Baseline(_) => entrant == Entrant::Baseline,
        }
    }
}

/// Each entrant's result in each round.
pub struct Results<T = f64> {
    pub turns: Vec<(Entrant, Vec<T>)>,
    rivals: &'static [Rival],
}

impl<T> Results<T> {
    pub fn new(entrants: &[Entrant], rivals: &'static [Rival]) -> Self {
        let turns = entrants.iter().map(|&it| (it, Vec::new())).collect();
        Self { turns, rivals }
    }

    pub fn of(&self, engine: Engine) -> Option<&[T]> {
        let entrant = Entrant::Store(engine);
        let (_, rounds) = self.turns.iter().find(|(other, _)| *other == entrant)?;
        Some(rounds)
    }

    pub fn rounds(&self) -> usize {
        self.turns.first().map_or(0, |(_, rounds)| rounds.len())
    }

    /// Picks one figure out of each result.
    pub fn map(&self, figure: impl Fn(&T) -> f64) -> Results {
        let each = |(who, rounds): &(_, Vec<T>)| (*who, rounds.iter().map(&figure).collect());
        Results {
            turns: self.turns.iter().map(each).collect(),
            rivals: self.rivals,
        }
    }
}

impl Results {
    /// One for each rival that took part.
    pub fn ratios(&self) -> Vec<Ratio> {
        let ratios = self.rivals.iter().map(|&rival| self.ratio(rival));
        ratios.flatten().collect()
    }

    fn ratio(&self, rival: Rival) -> Option<Ratio> {
        let naydb = self.of(Engine::Naydb)?;
        let candidates = self.turns.iter().filter(|(who, _)| rival.includes(*who));
        let (best, theirs) = candidates.min_by(|a, b| median(&a.1).total_cmp(&median(&b.1)))?;
        Some(Ratio {
            rival,
            engine: best.engine(),
            rival_median: median(theirs),
            of_medians: median(theirs) / median(naydb),
            by_round: theirs.iter().zip(naydb).map(|(a, b)| a / b).collect(),
        })
    }
}

/// A rival's figure over naydb's.
pub struct Ratio {
    pub rival: Rival,
    /// The store that stood for `rival`.
    pub engine: Engine,
    pub rival_median: f64,
    pub of_medians: f64,
    pub by_round: Vec<f64>,
}

impl Ratio {
    /// Whether the median of the rounds' ratios says the same as the two medians that are printed.
    pub fn agrees(&self) -> bool {
        (1.0 / TOLERANCE..=TOLERANCE).contains(&(median(&self.by_round) / self.of_medians))
    }
}

pub fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
