//! YCSB's property files, for `bench ycsb -P`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use naydb_bench::Settings;
use naydb_bench::ycsb::{Distribution, Mix};
use naydb_text::excerpt;

use crate::input::Layout;
use crate::output::tell;
use crate::parse::{amount, share};

/// Far more than any workload has. The settings are held in memory.
const MAX_FILE_BYTES: usize = 1 << 20;

/// Settings that ask for what the laboratory does anyway, if they have these values.
const AS_IT_IS: [(&str, &str); 6] = [
    ("workload", "site.ycsb.workloads.CoreWorkload"),
    ("workload", "com.yahoo.ycsb.workloads.CoreWorkload"),
    ("readallfields", "true"),
    ("writeallfields", "true"),
    ("scanlengthdistribution", "uniform"),
    ("fieldlengthdistribution", "constant"),
];

/// Each setting's value, and the file and line that gave it.
struct Properties(BTreeMap<String, (String, String)>);

/// Sets the workload, with YCSB's defaults for what the files leave out, and returns their count of
/// records if `sets_count`. Warns of every setting that has no effect.
pub fn apply(files: &[PathBuf], settings: &mut Settings, sets_count: bool) -> Result<Option<u64>> {
    let mut properties = Properties::read(files)?;
    let mut mix = Mix::default();
    for (name, proportion) in [
        ("readproportion", &mut mix.read),
        ("updateproportion", &mut mix.update),
        ("insertproportion", &mut mix.insert),
        ("scanproportion", &mut mix.scan),
        ("readmodifywriteproportion", &mut mix.read_modify_write),
    ] {
        *proportion = properties.take(name, share)?.unwrap_or(*proportion);
    }
    mix.distribution = properties
        .take("requestdistribution", distribution)?
        .unwrap_or(mix.distribution);
    mix.min_scan_rows = properties
        .take("minscanlength", amount)?
        .unwrap_or(mix.min_scan_rows);
    mix.max_scan_rows = properties
        .take("maxscanlength", amount)?
        .unwrap_or(mix.max_scan_rows);
    settings.mix = Some(mix);
    settings.workloads.clear();
    settings.write_rate = 0;

    let fields: usize = properties.take("fieldcount", amount)?.unwrap_or(10);
    let field_bytes = properties.take("fieldlength", amount)?.unwrap_or(100);
    settings.value_bytes = fields.saturating_mul(field_bytes);
    settings.lookups = properties.take("operationcount", count)?;
    settings.threads = vec![properties.take("threadcount", amount)?.unwrap_or(1)];
    let records = if sets_count {
        properties.take("recordcount", count)?
    } else {
        None
    };

    for (name, (value, place)) in &properties.0 {
        if !AS_IT_IS.contains(&(name, value)) {
            tell(&format!(
                "warning: {place}: ignored {}",
                excerpt(&format!("{name}={value}"))
            ));
        }
    }
    Ok(records)
}

impl Properties {
    /// As in YCSB, a later setting replaces an earlier one.
    fn read(files: &[PathBuf]) -> Result<Self> {
        let mut properties = BTreeMap::new();
        for file in files {
            let mut lines = Layout::default().open(file)?;
            let (mut is_empty, mut bytes) = (true, 0);
            while let Some(line) = Layout::default().next_line(&mut lines, MAX_FILE_BYTES)? {
                let place = lines.place(line.number);
                bytes += line.text.len();
                ensure!(
                    bytes <= MAX_FILE_BYTES,
                    "{place}: the file is too long for a workload"
                );
                let text = line.text.trim();
                if text.is_empty() || text.starts_with(['#', '!']) {
                    continue;
                }
                let Some((name, value)) = text.split_once(['=', ':']) else {
                    bail!(
                        "{place}: {} is not a setting; expected name=value",
                        excerpt(text)
                    );
                };
                properties.insert(name.trim().to_owned(), (value.trim().to_owned(), place));
                is_empty = false;
            }
            ensure!(!is_empty, "{}: there are no settings in it", lines.name);
        }
        Ok(Self(properties))
    }

    fn take<T>(&mut self, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some((value, place)) = self.0.remove(name) else {
            return Ok(None);
        };
        let parsed =
            parse(&value).with_context(|| format!("{place}: {name} is {}", excerpt(&value)))?;
        Ok(Some(parsed))
    }
}

/// YCSB takes 0 for "no limit".
fn count(text: &str) -> Result<u64> {
    let count = amount(text)?;
    ensure!(count > 0, "the laboratory needs a count above 0");
    Ok(count)
}

fn distribution(name: &str) -> Result<Distribution> {
    Ok(match name.to_lowercase().as_str() {
        "uniform" => Distribution::Uniform,
        "zipfian" => Distribution::Zipfian,
        "latest" => Distribution::Latest,
        _ => bail!("expected uniform, zipfian or latest"),
    })
}
