//! Filters that the program brings: sound ones, missing ones and faulty ones.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use naydb::{Db, Error, FilterKind, FilterName, FilterPolicy, KeyspaceOptions, Options, Outcome};
use tempfile::TempDir;

use crate::support::{contents, open_stepped};

/// The hashes themselves, so it has no false positives.
struct List {
    name: &'static str,
    build: fn(&[u64]) -> Vec<u8>,
    /// While this is set, a probe panics.
    is_broken: AtomicBool,
}

impl List {
    const fn new(name: &'static str, build: fn(&[u64]) -> Vec<u8>) -> Self {
        Self {
            name,
            build,
            is_broken: AtomicBool::new(false),
        }
    }
}

fn list(hashes: &[u64]) -> Vec<u8> {
    hashes.iter().flat_map(|hash| hash.to_le_bytes()).collect()
}

static LIST: List = List::new("list", list);

impl FilterPolicy for List {
    fn name(&self) -> &str {
        self.name
    }

    fn build(&self, hashes: &[u64], _bits_per_key: f64) -> Vec<u8> {
        (self.build)(hashes)
    }

    fn may_contain(&self, filter: &[u8], hash: u64) -> bool {
        assert!(!self.is_broken.load(Relaxed), "a probe's own panic");
        assert!(filter.as_ptr().addr().is_multiple_of(64));
        filter.as_chunks().0.contains(&hash.to_le_bytes())
    }

    fn predicted_rate(&self, _filter: &[u8], _keys: usize) -> Option<f64> {
        Some(f64::NAN)
    }
}

fn open(policy: &'static dyn FilterPolicy, dir: impl AsRef<Path>) -> Db {
    open_stepped(Options::new().custom_filter(policy), dir)
}

fn fill(db: &Db) -> naydb::Result<()> {
    for key in ["a", "b", "y", "z"] {
        db.put(key, key)?;
    }
    db.flush()
}

/// Checks every key, and returns how the lookup of an absent one ended.
fn absent_outcome(db: &Db) -> Outcome {
    for key in ["a", "b", "y", "z"] {
        assert_eq!(db.get(key).unwrap().unwrap(), key);
    }
    db.explain("m").unwrap().steps.last().unwrap().outcome
}

fn filter_names(db: &Db) -> Vec<String> {
    db.tables()
        .into_iter()
        .map(|it| it.filter.to_string())
        .collect()
}

#[test]
fn a_registered_filter_is_remembered_and_asked() {
    let dir = TempDir::new().unwrap();
    fill(&open(&LIST, &dir)).unwrap();
    let db = open_stepped(Options::new().register_filter(&LIST), &dir);
    assert_eq!(db.options(), KeyspaceOptions::new().custom_filter("list"));
    assert_eq!(absent_outcome(&db), Outcome::Filtered);
    let probe = db.explain("a").unwrap().steps.remove(0).filter.unwrap();
    assert_eq!(
        probe.kind,
        FilterKind::Custom(FilterName::new("list").unwrap())
    );
    let table = &db.tables()[0];
    assert_eq!((table.filter_bytes, table.predicted_rate), (32, None));
    assert!(db.stats().unknown_filters.is_empty() && !table.filter_is_unknown);
    assert_eq!(db.verify().unwrap().unknown_filter_tables, 0);
}

#[test]
fn a_program_that_lacks_it_reads_on_says_so_and_keeps_the_setting() {
    let (dir, repaired) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    fill(&open(&LIST, &dir)).unwrap();
    assert!(naydb::repair(&dir, &repaired).unwrap().damage.is_empty());
    let db = open_stepped(Options::new(), &dir);
    assert!(db.tables()[0].filter_is_unknown);
    assert_eq!(absent_outcome(&db), Outcome::Missing);
    let step = &db.explain("a").unwrap().steps[0];
    assert!(step.filter.is_none() && step.unknown_filter.as_deref() == Some("list"));
    assert_eq!(db.stats().resident_filter_bytes, 0);
    assert_eq!(db.verify().unwrap().unknown_filter_tables, 1);

    db.keyspace_with("default", db.options().prefix_len(1))
        .unwrap();
    fill(&db).unwrap();
    assert_eq!(filter_names(&db), ["ohbf", "list"]);
    db.compact().unwrap();
    assert_eq!(db.stats().unknown_filters, ["list"]);
    drop(db);
    for dir in [dir, repaired] {
        let db = open_stepped(Options::new().register_filter(&LIST), &dir);
        assert_eq!(filter_names(&db), ["ohbf"]);
        db.compact().unwrap();
        assert_eq!(filter_names(&db), ["list"]);
    }
}

#[test]
fn a_filter_that_is_not_registered_or_is_badly_named_cannot_be_chosen() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    let before = contents(&dir);
    let unregistered = KeyspaceOptions::new().custom_filter("list");
    let error = db.keyspace_with("new", unregistered.clone()).unwrap_err();
    assert!(error.to_string().contains("register_filter"), "{error}");
    assert!(contents(&dir) == before);
    drop(db);

    let mut refused = vec![Options::new().default_keyspace(unregistered)];
    for name in [
        "",
        "ohbf",
        "none",
        "custom",
        "a b",
        "\x1b[2J",
        "é",
        "x".repeat(33).leak(),
    ] {
        assert!(FilterName::new(name).is_err(), "{name:?}");
        let policy = Box::leak(Box::new(List::new(name, list)));
        refused.extend([
            Options::new().register_filter(policy),
            Options::new().custom_filter(policy),
            Options::new().default_keyspace(KeyspaceOptions::new().custom_filter(name)),
        ]);
    }
    for options in refused {
        let result = options.open(&dir);
        assert!(
            matches!(result, Err(Error::InvalidArgument { .. })),
            "{options:?}"
        );
    }
}

#[test]
fn a_filter_that_drops_a_key_or_panics_fails_the_flush_and_loses_nothing() {
    static FAULTY: [(List, &str); 3] = [
        (
            List::new("lossy", |hashes| list(&hashes[1..])),
            "denies a key",
        ),
        (List::new("empty", |_| Vec::new()), "denies a key"),
        (
            List::new("wild", |_| panic!("a build's own panic")),
            "panicked",
        ),
    ];
    for (policy, cause) in &FAULTY {
        let dir = TempDir::new().unwrap();
        let db = open(policy, &dir);
        let error = fill(&db).unwrap_err();
        let message = error.to_string();
        assert!(
            message.contains(policy.name) && message.contains(cause),
            "{error}"
        );
        assert!(matches!(error, Error::Filter { .. }), "{error}");
        assert_eq!(io::Error::from(error).kind(), ErrorKind::Other);
        assert!(db.tables().is_empty());
        absent_outcome(&db);
        drop(db);

        let db = open(&LIST, &dir);
        db.flush().unwrap();
        assert_eq!(absent_outcome(&db), Outcome::Filtered);
        db.verify().unwrap();
    }
}

#[test]
fn a_probe_that_panics_says_maybe() {
    static FRAGILE: List = List::new("fragile", list);
    let dir = TempDir::new().unwrap();
    let db = open(&FRAGILE, &dir);
    fill(&db).unwrap();
    FRAGILE.is_broken.store(true, Relaxed);
    assert_eq!(absent_outcome(&db), Outcome::FalsePositive);
}

#[test]
fn another_filter_under_the_same_name_hides_no_key() {
    struct Impostor;

    impl FilterPolicy for Impostor {
        fn name(&self) -> &str {
            "list"
        }

        fn build(&self, hashes: &[u64], _bits_per_key: f64) -> Vec<u8> {
            hashes.iter().flat_map(|hash| hash.to_be_bytes()).collect()
        }

        fn may_contain(&self, filter: &[u8], hash: u64) -> bool {
            filter.as_chunks().0.contains(&hash.to_be_bytes())
        }
    }

    let dir = TempDir::new().unwrap();
    fill(&open(&LIST, &dir)).unwrap();
    let db = open(&Impostor, &dir);
    assert_eq!(absent_outcome(&db), Outcome::Missing);
    assert_eq!(db.stats().unknown_filters, ["list"]);
    db.compact().unwrap();
    assert_eq!(absent_outcome(&db), Outcome::Filtered);
}
