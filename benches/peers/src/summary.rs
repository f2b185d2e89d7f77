//! The table of docs/benchmarks.md: one row for each test, with its range over the key shapes.

use std::fmt;

use naydb_text::number;

use crate::results::Rival;
use crate::store::Engine;

/// Follows a ratio that is unfit for a headline.
pub const UNFIT: &str = "†";
/// The last takes all other rivals.
const COLUMNS: [&str; 4] = ["naydb", "Best LSM", "LMDB", "Other"];

/// The lowest and highest median of naydb's own figure, or of its ratio to one rival.
pub struct Figure {
    column: usize,
    /// The words before the numbers.
    name: String,
    low: f64,
    high: f64,
    is_fit: bool,
}

impl Figure {
    pub fn own(median: f64) -> Self {
        Self {
            column: 0,
            name: String::new(),
            low: median,
            high: median,
            is_fit: true,
        }
    }

    pub fn ratio(rival: Rival, is_cost: bool, median: f64, is_fit: bool) -> Self {
        let (column, name) = match rival {
            Rival::BestLsm => (1, String::new()),
            Rival::Store(Engine::Lmdb) => (2, String::new()),
            Rival::Store(engine) => (3, format!("{engine}: ")),
            Rival::Baseline(name) => (3, format!("{name}: ")),
        };
        Self {
            column,
            name: name + if is_cost { "costs " } else { "" },
            is_fit,
            ..Self::own(median)
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (low, high) = (number(self.low), number(self.high));
        write!(f, "{}{low}", self.name)?;
        if high != low {
            write!(f, "-{high}")?;
        }
        f.write_str(if self.is_fit { "" } else { UNFIT })
    }
}

struct Test {
    label: String,
    data: String,
    figures: Vec<Figure>,
}

#[derive(Default)]
pub struct Summary(Vec<Test>);

impl Summary {
    /// Adds the figures of one key shape.
    pub fn add(&mut self, data: &str, label: &str, figures: Vec<Figure>) {
        let mut tests = self.0.iter_mut();
        let Some(test) = tests.find(|it| it.label == label && it.data == data) else {
            // A test's other kinds of values follow its first.
            let same_test = self.0.iter().rposition(|it| it.label == label);
            let at = same_test.map_or(self.0.len(), |at| at + 1);
            let (label, data) = (label.into(), data.into());
            return self.0.insert(
                at,
                Test {
                    label,
                    data,
                    figures,
                },
            );
        };
        // Every shape has the same rivals, in the same order.
        for (range, new) in test.figures.iter_mut().zip(figures) {
            range.low = range.low.min(new.low);
            range.high = range.high.max(new.high);
            range.is_fit &= new.is_fit;
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(first) = self.0.first() else {
            return Ok(());
        };
        let usual = &first.data;
        writeln!(
            f,
            "\nThe lowest and highest median over the key shapes, for {usual} unless a row says \
             otherwise:\n\n| Test | {} |\n|---|--:|--:|--:|---|",
            COLUMNS.join(" | ")
        )?;
        let mut last_label = "";
        for Test {
            label,
            data,
            figures,
        } in &self.0
        {
            match label == last_label {
                true => write!(f, "| ↳ {data} |")?,
                false if data == usual => write!(f, "| {label} |")?,
                false => write!(f, "| {label}, {data} |")?,
            }
            for column in 0..COLUMNS.len() {
                let figures = figures.iter().filter(|it| it.column == column);
                let texts: Vec<_> = figures.map(Figure::to_string).collect();
                write!(f, " {} |", texts.join("; "))?;
            }
            writeln!(f)?;
            last_label = label;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_gets_one_row_for_all_shapes_and_another_for_other_values() {
        let mut summary = Summary::default();
        for (data, label, own, lead) in [
            ("JSON", "Get", 200.0, 3.0),
            ("JSON", "Seek", 900.0, 1.5),
            ("JSON", "Get", 100.0, 4.0),
            ("noise", "Get", 150.0, 2.0),
        ] {
            let ratio = Figure::ratio(Rival::BestLsm, false, lead, lead != 4.0);
            summary.add(data, label, vec![Figure::own(own), ratio]);
        }
        let rows = "| Get | 100-200 | 3.00-4.00† |  |  |\n| ↳ noise | 150 | 2.00 |  |  |\n\
                    | Seek | 900 | 1.50 |  |  |\n";
        assert!(summary.to_string().ends_with(rows), "{summary}");
    }
}
