//! Which filter to use, and how large.
//!
//! A lookup takes some fixed time, plus its needed and wasted reads at the cost of a read. If the
//! wasted reads are under [`TOLERANCE`] of the needed ones, then at any cost of a read no larger
//! filter can save more than that share of the time. So counts decide, which one seed repeats
//! exactly. The measured cost, which no two runs share, says what the choice is worth in time.

use naydb::{DEFAULT_KEYSPACE, FilterKind};
use serde::Serialize;

use super::curves::{between, families};
use super::names;
use crate::filter::Filter;
use crate::format::{duration, list, number, short, size};
use crate::interval::Interval;
use crate::results::{Pass, Passes, Row, Variant};
use crate::rounds::by_round;
use crate::settings::{Allocation, Settings};

const TOLERANCE: f64 = 0.02;
/// A lookup that needs no read still takes time, which is counted as this much of a read.
const MIN_NEEDED_READS: f64 = 0.01;
/// OHBF probes one cache line, so another filter must do with this share of its memory.
const RIVAL_MEMORY: f64 = 0.8;
/// Two allocations whose needs differ by fewer bits a key than this count as level.
const NOTABLE_BITS: f64 = 0.1;

/// The nanoseconds that a block read adds to a lookup.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct ReadCost {
    pub(super) warm: Option<Interval>,
    pub(super) cold: Option<Interval>,
}

impl ReadCost {
    /// From the store that wastes least, where a present key costs one read more than an absent one.
    pub(super) fn of(rows: &[Row], settings: &Settings) -> Option<Self> {
        let wasted = |row: &Row| {
            row.warm
                .absent
                .as_ref()
                .map_or(f64::MAX, |pass| pass.wasted_reads)
        };
        let row = rows.iter().min_by(|a, b| wasted(a).total_cmp(&wasted(b)))?;
        // The store's cache holds warm present keys, so their time is not that of a wasted read.
        let warm = read_ns(&row.warm).filter(|_| !settings.uses_cache());
        let cold = row.cold.as_ref().and_then(read_ns);
        warm.or(cold).map(|_| Self { warm, cold })
    }

    /// The time of this many reads, in words.
    pub(super) fn of_reads(self, reads: f64) -> String {
        let mut times = Vec::new();
        for (state, cost) in [("warm", self.warm), ("cold", self.cold)] {
            if let Some(Interval { value, low, high }) = cost.map(|cost| cost.times(reads)) {
                let [value, low, high] = [value, low, high].map(duration);
                times.push(format!("{value} {state} ({low} to {high})"));
            }
        }
        times.join(" and ")
    }
}

/// `None` if the two kinds of key differ too little, in reads or in time, to tell.
fn read_ns(passes: &Passes) -> Option<Interval> {
    let (present, absent) = (passes.present.as_ref()?, passes.absent.as_ref()?);
    let reads = present.blocks_read - absent.blocks_read;
    let each = by_round(&present.rounds_ns, &absent.rounds_ns, |a, b| {
        (a - b) / reads
    });
    let cost = Interval::of_median(each);
    (reads.abs() > 0.1 && cost.low > 0.0).then_some(cost)
}

#[derive(Debug, Serialize)]
pub(super) struct Advice {
    pub(super) miss_ratio: f64,
    #[serde(flatten)]
    pub(super) variant: Variant,
    wasted_reads: Interval,
    pub(super) limit: f64,
    /// What to use, in one sentence.
    #[serde(skip)]
    pub(super) headline: String,
    /// Why, in several.
    #[serde(skip)]
    pub(super) grounds: String,
    /// Both together.
    reason: String,
    pub(super) rust: String,
    pub(super) command: String,
}

/// For each load, which has a row for each store.
pub(super) fn of(loads: &[Vec<&Row>], cost: Option<ReadCost>) -> Vec<Advice> {
    loads.iter().filter_map(|rows| advise(rows, cost)).collect()
}

/// The most wasted reads that an operation of this pass may have.
pub(super) fn limit(pass: &Pass) -> f64 {
    TOLERANCE * (pass.blocks_read - pass.wasted_reads).max(MIN_NEEDED_READS)
}

/// The smallest size of one family that keeps within the limit, or else its largest.
struct Pick<'a> {
    row: &'a Row,
    wasted: Interval,
    smaller: Option<(&'a Row, Interval)>,
    /// The real bits a key at which the family meets the limit; infinite if no size tried does.
    /// Families are compared by this, so that the gaps between the sizes do not decide.
    bits_needed: f64,
}

impl<'a> Pick<'a> {
    fn new(family: &[&'a Row], limit: f64) -> Option<Self> {
        let mut pick: Option<Self> = None;
        for &row in family {
            let wasted = row.warm.mixed.as_ref()?.wasted();
            let smaller = pick.map(|pick| (pick.row, pick.wasted));
            let point = |row: &Row, wasted: Interval| (wasted.value.ln(), row.actual_bits_per_key);
            let bits_needed = match smaller {
                _ if wasted.value > limit => f64::INFINITY,
                Some((less, more_wasted)) if wasted.value > 0.0 => {
                    between(point(less, more_wasted), point(row, wasted), limit.ln())
                }
                _ => row.actual_bits_per_key,
            };
            pick = Some(Self {
                row,
                wasted,
                smaller,
                bits_needed,
            });
            if bits_needed.is_finite() {
                break;
            }
        }
        pick
    }

    /// The bits that it needs, in words.
    fn bits(&self) -> String {
        let bits = self.bits_needed;
        // With no count on each side of the limit, there is nothing to interpolate.
        let is_bound = self.smaller.is_none() || self.wasted.value == 0.0;
        if bits.is_infinite() {
            format!("over {:.1}", self.row.actual_bits_per_key)
        } else if is_bound && bits > 0.0 {
            format!("at most {bits:.1}")
        } else {
            format!("{bits:.1}")
        }
    }

    /// The same after the name of the family.
    fn need(&self) -> String {
        let (variant, bits) = (self.row.variant, self.bits());
        match variant.filter.kind() {
            Some(_) => format!("{} {bits}", variant.family()),
            None => format!("{} {bits} (not in the store)", variant.family()),
        }
    }

    /// Lower is better. The store's defaults win ties.
    fn rank(&self) -> impl PartialOrd {
        let Variant {
            filter, allocation, ..
        } = self.row.variant;
        let handicap = if filter == Filter::OHBF {
            1.0
        } else {
            RIVAL_MEMORY
        };
        let is_none = filter == Filter::NONE;
        (
            self.bits_needed / handicap,
            is_none,
            filter != Filter::OHBF,
            self.wasted.value,
            allocation != Allocation::PerLevel,
        )
    }
}

/// The place of the best of the ranked `picks` that the store offers.
fn choose(picks: &[Pick]) -> Option<usize> {
    let filter = |pick: &Pick| pick.row.variant.filter;
    let best = picks.iter().position(|it| filter(it).kind().is_some())?;
    // An OHBF that misses the limit at every size ranks last, but it may miss by a hair.
    let may_do = |ohbf: &Pick| {
        filter(ohbf) == Filter::OHBF
            && ohbf.bits_needed.is_infinite()
            && picks[best].bits_needed > RIVAL_MEMORY * ohbf.row.actual_bits_per_key
    };
    if filter(&picks[best]) == Filter::BLOOM {
        return picks.iter().position(may_do).or(Some(best));
    }
    Some(best)
}

fn advise(rows: &[&Row], cost: Option<ReadCost>) -> Option<Advice> {
    let limit = limit(rows[0].warm.mixed.as_ref()?);
    let mut picks: Vec<_> = families(rows)
        .iter()
        // It is OHBF again.
        .filter(|family| family[0].variant.filter != Filter::OHBF_POLICY)
        .filter_map(|family| Pick::new(family, limit))
        .collect();
    picks.sort_by(|a, b| a.rank().partial_cmp(&b.rank()).expect("no figure is NaN"));
    let pick = picks.remove(choose(&picks)?);
    // It came first only because the store's filters were not tried.
    if pick.row.variant.filter == Filter::NONE && pick.wasted.value > limit {
        return None;
    }
    let (rust, command) = instructions(pick.row.variant.filter.kind()?, pick.row.variant);
    let headline = format!(
        "For {}, use {} ({}).",
        load(pick.row),
        pick.row.variant,
        size(pick.row.filter_bytes)
    );
    let grounds = grounds(&pick, &picks, limit, cost);
    Some(Advice {
        miss_ratio: pick.row.miss_ratio,
        variant: pick.row.variant,
        wasted_reads: pick.wasted,
        limit,
        reason: format!("{headline} {grounds}"),
        headline,
        grounds,
        rust,
        command,
    })
}

fn load(row: &Row) -> String {
    match row.workload {
        Some(_) => "this trace".into(),
        None => names::mix(row),
    }
}

fn grounds(pick: &Pick, others: &[Pick], limit: f64, cost: Option<ReadCost>) -> String {
    let Pick { row, wasted, .. } = *pick;
    // A trace's figures are over its sets and deletes too.
    let each = match row.workload {
        Some(_) => "an access",
        None => "a lookup",
    };
    let waste = |reads: f64| {
        let counted = format!("{} reads {each}", number(reads));
        match cost {
            Some(cost) if reads > 0.0 => format!("{counted}, or {}", cost.of_reads(reads)),
            _ => counted,
        }
    };
    let mut sentences = vec![format!(
        "With {}, the advised filter wastes {}.",
        load(row),
        waste(wasted.value),
    )];
    let tolerance = short(100.0 * TOLERANCE);
    let most = number(limit);
    sentences.push(if wasted.value > limit {
        format!("No size of it that was tried keeps under the limit of {most}; try more bits.")
    } else if limit > TOLERANCE * MIN_NEEDED_READS {
        format!("That is under the limit of {most}, so no larger filter could save {tolerance}% of the time.")
    } else {
        format!("That is under {most}, the limit for lookups that seldom need a read. If reads are slow, more bits may still pay.")
    });
    if wasted.contains(limit) {
        sentences.push("The count is too near the limit to be sure of its side.".into());
    }
    if let Some((smaller, wasted)) = pick.smaller {
        let bits = smaller.variant.bits_per_key;
        sentences.push(if wasted.contains(limit) {
            format!("{bits} bits cannot be told from the limit, and may do as well.")
        } else {
            format!("{bits} bits would waste {}.", waste(wasted.value))
        });
    }
    let mut listed = vec![pick];
    listed.extend(others.iter().filter(|other| other.bits_needed.is_finite()));
    listed.sort_by(|a, b| a.bits_needed.total_cmp(&b.bits_needed));
    if listed.len() > 1 {
        let needs = list(&Vec::from_iter(listed.into_iter().map(Pick::need)));
        sentences.push(format!("Real bits a key to reach the limit: {needs}."));
    }
    sentences.extend(default_allocation_loses(pick, others, each));
    sentences.join(" ")
}

/// Says so if the store's default allocation needs more bits than the uniform one that was picked,
/// and gives the counts that show why.
fn default_allocation_loses(uniform: &Pick, others: &[Pick], each: &str) -> Option<String> {
    let variant = Variant {
        allocation: Allocation::PerLevel,
        ..uniform.row.variant
    };
    let is_default = |other: &&Pick| other.row.variant.family() == variant.family();
    let default = others
        .iter()
        .find(is_default)
        .filter(|_| variant.filter != Filter::NONE)?;
    if default.bits_needed < uniform.bits_needed + NOTABLE_BITS || uniform.bits_needed.is_infinite()
    {
        return None;
    }
    let mut sentence = format!(
        "The store's default allocation, per-level, needs more bits here than uniform ({} against {}).",
        default.bits(),
        uniform.bits(),
    );
    let probes = |pick: &Pick| {
        let pass = pick.row.warm.mixed.as_ref()?;
        Some((pass.filter_negatives + pass.false_positives) as f64 / pass.operations as f64)
    };
    let (default_probes, uniform_probes) = (probes(default)?, probes(uniform)?);
    if default_probes > 1.1 * uniform_probes {
        sentence += &format!(
            " It led to another tree, in which {each} asked {} tables that lack its key, and not {}.",
            number(default_probes),
            number(uniform_probes),
        );
    }
    Some(sentence)
}

/// The Rust and the command that give a store this filter.
fn instructions(kind: FilterKind, variant: Variant) -> (String, String) {
    let mut rust = format!("naydb::Options::new().filter(naydb::FilterKind::{kind:?})");
    let mut command = format!("naydb settings DIR --keyspace {DEFAULT_KEYSPACE} --filter {kind}");
    if kind != FilterKind::None {
        let bits = variant.bits_per_key;
        let (rule, flag) = match variant.allocation {
            Allocation::PerLevel => ("Average", ""),
            _ => ("Uniform", " --uniform"),
        };
        rust += &format!(".filter_bits(naydb::FilterBits::{rule}({bits:?}))");
        command += &format!(" --bits-per-key {bits}{flag}");
    }
    (rust + ".open(dir)?", command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rust_that_is_printed_compiles_and_applies_the_advice() -> naydb::Result<()> {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        macro_rules! run_and_spell {
            ($code:expr) => {
                ($code, stringify!($code).replace(char::is_whitespace, ""))
            };
        }
        let (db, code) = run_and_spell!(
            naydb::Options::new()
                .filter(naydb::FilterKind::Bloom)
                .filter_bits(naydb::FilterBits::Average(9.0))
                .open(dir)?
        );
        let variant = Variant {
            filter: Filter::BLOOM,
            bits_per_key: 9.0,
            allocation: Allocation::PerLevel,
        };
        assert_eq!(instructions(FilterKind::Bloom, variant).0, code);
        assert_eq!(db.options().filter_bits, naydb::FilterBits::Average(9.0));
        Ok(())
    }
}
