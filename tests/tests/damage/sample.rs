//! A small store with some of everything, and what it should hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use naydb::{Batch, Compression, Db, FilterKind, KeyspaceOptions, Options, TableLayout};
use naydb_tests::sim::SimDisk;

use self::Write::{Delete, DeleteRange, Expired, Expiring, Put};

pub const DIR: &str = "/store";
pub const MANIFEST: &str = "naydb.manifest";
pub const KEYSPACES: [&str; 2] = ["default", "packed"];
/// Keys are numbered below this. Every eighth is never written.
const KEYS: usize = 48;

pub type Files = BTreeMap<String, Vec<u8>>;
pub type Rows = BTreeMap<Vec<u8>, Vec<u8>>;
/// The rows of each of [`KEYSPACES`].
pub type Contents = [Rows; 2];

pub static SAMPLE: LazyLock<Sample> = LazyLock::new(Sample::build);

#[derive(Default)]
pub struct Sample {
    /// After a clean close.
    pub closed: Files,
    /// As a killed process left it, with a log whose end was never synced.
    pub killed: Files,
    pub contents: Contents,
    /// Every value ever put, with its keyspace and key.
    pub written: BTreeSet<(usize, Vec<u8>, Vec<u8>)>,
    pub keys: Vec<Vec<u8>>,
    /// Those that were ingested come last.
    pub tables: Vec<TableLayout>,
    /// The files of the tables of range tombstones.
    pub range_tables: Vec<String>,
    pub log: String,
    /// How much of the killed store's log was synced.
    pub synced_len: usize,
    /// The contents with none of the log's batches, then with each, by where it ends.
    pub history: Vec<(usize, Contents)>,
}

#[derive(Clone, Copy)]
enum Write<'a> {
    Put(&'a str),
    /// With a deadline that never comes.
    Expiring(&'a str),
    Expired,
    Delete,
    /// So many keys.
    DeleteRange(usize),
}

impl Sample {
    /// Each keyspace gets a table of two blocks, an ingested table, a newer table with the other
    /// kind of filter that overwrites and deletes some of the first, a table of range tombstones,
    /// and every kind of write in the log.
    fn build() -> Self {
        let disk = SimDisk::default();
        let db = disk.open_store(&options(), DIR).unwrap();
        let mut sample = Self {
            keys: (0..KEYS).map(key).collect(),
            ..Self::default()
        };
        let every = |step| (0..KEYS).step_by(step).filter(|number| number % 8 != 7);

        configure(
            &db,
            [FilterKind::Ohbf, FilterKind::Bloom],
            Compression::None,
        );
        sample.write(&db, every(1), Put(&"first ".repeat(14)));
        db.compact().unwrap();
        sample.ingest(&db, 41..45);

        configure(
            &db,
            [FilterKind::Bloom, FilterKind::Ohbf],
            Compression::Tokens,
        );
        sample.write(&db, every(10), Put("second"));
        let keeps_old_versions = db.snapshot();
        sample.write(&db, every(5), Put(&"third ".repeat(10)));
        sample.write(&db, every(6), Delete);
        sample.write(&db, [26, 43], DeleteRange(3));
        sample.write(&db, [13, 27], Expiring(&"expiring ".repeat(8)));
        sample.write(&db, [14], Expired);
        db.flush().unwrap();
        drop(keeps_old_versions);

        sample.log = disk
            .files(DIR)
            .into_keys()
            .find(|name| name.ends_with(".wal"))
            .unwrap();
        sample.history.push((0, sample.contents.clone()));
        let logged = [
            (1, Put("logged")),
            (2, Delete),
            (6, Expiring("logged")),
            (5, DeleteRange(1)),
            (9, Put("logged")),
            (10, Expired),
        ];
        for (batch, (number, write)) in logged.into_iter().enumerate() {
            sample.write(&db, [number], write);
            let len = disk.files(DIR)[&sample.log].len();
            sample.history.push((len, sample.contents.clone()));
            if batch == 1 || batch == 3 {
                db.sync().unwrap();
                sample.synced_len = len;
            }
        }

        for keyspace in KEYSPACES.map(|name| db.keyspace(name).unwrap()) {
            let layouts = keyspace
                .tables()
                .into_iter()
                .map(|table| keyspace.inspect_table(table.number).unwrap());
            sample.tables.extend(layouts);
        }
        sample.tables.sort_by_key(|table| table.info.entries == 4);
        sample.killed = disk.files(DIR);
        let tables = sample.killed.keys().filter(|name| name.ends_with(".table"));
        sample.range_tables = tables
            .filter(|name| sample.table(name).is_none())
            .cloned()
            .collect();
        drop(db);
        sample.closed = disk.files(DIR);
        sample
    }

    /// One batch, to both keyspaces.
    fn write(&mut self, db: &Db, numbers: impl IntoIterator<Item = usize>, write: Write<'_>) {
        let mut batch = db.batch();
        for number in numbers {
            for index in 0..KEYSPACES.len() {
                self.add(&mut batch, db, (index, number), write);
            }
        }
        batch.commit().unwrap();
    }

    fn add(
        &mut self,
        batch: &mut Batch,
        db: &Db,
        (index, number): (usize, usize),
        write: Write<'_>,
    ) {
        let (keyspace, first) = (&db.keyspace(KEYSPACES[index]).unwrap(), key(number));
        self.contents[index].remove(&first);
        match write {
            Put(text) => batch.put(keyspace, first, self.note(index, number, text)),
            Expiring(text) => {
                batch.put_with_ttl(
                    keyspace,
                    first,
                    self.note(index, number, text),
                    Duration::MAX,
                );
            }
            Expired => batch.put_until(keyspace, first, "expired", UNIX_EPOCH),
            Delete => batch.delete(keyspace, first),
            DeleteRange(count) => {
                let range = first..key(number + count);
                self.contents[index].retain(|key, _| !range.contains(key));
                batch.delete_range(keyspace, range);
            }
        }
    }

    fn ingest(&mut self, db: &Db, numbers: Range<usize>) {
        for (index, name) in KEYSPACES.into_iter().enumerate() {
            let pair = |number| (key(number), self.note(index, number, "ingested"));
            let keyspace = db.keyspace(name).unwrap();
            keyspace.ingest(numbers.clone().map(pair)).unwrap();
        }
    }

    /// Makes a value, which the store is about to get.
    fn note(&mut self, index: usize, number: usize, text: &str) -> Vec<u8> {
        let value = format!("{text} {} {number}", KEYSPACES[index]).into_bytes();
        self.contents[index].insert(key(number), value.clone());
        self.written.insert((index, key(number), value.clone()));
        value
    }

    /// The layout of the table in the file `name`, if it is one.
    pub fn table(&self, name: &str) -> Option<&TableLayout> {
        self.tables
            .iter()
            .find(|table| table.info.path.ends_with(name))
    }
}

/// The default keyspace gets `compression`. Its tables are too small for a dictionary.
fn configure(db: &Db, [default, packed]: [FilterKind; 2], compression: Compression) {
    let options = KeyspaceOptions::new()
        .prefix_len(2)
        .compression(compression);
    db.keyspace_with(KEYSPACES[0], options.clone().filter(default))
        .unwrap();
    db.keyspace_with(
        KEYSPACES[1],
        options.filter(packed).compression(Compression::Lz4),
    )
    .unwrap();
}

fn key(number: usize) -> Vec<u8> {
    format!("k{number:02}").into_bytes()
}

pub fn options() -> Options {
    Options::new()
        .memtable_bytes(64 << 10)
        .cache_bytes(64 << 10)
        .auto_compaction(false)
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// `files`, with one of them changed.
pub fn edited(files: &Files, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Files {
    let mut files = files.clone();
    edit(files.get_mut(name).unwrap());
    files
}

pub fn without(files: &Files, name: &str) -> Files {
    let mut files = files.clone();
    files.remove(name).unwrap();
    files
}

pub fn disk_with(files: &Files) -> SimDisk {
    SimDisk::with_files(DIR, files.clone())
}

pub fn rows(db: &Db, keyspace: &str) -> Rows {
    let rows = db
        .existing_keyspace(keyspace)
        .unwrap()
        .iter()
        .map(Result::unwrap);
    rows.map(|(key, value)| (key.to_vec(), value.to_vec()))
        .collect()
}

pub fn contents(db: &Db) -> Contents {
    KEYSPACES.map(|name| rows(db, name))
}

#[test]
fn the_sample_has_every_kind_of_table() {
    let kinds = SAMPLE
        .tables
        .iter()
        .map(|table| (table.info.filter, table.compression, table.blocks));
    let expected = [
        (FilterKind::Bloom, Compression::Tokens, 1),
        (FilterKind::Ohbf, Compression::None, 2),
        (FilterKind::Ohbf, Compression::Lz4, 1),
        (FilterKind::Bloom, Compression::Lz4, 2),
        (FilterKind::Ohbf, Compression::None, 1),
        (FilterKind::Bloom, Compression::Lz4, 1),
    ];
    assert_eq!(SAMPLE.range_tables.len(), 2);
    assert!(SAMPLE.tables[0].info.saved_bytes > 0);
    assert_eq!(kinds.collect::<Vec<_>>(), expected);
}
