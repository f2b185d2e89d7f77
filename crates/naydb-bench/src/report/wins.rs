//! The rows on which another filter beat OHBF, and those on which OHBF beat it.

use indexmap::{IndexMap, IndexSet};

use super::curves::least_rate_at;
use super::names;
use super::stores::Stores;
use super::verdict::Verdict;
use crate::filter::Filter;
use crate::format;
use crate::results::Row;

/// How a rival did against OHBF on one row.
enum Contest<'a> {
    Counted { won: bool, lost: bool },
    Timed { ours: &'a [f64], theirs: &'a [f64] },
}

/// Whether `row` surely errs less than the `other` filter would in the same memory.
fn has_lower_rate(stores: &Stores, row: &Row, other: Filter) -> bool {
    let curve = stores.curve(other, row.variant.allocation);
    let rates = row
        .rates
        .rate_high
        .zip(least_rate_at(&curve, row.actual_bits_per_key));
    rates.is_some_and(|(own, others)| own < others)
}

/// For each measure, the contest on each store and count of threads.
type Contests<'a> = IndexMap<String, IndexMap<(String, usize), Contest<'a>>>;

/// Sets each row of `rival` beside that of `ohbf` with the same settings.
fn contests(stores: &Stores, rival: Filter, ohbf: Filter) -> Contests<'_> {
    let mut measures = Contests::new();
    let rows = |filter| {
        let is_wanted =
            move |row: &&Row| row.variant.filter == filter && stores.was_asked_for(row.variant);
        stores.results.iter().filter(is_wanted)
    };
    for (theirs, ours) in rows(rival).zip(rows(ohbf)) {
        let mut enter = |measure: String, threads, contest| {
            let contests = measures.entry(measure).or_default();
            contests.insert((theirs.variant.to_string(), threads), contest);
        };
        let timed = |ours, theirs| Contest::Timed { ours, theirs };
        if theirs.threads == stores.results[0].threads {
            let won = has_lower_rate(stores, theirs, ohbf);
            let lost = has_lower_rate(stores, ours, rival);
            let measure = "false-positive rate at its real size";
            enter(measure.into(), 1, Contest::Counted { won, lost });
        }
        if ours.build_ns.is_some() {
            let contest = timed(&ours.build_rounds_ns, &theirs.build_rounds_ns);
            enter("build time".into(), 1, contest);
        }
        let warm = Some(("warm", ours.threads, (&ours.warm, &theirs.warm)));
        let cold = ours
            .cold
            .as_ref()
            .zip(theirs.cold.as_ref())
            .map(|both| ("cold", 1, both));
        for (state, threads, (our, their)) in warm.into_iter().chain(cold) {
            for ((keys, our), (_, their)) in
                names::named(ours, our).zip(names::named(theirs, their))
            {
                let contest = timed(&our.rounds_ns, &their.rounds_ns);
                enter(format!("{state} time, {keys}"), threads, contest);
            }
        }
    }
    measures
}

/// Every measure in which one of `rival` and OHBF beat the other by more than chance gives among
/// so many rows.
pub(super) fn of(stores: &Stores, rival: Filter) -> Option<String> {
    // A filter that is called through `FilterPolicy` is timed against OHBF called in that way.
    let ohbf = match rival.kind() {
        None if rival != Filter::OHBF_POLICY => Filter::OHBF_POLICY,
        _ => Filter::OHBF,
    };
    let measures = contests(stores, rival, ohbf);
    if measures.is_empty() {
        return None;
    }
    // The rival's wins, then OHBF's.
    let (mut wins, mut unjudged) = ([Vec::new(), Vec::new()], IndexSet::new());
    for (measure, contests) in &measures {
        let (mut counts, mut factor) = ([0; 2], None);
        for contest in contests.values() {
            let outcome = match *contest {
                Contest::Counted { won, lost } => [won, lost],
                Contest::Timed { ours, theirs } => {
                    let verdict = Verdict::among(ours, theirs, contests.len());
                    if verdict.lacks_rounds() {
                        unjudged.extend(measure.split(',').next());
                    }
                    factor = Some(verdict.0.median.max(verdict.0.median.recip()));
                    [verdict.is_surely_longer(), verdict.is_surely_shorter()]
                }
            };
            counts = [0, 1].map(|side| counts[side] + usize::from(outcome[side]));
        }
        for (wins, count) in wins.iter_mut().zip(counts).filter(|(_, count)| *count > 0) {
            wins.push(match (contests.len(), factor) {
                (1, None) => measure.clone(),
                (1, Some(factor)) => format!("{measure} ({}x)", format::number(factor)),
                (rows, _) => format!("{measure} ({count} of {rows} rows)"),
            });
        }
    }
    let said = |winner, loser, wins: &[String]| match wins {
        [] => format!("On no row did {winner} measurably beat {loser}."),
        _ => format!("Where {winner} beat {loser}: {}.", wins.join("; ")),
    };
    let mut sentences = vec![said(ohbf, rival, &wins[1]), said(rival, ohbf, &wins[0])];
    if rival == Filter::OHBF_POLICY {
        sentences.insert(
            0,
            format!("{rival} is OHBF called through FilterPolicy, as the rivals are."),
        );
    }
    if !unjudged.is_empty() {
        let unjudged = format::list(&Vec::from_iter(unjudged));
        sentences.push(format!("Too few rounds to judge so many rows: {unjudged}."));
    }
    Some(sentences.join(" "))
}
