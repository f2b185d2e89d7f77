//! Locks on whole files, which end with the process.

use std::fs::File;
use std::{io, process};

/// Holds its files' locks until it is dropped. Nothing else may have a duplicate of their
/// descriptors, since a forked child gives up its share of a lock only by closing them.
pub(super) struct Lock {
    files: Vec<File>,
    /// The process that took the locks.
    owner: u32,
}

impl Lock {
    pub fn new() -> Self {
        Self {
            files: Vec::new(),
            owner: process::id(),
        }
    }

    /// Fails with `WouldBlock` if another holder is in the way.
    pub fn add(&mut self, file: File, exclusive: bool) -> io::Result<()> {
        try_lock(&file, exclusive)?;
        self.files.push(file);
        Ok(())
    }

    /// Locks `file` exclusively, and only then unlocks the file that was added before it.
    pub fn replace_last(&mut self, file: File) -> io::Result<()> {
        self.add(file, true)?;
        unlock(&self.files.remove(self.files.len() - 2))
    }
}

impl Drop for Lock {
    /// A forked child shares the locks through its copies of the descriptors. So the owner unlocks
    /// the files, since closing them would leave them locked while a child lives. A child only
    /// closes its copies, since unlocking them would end the owner's locks too.
    fn drop(&mut self) {
        if self.owner == process::id() {
            for file in self.files.iter().rev() {
                let _ = unlock(file);
            }
        }
    }
}

cfg_select! {
    // The standard library refuses to lock on Android, though Android has `flock`. On Linux it
    // makes this same call, so the tests there cover Android's code.
    any(target_os = "android", target_os = "linux") => {
        use rustix::fs::FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared, Unlock};
        use rustix::fs::flock;

        fn try_lock(file: &File, exclusive: bool) -> io::Result<()> {
            let operation = if exclusive { NonBlockingLockExclusive } else { NonBlockingLockShared };
            Ok(flock(file, operation)?)
        }

        fn unlock(file: &File) -> io::Result<()> {
            Ok(flock(file, Unlock)?)
        }
    }
    _ => {
        fn try_lock(file: &File, exclusive: bool) -> io::Result<()> {
            Ok(if exclusive { file.try_lock() } else { file.try_lock_shared() }?)
        }

        fn unlock(file: &File) -> io::Result<()> {
            file.unlock()
        }
    }
}
