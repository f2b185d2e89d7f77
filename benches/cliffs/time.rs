//! The rows that are timed.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use naydb::{Db, Options, ReadMode};

use crate::Figure;
use crate::measure::{VALUE, ascending_key, micros_each, put_random, random_key, scratch, settle};

fn in_micros(what: &str, micros: f64, right: &'static str) -> Figure {
    Figure::new(what, format!("{micros:.2} µs"), right)
}

pub fn queue(scale: u64) -> Result<Vec<Figure>> {
    const BACKLOG: u64 = 1000;
    let mut figures = Vec::new();
    for (what, queues, is_backwards) in [
        ("An item, from the front", 1, false),
        ("From the back", 1, true),
        ("Under five prefixes", 5, false),
    ] {
        let (_dir, db) = scratch(&Options::new())?;
        let key = |item: u64| {
            let place = if is_backwards { !item } else { item };
            [item % queues, place].map(u64::to_be_bytes).concat()
        };
        for item in 0..BACKLOG {
            db.put(key(item), VALUE)?;
        }
        let micros = micros_each(20_000 * scale, |item| {
            db.put(key(BACKLOG + item), VALUE)?;
            let head = if queues > 1 {
                db.prefix(&key(item)[..8]).next().transpose()?
            } else if is_backwards {
                db.last_key_value()?
            } else {
                db.first_key_value()?
            };
            let (head, _) = head.context("the queue is empty")?;
            ensure!(head == key(item), "item {item} is not the head");
            Ok(db.delete(head)?)
        })?;
        figures.push(in_micros(what, micros, "Level"));
    }
    Ok(figures)
}

pub fn writer_beside_compact(scale: u64) -> Result<Vec<Figure>> {
    let (dir, db) = scratch(&Options::new())?;
    put_random(&db.keyspace("large")?, 2_000_000 * scale)?;
    db.flush()?;
    drop(db);
    let db = Options::new().memtable_bytes(256 << 10).open(&dir)?;
    let (large, start) = (db.keyspace("large")?, Instant::now());
    let (mut slowest, mut puts) = (Duration::ZERO, 0);
    thread::scope(|scope| -> Result<()> {
        let compact = scope.spawn(|| large.compact());
        while !compact.is_finished() {
            let start = Instant::now();
            db.put(random_key(puts), VALUE)?;
            (slowest, puts) = (slowest.max(start.elapsed()), puts + 1);
        }
        Ok(compact.join().expect("`compact` panicked")?)
    })?;
    let measured = format!("{slowest:.0?} of {:.1?}", start.elapsed());
    let rate = format!("{:.0}", puts as f64 / start.elapsed().as_secs_f64());
    Ok(vec![
        Figure::new("The slowest put", measured, "Level"),
        Figure::new("Puts a second", rate, "Level"),
    ])
}

pub fn first_scan(scale: u64) -> Result<Vec<Figure>> {
    let ten_rows = |what, db: &Db| -> Result<Figure> {
        let micros = micros_each(1, |_| {
            let rows = db.iter().take(10).collect::<naydb::Result<Vec<_>>>()?;
            ensure!(rows.len() == 10, "rows are missing");
            Ok(())
        })?;
        let millis = format!("{:.2} ms", micros / 1e3);
        Ok(Figure::new(what, millis, "Under 10 ms"))
    };
    let (dir, db) = scratch(&Options::new())?;
    put_random(&db, 300_000 * scale)?;
    let fresh = ten_rows("Ten rows after random puts", &db)?;
    drop(db);
    Ok(vec![fresh, ten_rows("After a reopen", &Db::open(&dir)?)?])
}

pub fn versions(scale: u64) -> Result<Vec<Figure>> {
    let (_dir, db) = scratch(&Options::new())?;
    db.put("k", "old")?;
    let snapshot = db.snapshot();
    for number in 0..300_000 * scale {
        db.put("k", number.to_le_bytes())?;
    }
    let micros = micros_each(1000, |_| {
        let value = snapshot.get(&db, "k")?;
        ensure!(value.is_some_and(|it| it == "old"), "the value is wrong");
        Ok(())
    })?;
    Ok(vec![in_micros("A get in the snapshot", micros, "A few µs")])
}

/// The scale multiplies the threads.
pub fn cache_misses(scale: u64) -> Result<Vec<Figure>> {
    const KEYS: u64 = 200_000;
    let options = Options::new().read_mode(ReadMode::Pread);
    let (_dir, db) = scratch(&options.cache_bytes(1 << 20))?;
    put_random(&db, KEYS)?;
    db.flush()?;
    let get = |number| {
        ensure!(db.contains_key(random_key(number))?, "a key is missing");
        Ok(())
    };
    let before = micros_each(KEYS, get)?;
    let threads = 512 * scale as usize;
    let barrier = Barrier::new(threads);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let got = get(0);
                barrier.wait();
                got.expect("a get failed");
            });
        }
    });
    let after = micros_each(KEYS, get)?;
    let what = format!("A miss after {threads} threads, over one before");
    let ratio = format!("{:.2}x of {before:.2} µs", after / before);
    Ok(vec![Figure::new(what, ratio, "1x")])
}

pub fn collisions(scale: u64) -> Result<Vec<Figure>> {
    /// XXH3 multiplies the second eight bytes of a key by the first xor these, and so by zero.
    const SECRET: [u8; 8] = [0xb8, 0xfe, 0x6c, 0x39, 0x23, 0xa4, 0x4b, 0xbe];
    let key = |start, number: u64| [start, number.to_be_bytes(), [0; 8], [0; 8]].concat();
    let hashes = [1, 2].map(|number| ohbf::hash(&key(SECRET, number)));
    ensure!(hashes[0] == hashes[1], "the keys do not collide");
    let puts = |start| {
        let (_dir, db) = scratch(&Options::new())?;
        micros_each(30_000 * scale, |it| Ok(db.put(key(start, it), VALUE)?))
    };
    let (ordinary, colliding) = (puts(*b"ordinary")?, puts(SECRET)?);
    let ratio = format!("{:.2}x of {ordinary:.2} µs", colliding / ordinary);
    let figure = Figure::new("A put, over an ordinary one", ratio, "At most 5x");
    Ok(vec![figure])
}

pub fn keyspaces(scale: u64) -> Result<Vec<Figure>> {
    let seconds_until_settled = |count: u64| -> Result<f64> {
        let (_dir, db) = scratch(&Options::new())?;
        let mut keyspaces = Vec::new();
        for number in 0..count {
            keyspaces.push(db.keyspace(&number.to_string())?);
        }
        let start = Instant::now();
        for (number, keyspace) in (0..2_000_000 * scale).zip(keyspaces.iter().cycle()) {
            keyspace.put(random_key(number), VALUE)?;
        }
        Ok((settle()? - start).as_secs_f64())
    };
    let (one, many) = (seconds_until_settled(1)?, seconds_until_settled(1000)?);
    let ratio = format!("{:.2}x of {one:.1} s", many / one);
    let what = "Until 1,000 are settled, over one";
    Ok(vec![Figure::new(what, ratio, "At most 3x")])
}

/// A value has a limit, so the scale stops at 25.
pub fn large_value(scale: u64) -> Result<Vec<Figure>> {
    let (_dir, db) = scratch(&Options::new())?;
    db.put(ascending_key(0), VALUE)?;
    db.put("b", vec![7; 10_000_000 * scale.min(25) as usize])?;
    db.flush()?;
    let micros = micros_each(1000, |_| {
        ensure!(db.prefix("a").next().is_none(), "the prefix has a row");
        Ok(())
    })?;
    Ok(vec![in_micros("An empty prefix scan", micros, "Level")])
}
