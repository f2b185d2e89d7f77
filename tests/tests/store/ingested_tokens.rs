//! How ingestion compresses with the default options: its sizes, its dictionaries, and what those retain.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, thread};

use naydb::{Db, Entry, Error, Options};
use naydb_tests::sim::{Fault, SimDisk};
use tempfile::TempDir;

use crate::support::{bytes_in, contents, key, noise, open_stepped, scratch};

type Row = ([u8; 16], Vec<u8>);

/// Rows of about 250 bytes, made of the words of one vocabulary. A value repeats itself too little for LZ4 to do much.
fn rows(vocabulary: u64, numbers: Range<u64>) -> impl Iterator<Item = Row> + Clone {
    let words: Vec<_> = (0..400).map(|it| word(vocabulary, it)).collect();
    numbers.map(move |number| {
        let mut rng = fastrand::Rng::with_seed(number);
        let value = (0..32).map(|_| &words[rng.usize(..words.len())][..]);
        (key(number), value.collect::<Vec<_>>().concat())
    })
}

fn word(vocabulary: u64, number: u64) -> Vec<u8> {
    let letters = noise(vocabulary << 32 | number, 7).into_iter();
    letters.map(|it| b'a' + it % 26).chain([b' ']).collect()
}

/// How many different dictionaries the tables have.
fn dictionaries(db: &Db) -> usize {
    let layouts = db.tables().into_iter();
    let layouts = layouts.map(|it| db.inspect_table(it.number).unwrap());
    let starts = layouts.filter(|it| it.dictionary_bytes > 0).map(|it| {
        // The first copy lies at the start of the file, and its first bytes are a checksum.
        fs::read(it.info.path).unwrap()[16..256].to_vec()
    });
    starts.collect::<BTreeSet<_>>().len()
}

/// Checks that it holds just `rows`, in at most `limit` times what it takes once it is compacted.
#[track_caller]
fn assert_holds(db: &Db, rows: impl Iterator<Item = Row>, limit: f64) {
    let found = db.iter().map(Result::unwrap);
    assert!(
        found
            .map(|it| (it.0.to_vec(), it.1.to_vec()))
            .eq(rows.map(|it| (it.0.to_vec(), it.1)))
    );
    db.verify().unwrap();
    let ingested = db.disk_bytes() as f64;
    db.compact().unwrap();
    let ratio = ingested / db.disk_bytes() as f64;
    assert!(ratio <= limit, "{ratio}");
}

const SECRET: &[u8] = b"PASSWORD";

fn has_secret(db: &Db) -> bool {
    let files = contents(db.path());
    let mut places = files.values().flat_map(|bytes| bytes.windows(SECRET.len()));
    places.any(|it| it == SECRET)
}

/// A store whose first 2,000 values hold the secret. Its dictionary has that, and would suit more rows.
fn with_secrets() -> (TempDir, Db) {
    let dir = TempDir::new().unwrap();
    // Without threads, no merge changes the files while they are searched.
    let db = open_stepped(Options::new(), &dir);
    let secrets = rows(1, 0..2000).map(|(key, value)| (key, [&value, SECRET].concat()));
    db.ingest(secrets.chain(rows(1, 2000..8000))).unwrap();
    assert!(has_secret(&db));
    (dir, db)
}

#[test]
fn a_part_of_any_size_is_about_as_small_as_a_compacted_one() {
    for count in [1, 300, 3000, 40_000] {
        let (_dir, db) = scratch(Options::new());
        db.ingest(rows(1, 0..count)).unwrap();
        assert_eq!(db.tables().len(), 1);
        assert_eq!(dictionaries(&db), usize::from(count >= 3000));
        assert_holds(&db, rows(1, 0..count), 1.15);
    }
}

#[test]
fn data_that_changes_its_nature_gets_a_dictionary_for_each() {
    let (_dir, db) = scratch(Options::new());
    let random = (0..20_000).map(|it| (key(it), noise(it, 250)));
    let natures = random.chain(rows(1, 20_000..55_000).chain(rows(2, 55_000..90_000)));
    db.ingest(natures.clone()).unwrap();
    assert!((2..=4).contains(&dictionaries(&db)));
    assert_holds(&db, natures, 1.1);
}

#[test]
fn data_that_keeps_changing_is_not_cut_into_a_table_for_each_window() {
    let (_dir, db) = scratch(Options::new());
    let drifting = (0..32).flat_map(|it| rows(it, it * 7000..(it + 1) * 7000));
    db.ingest(drifting).unwrap();
    assert!(db.tables().len() <= 6, "{}", db.tables().len());
}

#[test]
fn small_parts_share_a_dictionary_among_threads_and_among_ingestions() {
    let (_dir, db) = scratch(Options::new().auto_compaction(false));
    let (part, ingestion) = (
        |it: u64| rows(1, it * 3000..(it + 1) * 3000),
        db.ingestion(),
    );
    thread::scope(|scope| {
        for number in 0..8 {
            let (db, ingestion) = (&db, &ingestion);
            scope.spawn(move || ingestion.ingest(db, part(number)).unwrap());
        }
    });
    ingestion.commit().unwrap();
    (8..16).for_each(|number| db.ingest(part(number)).unwrap());
    // The first are trained for less data, and give way to larger ones.
    assert!(db.tables().len() == 16 && dictionaries(&db) <= 4);
    // Each table has its own copies of its dictionary.
    assert_holds(&db, rows(1, 0..48_000), 1.4);
}

#[test]
fn small_parts_train_no_more_often_than_a_long_one_even_if_each_differs() {
    let (_dir, db) = scratch(Options::new());
    let ingestion = db.ingestion();
    for number in 0..32 {
        let part = rows(number, number * 1000..(number + 1) * 1000);
        ingestion.ingest(&db, part).unwrap();
    }
    ingestion.commit().unwrap();
    assert!((1..=6).contains(&dictionaries(&db)));
}

#[test]
fn a_long_part_makes_do_with_no_dictionary_that_was_trained_for_a_short_one() {
    let (_dir, db) = scratch(Options::new());
    let ingestion = db.ingestion();
    db.ingest(rows(1, 0..1500)).unwrap();
    ingestion.ingest(&db, rows(1, 1500..3000)).unwrap();
    ingestion.ingest(&db, rows(1, 3000..40_000)).unwrap();
    ingestion.commit().unwrap();
    let layouts = db
        .tables()
        .into_iter()
        .map(|it| db.inspect_table(it.number).unwrap());
    let (long, short): (Vec<_>, Vec<_>) = layouts.partition(|it| it.info.entries > 1500);
    assert!(short[0].dictionary_bytes > 0);
    assert!(long[0].dictionary_bytes > 2 * short[0].dictionary_bytes);
}

#[test]
fn tiny_parts_have_no_dictionary_even_beside_one_that_has() {
    let (_dir, db) = scratch(Options::new());
    let ingestion = db.ingestion();
    for numbers in [0..8000, 8000..8010, 8010..8100] {
        ingestion.ingest(&db, rows(1, numbers)).unwrap();
    }
    ingestion.commit().unwrap();
    let has_one = |number| db.inspect_table(number).unwrap().dictionary_bytes > 0;
    let tables = db.tables().into_iter().map(|it| has_one(it.number));
    assert!(tables.eq([true, false, false]));
}

#[test]
fn a_replacement_keeps_no_piece_of_what_it_replaces() {
    let (_dir, db) = with_secrets();
    let mut replacement = db.replacement();
    replacement.ingest(&db, rows(1, 0..8000)).unwrap();
    replacement.commit().unwrap();
    assert!(!has_secret(&db) && dictionaries(&db) == 1);
    assert_holds(&db, rows(1, 0..8000), 1.1);
}

#[test]
fn an_ingestion_brings_back_no_piece_of_what_is_erased_while_it_is_open() {
    let erasures: [fn(&Db); 2] = [
        |db| db.clear().unwrap(),
        |db| {
            db.delete_range(..key(2000))
                .and_then(|()| db.compact())
                .unwrap()
        },
    ];
    for erase in erasures {
        let (dir, db) = with_secrets();
        let ingestion = db.ingestion();
        ingestion.ingest(&db, rows(1, 2000..8000)).unwrap();
        ingestion.ingest(&db, rows(1, 7000..14_000)).unwrap();
        erase(&db);
        assert!(has_secret(&db), "the parts have borrowed nothing");
        ingestion.commit().unwrap();
        assert!(!has_secret(&db));
        let listed: u64 = db.tables().iter().map(|it| it.bytes).sum();
        assert_eq!(bytes_in(dir.path(), ".table"), listed);
        assert_holds(&db, rows(1, 2000..14_000), 2.0);
    }
}

#[test]
fn a_commit_that_fails_while_it_gives_up_a_dictionary_adds_nothing_and_leaves_no_file() {
    let tables = |disk: &SimDisk| {
        let names = disk.names("/store").into_iter();
        Vec::from_iter(names.filter(|it| it.ends_with(".table")))
    };
    for failing_step in 0.. {
        let disk = SimDisk::default();
        let db = disk.open_store(&Options::new(), "/store").unwrap();
        db.ingest(rows(1, 0..3000)).unwrap();
        let ingestion = db.ingestion();
        ingestion.ingest(&db, rows(1, 0..3000)).unwrap();
        db.clear().unwrap();
        let (borrowers, failing) = (tables(&disk), disk.steps() + failing_step);
        let fault = Fault::Refused(ErrorKind::Other);
        disk.set_hook(move |_, step| (step.index == failing).then_some(fault));
        if ingestion.commit().is_ok() {
            disk.clear_hook();
            assert_eq!(db.iter().map(Result::unwrap).count(), 3000);
        } else if !db.stats().upkeep.halted {
            assert_eq!((tables(&disk).len(), db.iter().count()), (0, 0));
        }
        if disk.faults() == 0 {
            assert!(tables(&disk).len() == 1 && tables(&disk) != borrowers);
            break;
        }
    }
}

#[test]
fn held_entries_keep_their_deadlines_and_their_order_among_larger_ones() {
    let (_dir, db) = scratch(Options::new());
    let deadline = UNIX_EPOCH + Duration::from_secs(200_000_000_000);
    let entries = rows(1, 0..6000).zip(0..).map(|((key, value), number)| {
        let value = match number % 2000 {
            0 => value.repeat(20_000),
            1 => value.repeat(100),
            2 => Vec::new(),
            _ => value,
        };
        Entry::new(key, value, (number % 3 == 0).then_some(deadline))
    });
    db.ingest(entries.clone()).unwrap();
    assert!(db.iter().entries().map(Result::unwrap).eq(entries));
    assert_eq!(dictionaries(&db), 1);
}

#[test]
fn a_key_out_of_order_is_refused_at_once_on_either_side_of_a_windows_end() {
    let (dir, db) = scratch(Options::new());
    // A window holds three of these.
    for good in 1..10 {
        let keys = (0..good).chain([good - 1]).map(Some).chain([None]);
        let pairs = keys.map(|it| (key(it.expect("it read on")), noise(0, 1100 << 10)));
        let error = db.ingest(pairs).unwrap_err();
        assert!(matches!(error, Error::InvalidArgument { .. }), "{error}");
        assert_eq!(bytes_in(dir.path(), ".table"), 0);
    }
}
