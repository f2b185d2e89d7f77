//! What the rounds of a row measured, and naydb's ratios to its rivals.

use naydb_bench::rounds::{Ratio, Rounds};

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
    /// The other naydbs, which are rivals in every row that has any.
    const OURS: [Self; 3] = [
        Self::Store(Engine::Earlier),
        Self::Store(Engine::NaydbNone),
        Self::Store(Engine::NaydbLz4),
    ];
    pub const LMDB: Self = Self::Store(Engine::Lmdb);
    /// For a row with no aim of its own.
    pub const USUAL: &[Self] = &[Self::BestLsm, Self::LMDB];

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
    pub entrants: Vec<Entrant>,
    pub rounds: Rounds<T>,
    rivals: &'static [Rival],
}

impl<T> Results<T> {
    pub fn new(entrants: &[Entrant], rivals: &'static [Rival]) -> Self {
        Self {
            entrants: entrants.to_vec(),
            rounds: Rounds::new(entrants.len()),
            rivals,
        }
    }

    fn index_of(&self, engine: Engine) -> Option<usize> {
        let mut entrants = self.entrants.iter();
        entrants.position(|&it| it == Entrant::Store(engine))
    }

    pub fn of(&self, engine: Engine) -> Option<&[T]> {
        Some(self.rounds.of(self.index_of(engine)?))
    }

    /// The results of every turn.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        (0..self.entrants.len()).flat_map(|at| self.rounds.of(at))
    }

    /// Picks one figure out of each result.
    pub fn map(&self, figure: impl Fn(&T) -> f64) -> Results {
        Results {
            entrants: self.entrants.clone(),
            rounds: self.rounds.map(figure),
            rivals: self.rivals,
        }
    }
}

impl Results {
    /// One for each rival that took part.
    pub fn comparisons(&self) -> Vec<Comparison> {
        let ours = Rival::OURS.iter().filter(|_| !self.rivals.is_empty());
        let rivals = ours.chain(self.rivals);
        rivals.filter_map(|&rival| self.compare(rival)).collect()
    }

    fn compare(&self, rival: Rival) -> Option<Comparison> {
        let (naydb, rounds) = (self.index_of(Engine::Naydb)?, &self.rounds);
        let candidates = (0..self.entrants.len()).filter(|&at| rival.includes(self.entrants[at]));
        let best = candidates.min_by(|&a, &b| rounds.median(a).total_cmp(&rounds.median(b)))?;
        let lead = rounds.ratio(best, naydb);
        let of_medians = rounds.median(best) / rounds.median(naydb);
        Some(Comparison {
            rival,
            engine: self.entrants[best].engine(),
            rival_median: rounds.median(best),
            lead,
            cost: rounds.ratio(naydb, best),
            agrees: (1.0 / TOLERANCE..=TOLERANCE).contains(&(lead.median / of_medians)),
        })
    }
}

/// naydb beside one rival.
pub struct Comparison {
    pub rival: Rival,
    /// The store that stood for `rival`.
    pub engine: Engine,
    pub rival_median: f64,
    /// The rival's figure over naydb's.
    pub lead: Ratio,
    /// naydb's figure over the rival's.
    pub cost: Ratio,
    /// Whether the median of the rounds' ratios says the same as the two medians that are printed.
    pub agrees: bool,
}
