//! Filters and a store that one platform writes and another reads. `.ci/cross` runs the two halves.
//!
//! The writer leaves a digest of its own answers beside the files. False positives count among
//! the answers, so the reader must test the very same bits.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, io};

use naydb::{Compression, Db, FilterKind, KeyspaceOptions, Options, ReadMode};
use naydb_tests::values::event;
use ohbf::{AtomicScalableFilter, CodePath, Filter, ScalableFilter, ScalableOptions};

const KEYS: u32 = 10_000;
/// Each gives another number of partitions.
const RATES: [f64; 6] = [0.3, 0.1, 0.01, 0.002, 1e-4, 1e-6];

/// Of 4 to 303 bytes, to reach each of the hash's routines.
fn key(number: u32) -> Vec<u8> {
    let padding = (0..number % 300).map(|index| (number + 7 * index) as u8);
    number.to_be_bytes().into_iter().chain(padding).collect()
}

fn value(number: u32) -> impl std::hash::Hash {
    let option = number.is_multiple_of(3).then_some(-i128::from(number));
    (number as usize, number.to_string(), 'é', option)
}

/// Those that were put are the even ones.
fn numbers() -> impl Iterator<Item = u32> {
    0..2 * KEYS
}

fn filter(rate: f64) -> Filter {
    let mut filter = Filter::with_rate(KEYS.into(), rate).unwrap();
    filter.insert_batch(numbers().step_by(2).map(key));
    filter
}

fn write_filters(dir: &Path) -> io::Result<()> {
    for rate in RATES {
        filter(rate).write_to(File::create(dir.join(format!("{rate}.ohbf")))?)?;
    }
    let chain = AtomicScalableFilter::with_options(ScalableOptions::new(100, 0.05).seed(7))?;
    for number in numbers().step_by(2) {
        chain.insert_value(value(number))?;
    }
    chain.write_to(File::create(dir.join("chain.ohbf"))?)
}

fn filter_answers(dir: &Path) -> io::Result<String> {
    let mut answers = String::new();
    let mut note = |name: &str, found: Vec<u8>| {
        assert!(found.iter().step_by(2).all(|&it| it == 1), "{name}");
        writeln!(answers, "{name} {:x}", ohbf::hash(&found)).unwrap();
    };
    for rate in RATES {
        let name = format!("{rate}.ohbf");
        let loaded = Filter::read_from(File::open(dir.join(&name))?)?;
        assert!(loaded == filter(rate), "{name} is built differently here");
        let found = loaded.contains_batch(numbers().map(key));
        note(&name, found.map(u8::from).collect());
    }
    let mut chain = ScalableFilter::read_from(File::open(dir.join("chain.ohbf"))?)?;
    let found = numbers().map(|number| chain.contains_value(value(number)).into());
    note("chain", found.collect());
    chain.insert_batch(numbers().map(key))?;
    writeln!(answers, "grown {:x}", ohbf::hash(&chain.to_bytes())).unwrap();
    Ok(answers)
}

/// Leaves every kind of entry in tables and in the log, under each filter and compression.
fn write_store(path: &Path) -> naydb::Result<()> {
    let db = Options::new().auto_compaction(false).open(path)?;
    let plain = KeyspaceOptions::new;
    for (name, options) in [
        ("default", plain()),
        ("bloom", plain().filter(FilterKind::Bloom)),
        ("lz4", plain().compression(Compression::Lz4).prefix_len(3)),
        ("zstd", plain().compression(Compression::Zstd)),
    ] {
        let keyspace = db.keyspace_with(name, options)?;
        keyspace.ingest(numbers().step_by(2).map(|it| (key(it), it.to_string())))?;
    }
    let events = db.keyspace_with("events", plain().prefix_delimiter(0))?;
    for number in numbers().step_by(2) {
        events.put(key(number), event(number.into()))?;
    }
    events.flush()?;
    assert!(
        events
            .inspect_table(events.tables()[0].number)?
            .dictionary_bytes
            > 0
    );
    let far = UNIX_EPOCH + Duration::from_secs(200_000_000_000);
    for round in 1..=3 {
        db.flush()?;
        for name in db.keyspace_names() {
            let keyspace = db.keyspace(&name)?;
            keyspace.delete_range(key(1000 * round)..key(1000 * round + 100))?;
            for number in numbers().step_by(14 * round as usize) {
                match number % 5 {
                    0 => keyspace.delete(key(number))?,
                    1 => keyspace.put_until(key(number), "expiring", far)?,
                    2 => keyspace.put_until(key(number), "expired", UNIX_EPOCH)?,
                    _ => keyspace.put(key(number), key(number + round))?,
                }
            }
        }
    }
    db.sync()?;
    // Closing may flush, so the files are copied as a killed process would leave them.
    let killed = path.with_file_name("killed");
    fs::create_dir(&killed).unwrap();
    for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
        if entry.file_name() != "naydb.lock" {
            fs::copy(entry.path(), killed.join(entry.file_name())).unwrap();
        }
    }
    db.close()
}

/// A digest of every row, and one of what each lookup met on its way.
fn store_answers(db: &Db) -> naydb::Result<[u64; 2]> {
    db.verify()?;
    let (mut rows, mut ways) = (Vec::new(), String::new());
    for name in db.keyspace_names() {
        let keyspace = db.existing_keyspace(&name)?;
        let mut found = Vec::new();
        for key in numbers().map(key) {
            found.extend(keyspace.get(&key)?.map(|value| (key.into(), value)));
        }
        assert!(found.len() > KEYS as usize / 2);
        assert!(keyspace.iter().collect::<Result<Vec<_>, _>>()? == found);
        for (key, value) in found {
            rows.extend([ohbf::hash(&key), ohbf::hash(&value)].map(u64::to_le_bytes));
        }
        for key in numbers().step_by(7).map(key) {
            for step in keyspace.explain(key)?.steps {
                write!(ways, "{:?}", step.outcome).unwrap();
            }
        }
    }
    Ok([rows.as_flattened(), ways.as_bytes()].map(ohbf::hash))
}

fn answers(dir: &Path) -> String {
    let mut answers = filter_answers(dir).unwrap();
    for (name, mode) in [("closed", ReadMode::Mmap), ("killed", ReadMode::Pread)] {
        let options = Options::new().read_only(true).read_mode(mode);
        let db = options.open(dir.join(name)).unwrap();
        assert!(name == "closed" || db.recovery().replayed_batches > 0);
        writeln!(answers, "{name} {:x?}", store_answers(&db).unwrap()).unwrap();
    }
    answers
}

fn platform() -> String {
    let (arch, os) = (env::consts::ARCH, env::consts::OS);
    format!("{arch} {os} ({})", CodePath::current())
}

fn write(dir: &Path) {
    fs::create_dir_all(dir).unwrap();
    write_filters(dir).unwrap();
    write_store(&dir.join("closed")).unwrap();
    fs::write(dir.join("answers"), answers(dir)).unwrap();
    fs::write(dir.join("platform"), platform()).unwrap();
}

fn read(dir: &Path) {
    let text = |name| fs::read_to_string(dir.join(name)).unwrap();
    assert_eq!(answers(dir), text("answers"));

    let db = Db::open(dir.join("killed")).unwrap();
    let [rows, _] = store_answers(&db).unwrap();
    db.compact().unwrap();
    assert_eq!(store_answers(&db).unwrap()[0], rows);
    println!("{} answers as {} did", platform(), text("platform"));
}

fn shared_dir() -> PathBuf {
    let dir = env::var_os("NAYDB_EXCHANGE");
    dir.expect("NAYDB_EXCHANGE names a directory").into()
}

#[test]
fn this_platform_reads_what_it_wrote() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path());
    read(dir.path());
}

#[test]
#[ignore = "run by .ci/cross"]
fn write_for_another_platform() {
    write(&shared_dir());
}

#[test]
#[ignore = "run by .ci/cross"]
fn read_from_another_platform() {
    read(&shared_dir());
}
