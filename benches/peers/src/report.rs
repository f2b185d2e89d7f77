//! The Markdown table, printed a row at a time.

use crate::rounds::Results;
use crate::store::Engine;

pub fn print_head() {
    let stores: Vec<_> = Engine::ALL.iter().map(Engine::to_string).collect();
    println!(
        "| Row | {} | Speed against the faster of RocksDB and fjall | Against LMDB |",
        stores.join(" | ")
    );
    println!("|---|{}", "--:|".repeat(stores.len() + 2));
}

/// Prints median times, and how many times faster naydb was.
pub fn print_times(label: &str, times: &Results) {
    let rivals = [&[Engine::Rocksdb, Engine::Fjall][..], &[Engine::Lmdb]];
    let ratios = rivals.map(|rivals| speedups(times, rivals).map(|ratios| spread(&ratios)));
    print_row(label, times, |rounds| number(median(rounds)), ratios);
}

/// Prints medians that are not times.
pub fn print_figures(label: &str, figures: &Results) {
    print_row(
        label,
        figures,
        |rounds| number(median(rounds)),
        [None, None],
    );
}

/// Prints each store's own ratios, with their range.
pub fn print_ratios(label: &str, ratios: &Results) {
    print_row(label, ratios, spread, [None, None]);
}

/// Prints sizes, and naydb's as a multiple of RocksDB's.
pub fn print_sizes(label: &str, sizes: &Results) {
    let ratio = speedups(sizes, &[Engine::Rocksdb])
        .map(|ratios| format!("{:.2}x the size", 1.0 / median(&ratios)));
    print_row(label, sizes, |rounds| number(median(rounds)), [ratio, None]);
}

fn print_row(
    label: &str,
    results: &Results,
    cell: fn(&[f64]) -> String,
    ratios: [Option<String>; 2],
) {
    if results.0.is_empty() {
        return;
    }
    let stores = Engine::ALL
        .iter()
        .map(|&engine| results.of(engine).map(cell));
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

/// At least three digits, with commas between thousands.
pub fn number(figure: f64) -> String {
    match figure {
        ..10.0 => format!("{figure:.2}"),
        10.0..100.0 => format!("{figure:.1}"),
        _ => count(figure.round() as u64),
    }
}

pub fn count(count: u64) -> String {
    match count / 1_000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", self::count(thousands), count % 1_000),
    }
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
