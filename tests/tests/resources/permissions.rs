//! Nobody may read a checkpoint or a repaired store who could not read the original.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use naydb::unstable::{FileSystem, OsFileSystem};
use naydb::{Db, Error};
use rustix::fs::Mode;
use rustix::process::{getegid, geteuid, umask};
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

fn mode_of(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A closed store with a table and a log, made under the umask 022, which stays in force.
fn store(dir_mode: u32, file_mode: u32) -> TempDir {
    umask(Mode::from_raw_mode(0o022));
    let dir = TempDir::new().unwrap();
    let db = Db::open(&dir).unwrap();
    db.put("flushed", "").and_then(|()| db.flush()).unwrap();
    db.put("logged", "").and_then(|()| db.close()).unwrap();
    for file in fs::read_dir(&dir).unwrap() {
        set_mode(&file.unwrap().path(), file_mode);
    }
    set_mode(dir.path(), dir_mode);
    dir
}

/// Copies the store in each way, into a new directory and into one that is open to all.
fn assert_copies_have(source: &TempDir, dir_mode: u32, file_mode: u32) {
    let checkpoint = |to: &Path| Db::open(source).unwrap().checkpoint(to).unwrap();
    let repair = |to: &Path| drop(naydb::repair(source, to).unwrap());
    for copy in [&repair as &dyn Fn(&Path), &checkpoint] {
        let [parent, existing] = [(); _].map(|()| TempDir::new().unwrap());
        set_mode(existing.path(), 0o777);
        for to in [&parent.path().join("new/copy"), existing.path()] {
            copy(to);
            assert_eq!(mode_of(to), dir_mode, "{to:?}");
            for file in fs::read_dir(to).unwrap().map(Result::unwrap) {
                // A table that is linked is the original's own file.
                if file.metadata().unwrap().nlink() == 1 {
                    assert_eq!(mode_of(&file.path()), file_mode, "{file:?}");
                }
            }
            assert_eq!(Db::open(to).unwrap().iter().count(), 2);
        }
    }
}

rusty_fork_test! {
    #[test]
    fn a_copy_is_no_more_readable_than_its_source() {
        assert_copies_have(&store(0o700, 0o644), 0o700, 0o600);
        assert_copies_have(&store(0o750, 0o644), 0o750, 0o640);
        assert_copies_have(&store(0o755, 0o600), 0o755, 0o600);
        assert_copies_have(&store(0o755, 0o644), 0o755, 0o644);
    }

    #[test]
    fn a_copy_in_another_group_gives_that_group_nothing_more_than_others() {
        let source = store(0o750, 0o640);
        match chown(&source, None, Some(getegid().as_raw() + 1)) {
            Ok(()) => assert_copies_have(&source, 0o700, 0o600),
            Err(_) => assert!(!geteuid().is_root(), "root can change any file's group"),
        }
    }

    #[test]
    fn the_directory_of_a_private_copy_is_private_from_its_creation() {
        let (source, parent) = (store(0o700, 0o644), TempDir::new().unwrap());
        let (source, to) = (OsFileSystem.open_dir(source.path()).unwrap(), parent.path().join("to"));
        OsFileSystem.create_dir_like(&to, &*source).unwrap();
        assert_eq!(mode_of(&to), 0o700);
    }

    #[test]
    fn a_backup_and_a_new_shelf_are_no_more_readable_than_the_store() {
        let (source, parent) = (store(0o700, 0o644), TempDir::new().unwrap());
        let shelf = parent.path().join("shelf");
        let backup = Db::open(&source).unwrap().backup(&shelf).unwrap();
        assert_eq!([mode_of(&shelf), mode_of(&backup)], [0o700; 2]);
        for file in fs::read_dir(backup).unwrap() {
            assert_eq!(mode_of(&file.unwrap().path()), 0o600);
        }
    }

    #[test]
    fn an_occupied_destination_keeps_its_mode() {
        let (source, occupied) = (store(0o700, 0o600), store(0o755, 0o644));
        assert!(matches!(naydb::repair(&source, &occupied), Err(Error::Occupied { .. })));
        assert_eq!(mode_of(occupied.path()), 0o755);
    }
}
