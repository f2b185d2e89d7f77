//! A real file system that fills up. These need the right to mount one.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::process::Command;

use naydb::{Db, Keyspace};
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::key;
use crate::maps::mapped_bytes;

struct SmallDisk {
    dir: TempDir,
    _image: Option<tempfile::NamedTempFile>,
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
        let _image = Some(image);
        Self { dir, _image }
    }

    /// A tmpfs of this size.
    fn in_memory(megabytes: u64) -> Self {
        let dir = TempDir::new().unwrap();
        run(Command::new("mount")
            .args(["-ttmpfs", &format!("-osize={megabytes}m"), "tmpfs"])
            .arg(dir.path()));
        Self { dir, _image: None }
    }

    /// Takes every free byte, as another program might.
    fn fill_from_outside(&self) {
        let mut other = fs::File::create(self.dir.path().join("other")).unwrap();
        for bytes in [1 << 20, 1 << 10] {
            while other.write_all(&vec![1; bytes]).is_ok() {}
            // This gives back what was set aside for the writes and not needed.
            other.sync_all().unwrap();
        }
        assert_eq!(rustix::fs::statfs(self.dir.path()).unwrap().f_bavail, 0);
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
    let refused = |number| Some((number, keyspace.put(key(number), filler::<200>()).err()?));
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
    disk.fill_from_outside();
    let db = disk.open();
    db.drop_keyspace("data").unwrap();
    assert!(fill(&db, 0) > full / 2);
}

#[test]
#[ignore = "mounts a file system"]
fn compact_works_on_a_disk_that_is_well_over_half_full() {
    let disk = SmallDisk::mount(500);
    let db = disk.open();
    (0..1_400_000).for_each(|number| db.put(key(number), filler::<200>()).unwrap());
    db.compact().unwrap();
    assert!(db.stats().total().runs == 1 && db.total_disk_bytes() > 300 << 20);
}

#[test]
#[ignore = "mounts a file system"]
fn a_disk_that_fills_under_a_mapped_log_gives_an_error_and_no_signal() {
    const PUTS: u64 = 5000;
    for mount in [SmallDisk::mount, SmallDisk::in_memory] {
        let disk = mount(100);
        let db = disk.open();
        (0..PUTS).for_each(|number| db.put(key(number), filler::<200>()).unwrap());
        assert!(mapped_bytes(disk.dir.path(), ".wal") > 0);
        disk.fill_from_outside();
        // A page that has been written back faults again on its next use.
        run(Command::new("sync").arg("-f").arg(disk.dir.path()));
        let full = fill(&db, PUTS);
        assert!(full > PUTS + 1000, "{full}");
        drop(db);
        let db = disk.open();
        assert_eq!(db.iter().map(Result::unwrap).count() as u64, full);
    }
}

#[test]
#[ignore = "mounts a file system"]
fn a_full_shelf_keeps_its_backups_and_can_be_pruned() {
    let (disk, dir) = (SmallDisk::mount(50), TempDir::new().unwrap());
    let (db, shelf) = (Db::open(&dir).unwrap(), disk.dir.path().join("shelf"));
    let back_up = |value: u8, progress: &mut dyn FnMut()| {
        let rows = (0..20_000).map(|it| (key(it), [value; 200]));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable();
        db.ingest(rows).unwrap();
        db.backup_with_progress(&shelf, |_| progress())
    };
    let [first, second] = [1, 2].map(|value| back_up(value, &mut || ()).unwrap());
    let mut filler = Some(&disk);
    let refused = back_up(3, &mut || {
        filler
            .take()
            .into_iter()
            .for_each(SmallDisk::fill_from_outside)
    });
    assert_eq!(
        io::Error::from(refused.unwrap_err()).kind(),
        ErrorKind::StorageFull
    );

    assert_eq!(db.prune_backups(&shelf, 1).unwrap(), [first]);
    fs::remove_file(disk.dir.path().join("other")).unwrap();
    for (backup, value) in [(second, 2), (db.backup(&shelf).unwrap(), 3)] {
        let backup = Db::open(backup).unwrap();
        backup.verify().unwrap();
        assert_eq!(backup.get(key(7)).unwrap().unwrap(), [value; 200][..]);
    }
}
