//! Works out the Unix modes that make a copy of a store no more readable than its source.

use rustix::fs::{Mode, Stat};
use rustix::process::getegid;

pub(super) const ALL: Mode = Mode::from_raw_mode(0o777);
pub(super) const WRITE: Mode = Mode::from_raw_mode(0o222);
/// The usual mode of a new file, before the umask.
pub(super) const NEW_FILE: Mode = Mode::from_raw_mode(0o666);

pub(super) fn of(stat: &Stat) -> Mode {
    Mode::from_raw_mode(stat.st_mode as _)
}

/// The widest mode for a copy of `source` that belongs to `group`. The copy's owner has read the
/// source, and may do anything.
///
/// If the groups differ, any user may be in one and not the other. So the group and the others both
/// get only the rights that both have in the source: 750 gives 700, and 775 gives 755.
pub(super) fn allowed_by(source: &Stat, group: u32) -> Mode {
    let mode = (of(source) & ALL).bits();
    let common = (mode >> 3) & mode & 0o7;
    let is_same_group = source.st_gid == group;
    Mode::RWXU | Mode::from_raw_mode(if is_same_group { mode } else { common * 0o11 })
}

/// The mode of new files that only those can use who could enter a directory of `dir_mode`.
pub(super) fn of_files_behind(dir_mode: Mode) -> Mode {
    let mut mode = ALL;
    mode.set(Mode::RWXG, dir_mode.contains(Mode::XGRP));
    mode.set(Mode::RWXO, dir_mode.contains(Mode::XOTH));
    mode & NEW_FILE
}

/// The group that a file gets when this process creates it in `dir`. On the BSDs and macOS, that is
/// always the directory's group.
pub(super) fn group_of_new_files(dir: &Stat) -> u32 {
    if cfg!(any(target_os = "android", target_os = "linux")) && !of(dir).contains(Mode::SGID) {
        getegid().as_raw()
    } else {
        dir.st_gid
    }
}
