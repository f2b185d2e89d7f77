//! What the fuzzers share: a small valid store, a way to edit its bytes, and a way to use it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::repair_with;
use naydb::{Compression, Db, FilterKind, Keyspace, KeyspaceOptions, Options, ReadMode, Result};
use naydb_tests::sim::SimDisk;
use naydb_tests::values::{noise, words};

const DIR: &str = "/store";
const KEYS: [&str; 5] = ["", "apple", "apricot", "banana", "cherry"];
/// Of the values that have a deadline or lie under a range delete.
const LAPSING_KEYS: [&str; 4] = ["damson", "date", "elder", "fig"];
/// The log holds none of these, so their lookups reach the tables. The last has a large value.
const TABLE_KEYS: [&str; 5] = ["avocado", "b7", "coconut", LONG_KEY, "citron"];
/// Long enough for a stem in the fences.
const LONG_KEY: &str =
    "blackberries, blackcurrants, blueberries, boysenberries and bilberries, by the basket";

/// As a killed process left them: tables of each kind, those of range tombstones too, and a log.
static FILES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let disk = SimDisk::default();
    let _open = fill(&disk).unwrap();
    disk.files(DIR)
});

fn options() -> Options {
    Options::new()
        .memtable_bytes(32 << 10)
        .cache_bytes(16 << 10)
}

fn fill(disk: &SimDisk) -> Result<Db> {
    let db = disk.open_store(&options(), DIR)?;
    let packed = KeyspaceOptions::new()
        .filter(FilterKind::Bloom)
        .compression(Compression::Lz4);
    let dense = KeyspaceOptions::new()
        .compression(Compression::Zstd)
        .block_bytes(1 << 10);
    let plain = KeyspaceOptions::new()
        .compression(Compression::None)
        .block_bytes(1 << 10);
    let keyspaces = [
        db.keyspace("default")?,
        db.keyspace_with("packed", packed.prefix_len(2))?,
        db.keyspace_with("dense", dense)?,
        db.keyspace_with("worded", KeyspaceOptions::new().prefix_delimiter(b'p'))?,
        db.keyspace_with("plain", plain)?,
    ];
    // Just enough for the compaction to train a dictionary.
    for row in 0..40 {
        keyspaces[3].put(format!("b{row}"), words(row, 3500))?;
    }
    for row in ["", "1", "2"] {
        keyspaces[4].put(format!("{LONG_KEY}{row}"), noise(1, 600))?;
    }
    keyspaces[4].put_with_ttl("citron", noise(2, 16 << 10), Duration::MAX)?;
    let write = |value: &str| {
        let mut batch = db.batch();
        for keyspace in &keyspaces {
            KEYS.iter().for_each(|key| batch.put(keyspace, key, value));
            batch.delete(keyspace, KEYS[value.len() % KEYS.len()]);
            batch.delete_prefix(keyspace, "d");
            batch.delete_range(keyspace, "f"..);
            batch.put_with_ttl(keyspace, "date", "expiring", Duration::MAX);
            batch.put_until(keyspace, "elder", "expired", UNIX_EPOCH);
        }
        batch.commit()
    };
    // Tokens store each of these with LZ4. Otherwise two fill a block, so that the table has fences.
    write(&"long".repeat(350))?;
    db.compact()?;
    for keyspace in &keyspaces {
        // The later range deletes cover part of this table, so they are kept.
        keyspace.ingest(["coconut", "damson", "fig"].map(|key| (key, "ingested")))?;
    }
    write("older than a snapshot")?;
    let _snapshot = db.snapshot();
    write("newer than a snapshot!")?;
    db.flush()?;
    write("log")?;
    db.sync()?;
    write("tail")?;
    Ok(db)
}

/// One of the files whose name ends with `suffix`.
pub fn file(suffix: &str, choice: u8) -> (&'static str, &'static [u8]) {
    let files: Vec<_> = FILES
        .iter()
        .filter(|(name, _)| name.ends_with(suffix))
        .collect();
    let (name, bytes) = files[usize::from(choice) % files.len()];
    (name, bytes)
}

/// Applies an edit for every four bytes of `edits`: its kind, its place and a byte.
pub fn edited(bytes: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for &[kind, high, low, byte] in edits.as_chunks().0 {
        let Some(last) = bytes.len().checked_sub(1) else {
            break;
        };
        // Headers and footers matter most, so places count from either end.
        let distance = usize::from(u16::from_be_bytes([high, low])) % bytes.len();
        let place = if kind < 128 {
            distance
        } else {
            last - distance
        };
        match kind % 8 {
            0 => bytes.insert(place, byte),
            1 => drop(bytes.remove(place)),
            2 => bytes.truncate(place),
            // A varint as large as there is.
            3 => drop(bytes.splice(place..=place, [0xFF; 9].into_iter().chain([byte & 1]))),
            4 => bytes[place] = bytes[place].wrapping_add(byte),
            _ => bytes[place] = byte,
        }
    }
    bytes
}

/// Edits one file of the store, then makes one use of one keyspace, all as `input` says.
///
/// The fuzzer learns which use reaches an edit, which is much quicker than trying all each time.
pub fn use_edited_store(suffix: &str, input: &[u8]) {
    let [choice, flags, usage, place, edits @ ..] = input else {
        return;
    };
    let (name, bytes) = file(suffix, *choice);
    let mut files = FILES.clone();
    if flags & 6 == 6 {
        files.remove("naydb.manifest");
    }
    files.insert(name.to_owned(), edited(bytes, edits));
    let disk = SimDisk::with_files(DIR, files);
    let options = options().read_mode([ReadMode::Mmap, ReadMode::Pread][usize::from(flags & 1)]);

    let Some((writes, use_keyspace)) = USES.get(usize::from(*usage) % (USES.len() + 1)) else {
        return repair(&disk, options);
    };
    // Errors are expected from here on. Panics are not, even those that the store would catch.
    let Ok(db) = disk.open_store(&options.read_only(!writes), DIR) else {
        return;
    };
    let keys = [&KEYS[..], &LAPSING_KEYS, &TABLE_KEYS].concat();
    let (names, place) = (db.keyspace_names(), usize::from(*place));
    let keyspace = db.existing_keyspace(&names[place / keys.len() % names.len()]);
    use_keyspace(&db, &keyspace.unwrap(), keys[place % keys.len()]);
}

fn repair(disk: &SimDisk, options: Options) {
    if repair_with(Arc::new(disk.clone()), Path::new(DIR), Path::new("/new")).is_ok() {
        let repaired = disk.open_store(&options.read_only(true), "/new");
        repaired.unwrap().verify().unwrap();
    }
}

type Use = fn(&Db, &Keyspace, &str);

/// Each with whether it writes.
const USES: [(bool, Use); 7] = [
    (false, look_up),
    (false, seek),
    (false, scan),
    (false, inspect),
    (false, verify),
    (true, transact),
    (true, compact),
];

fn look_up(_: &Db, keyspace: &Keyspace, key: &str) {
    let _ = (keyspace.get(key), keyspace.get_with(key, <[u8]>::len));
    let _ = (keyspace.deadline(key), keyspace.explain(key));
    let _ = (keyspace.multi_get(KEYS), keyspace.multi_get(TABLE_KEYS));
}

fn seek(_: &Db, keyspace: &Keyspace, key: &str) {
    let mut cursor = keyspace.cursor();
    let _ = (cursor.seek(key).is_ok(), cursor.prev().is_ok());
    let _ = cursor.deadline();
    let _ = (cursor.seek_back(key).is_ok(), cursor.next().is_ok());
}

fn scan(_: &Db, keyspace: &Keyspace, key: &str) {
    let _ = keyspace.prefix(key).count();
    // Counting reads no values.
    keyspace.prefix(key).for_each(drop);
    let _ = keyspace.prefix(key).rev().count();
}

fn inspect(db: &Db, keyspace: &Keyspace, key: &str) {
    let _ = (keyspace.stats().total(), db.total_disk_bytes());
    let _ = keyspace.approximate_len();
    let _ = keyspace.approximate_bytes(key..);
    for table in keyspace.tables() {
        let _ = keyspace.inspect_table(table.number);
    }
}

fn verify(db: &Db, _: &Keyspace, _: &str) {
    let _ = db.verify();
}

fn transact(db: &Db, keyspace: &Keyspace, key: &str) {
    let mut transaction = db.transaction();
    let _ = transaction.get(keyspace, key);
    transaction.delete_range(keyspace, "b".."c");
    let _ = transaction.range(keyspace, "b"..).keys().rev().count();
    let _ = keyspace.put("avocado", "new");
    let _ = transaction.commit();
}

fn compact(db: &Db, keyspace: &Keyspace, key: &str) {
    if key.is_empty() {
        let _ = (db.keyspace("new"), keyspace.ingest([("almond", "new")]));
        let _ = (db.flush(), db.wait_for_compaction());
    }
    let _ = keyspace.compact();
}
