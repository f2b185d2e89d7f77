//! A real file system that fills up. These need the right to mount one.

use std::fs;
use std::io::{self, ErrorKind};
use std::process::Command;

use naydb::{Db, Keyspace};
use tempfile::TempDir;

use crate::key;

struct SmallDisk {
    dir: TempDir,
    _image: tempfile::NamedTempFile,
}

impl SmallDisk {
    /// An ext4 of this size in a file.
    fn mount(megabytes: u64) -> Self {
        let (dir, image) = (
            TempDir::new().unwrap(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        image.as_file().set_len(megabytes << 20).unwrap();
        run(Command::new("mkfs.ext4")
            .args(["-q", "-m0"])
            .arg(image.path()));
        run(Command::new("mount")
            .arg("-oloop")
            .args([image.path(), dir.path()]));
        Self { dir, _image: image }
    }

    fn open(&self) -> Db {
        Db::open(self.dir.path().join("store")).unwrap()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        run(Command::new("umount").arg(self.dir.path()));
    }
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// Puts keys from `first` on until the disk is full, and returns the next.
fn fill(keyspace: &Keyspace, first: u64) -> u64 {
    let refused = |number| Some((number, keyspace.put(key(number), [7; 200]).err()?));
    let (number, error) = (first..).find_map(refused).unwrap();
    assert_eq!(io::Error::from(error).kind(), ErrorKind::StorageFull);
    number
}

#[test]
#[ignore = "mounts a file system"]
fn deleting_half_of_a_full_disk_makes_room_with_a_reopen_or_without() {
    for reopens in [false, true] {
        let disk = SmallDisk::mount(500);
        let mut db = disk.open();
        let full = fill(&db, 0);
        println!("full at {full} keys, {} bytes", db.total_disk_bytes());
        if reopens {
            db.close().unwrap();
            db = disk.open();
        }
        (0..full)
            .step_by(2)
            .for_each(|number| db.delete(key(number)).unwrap());
        let full_again = fill(&db, full);
        println!("then {} more", full_again - full);
        assert!(full_again - full > full * 4 / 10);
        assert_eq!(
            db.iter().map(Result::unwrap).count() as u64,
            full_again - full.div_ceil(2)
        );
    }
}

#[test]
#[ignore = "mounts a file system"]
fn a_disk_that_another_program_has_filled_to_the_last_byte_is_freed_by_a_drop() {
    let disk = SmallDisk::mount(100);
    let full = fill(&disk.open().keyspace("data").unwrap(), 0);
    for name in 0.. {
        let bytes = (16 << 20) >> name.min(14);
        if fs::write(disk.dir.path().join(format!("other{name}")), vec![1; bytes]).is_err()
            && name > 14
        {
            break;
        }
    }
    let db = disk.open();
    db.drop_keyspace("data").unwrap();
    assert!(fill(&db, 0) > full / 2);
}

#[test]
#[ignore = "mounts a file system"]
fn compact_works_on_a_disk_that_is_well_over_half_full() {
    let disk = SmallDisk::mount(500);
    let db = disk.open();
    (0..1_400_000).for_each(|number| db.put(key(number), [7; 200]).unwrap());
    db.compact().unwrap();
    assert!(db.stats().total().runs == 1 && db.total_disk_bytes() > 300 << 20);
}
