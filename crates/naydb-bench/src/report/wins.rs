//! The rows on which another filter beat OHBF.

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
    Counted { won: bool },
    Timed { ours: &'a [f64], theirs: &'a [f64] },
}

/// For each measure, the contest on each store and count of threads.
type Contests<'a> = IndexMap<String, IndexMap<(String, usize), Contest<'a>>>;

/// Sets each row of `rival` beside the OHBF store with the same settings.
fn contests(stores: &Stores, rival: Filter) -> Contests<'_> {
    let mut measures = Contests::new();
    let rows = |filter| {
        let is_wanted =
            move |row: &&Row| row.variant.filter == filter && stores.was_asked_for(row.variant);
        stores.results.iter().filter(is_wanted)
    };
    for (theirs, ours) in rows(rival).zip(rows(Filter::OHBF)) {
        let mut enter = |measure: String, threads, contest| {
            let contests = measures.entry(measure).or_default();
            contests.insert((theirs.variant.to_string(), threads), contest);
        };
        let timed = |ours, theirs| Contest::Timed { ours, theirs };
        let curve = stores.curve(Filter::OHBF, ours.variant.allocation);
        if let Some((their_rate, our_rate)) = theirs
            .rates
            .rate_high
            .zip(least_rate_at(&curve, theirs.actual_bits_per_key))
            && theirs.threads == stores.results[0].threads
        {
            let won = their_rate < our_rate;
            let measure = "false-positive rate at its real size";
            enter(measure.into(), 1, Contest::Counted { won });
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

/// Every measure in which `rival` beat OHBF by more than chance gives among so many rows.
pub(super) fn of(stores: &Stores, rival: Filter) -> Option<String> {
    let measures = contests(stores, rival);
    let (mut won, mut unjudged) = (Vec::new(), IndexSet::new());
    for (measure, contests) in &measures {
        let mut count = 0;
        for contest in contests.values() {
            count += usize::from(match *contest {
                Contest::Counted { won } => won,
                Contest::Timed { ours, theirs } => {
                    let ratio = Verdict::among(ours, theirs, contests.len());
                    if ratio.lacks_rounds() {
                        unjudged.extend(measure.split(',').next());
                    }
                    ratio.is_surely_longer()
                }
            });
        }
        if count > 0 {
            let rows = format::counted(contests.len() as u64, "row");
            won.push(format!("{measure} ({count} of {rows})"));
        }
    }
    let mut sentence = match won[..] {
        _ if measures.is_empty() => return None,
        [] => format!("On no row did {rival} measurably beat ohbf."),
        _ => format!("Where {rival} beat ohbf: {}.", won.join("; ")),
    };
    if !unjudged.is_empty() {
        let unjudged = format::list(&Vec::from_iter(unjudged));
        sentence += &format!(" Too few rounds to judge so many rows: {unjudged}.");
    }
    Some(sentence)
}
