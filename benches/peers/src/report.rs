//! The Markdown table, printed a row at a time.

use naydb_bench::format::{count, number};
use naydb_bench::system::Machine;

use crate::args::Args;
use crate::data::VALUE_BYTES;
use crate::rounds::Results;
use crate::store::Engine;

/// The columns of ratios: a heading, and the stores whose best naydb is held against.
const RIVALS: &[(&str, &[Engine])] = &[
    (
        "Speed against the faster of RocksDB and fjall",
        &[Engine::Rocksdb, Engine::Fjall],
    ),
    ("Against LMDB", &[Engine::Lmdb]),
    #[cfg(feature = "release-1")]
    ("Against release 1", &[Engine::Release1]),
];

fn columns() -> impl Iterator<Item = Engine> {
    Engine::ALL
        .iter()
        .copied()
        .filter(|engine| engine.is_built())
}

pub fn print_head(args: &Args, versions: &str) {
    println!("- Machine: {}", Machine::this());
    println!("- Versions: {versions}");
    println!(
        "- {} keys and {VALUE_BYTES}-byte values, unless a row says otherwise; medians of {} rounds ({} for full scans, gets beside a writer and rows that only write), with the range of the rounds' ratios\n",
        count(args.keys()),
        args.rounds,
        args.long_rounds,
    );
    let mut headings: Vec<_> = columns().map(|engine| engine.to_string()).collect();
    headings.extend(RIVALS.iter().map(|(heading, _)| heading.to_string()));
    println!("| Row | {} |", headings.join(" | "));
    println!("|---|{}", "--:|".repeat(headings.len()));
}

/// Prints median times, and how many times faster naydb was.
pub fn print_times(label: &str, times: &Results) {
    let ratio = |(_, rivals): &(_, &[Engine])| Some(spread(&speedups(times, rivals)?));
    let ratios = RIVALS.iter().map(ratio).collect();
    print_row(label, times, |rounds| number(median(rounds)), ratios);
}

/// Prints medians that are not times.
pub fn print_figures(label: &str, figures: &Results) {
    print_row(label, figures, |rounds| number(median(rounds)), Vec::new());
}

/// Prints each store's own ratios, with their range.
pub fn print_ratios(label: &str, ratios: &Results) {
    print_row(label, ratios, spread, Vec::new());
}

/// Prints sizes, and naydb's as a multiple of RocksDB's.
pub fn print_sizes(label: &str, sizes: &Results) {
    let ratio = speedups(sizes, &[Engine::Rocksdb])
        .map(|ratios| format!("{:.2}x the size", 1.0 / median(&ratios)));
    print_row(label, sizes, |rounds| number(median(rounds)), vec![ratio]);
}

fn print_row(
    label: &str,
    results: &Results,
    cell: fn(&[f64]) -> String,
    mut ratios: Vec<Option<String>>,
) {
    if results.0.is_empty() {
        return;
    }
    ratios.resize(RIVALS.len(), None);
    let stores = columns().map(|engine| results.of(engine).map(cell));
    let cells: Vec<_> = stores
        .chain(ratios)
        .map(Option::unwrap_or_default)
        .collect();
    println!("| {label} | {} |", cells.join(" | "));
}

/// Round by round, the time of the rival with the best median over naydb's.
fn speedups(times: &Results, rivals: &[Engine]) -> Option<Vec<f64>> {
    let rivals = rivals.iter().filter_map(|&rival| times.of(rival));
    let fastest = rivals.min_by(|a, b| median(a).total_cmp(&median(b)))?;
    let pairs = fastest.iter().zip(times.of(Engine::Naydb)?);
    Some(pairs.map(|(rival, naydb)| rival / naydb).collect())
}

pub fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn spread(ratios: &[f64]) -> String {
    let least = ratios.iter().copied().fold(f64::INFINITY, f64::min);
    let most = ratios.iter().copied().fold(0.0, f64::max);
    format!(
        "{}x ({}-{})",
        number(median(ratios)),
        number(least),
        number(most)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_pair_each_round_with_the_rival_of_the_best_median() {
        let times = Results(vec![
            (Engine::Naydb, vec![10.0, 20.0, 10.0]),
            (Engine::Rocksdb, vec![20.0, 90.0, 90.0]),
            (Engine::Fjall, vec![50.0, 60.0, 40.0]),
        ]);
        let ratios = speedups(&times, &[Engine::Rocksdb, Engine::Fjall]).unwrap();
        assert_eq!(spread(&ratios), "4.00x (3.00-5.00)");
        assert_eq!(speedups(&times, &[Engine::Lmdb]), None);
    }
}
