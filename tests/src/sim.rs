//! A disk in memory that can lose power, fail and lie.
//!
//! Every call that the store makes is a numbered [`Step`]. A hook sees each step before it
//! happens, and may copy the disk, block, panic or return a [`Fault`]. All chance comes from the
//! seed given to [`SimDisk::after_power_loss`], so a run can be replayed.

mod file;
mod image;
mod system;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use naydb::unstable::open_with;
use naydb::{Db, Options};
use parking_lot::Mutex;

use self::image::Image;

/// The calls of the file traits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is named after its call")]
pub enum Op {
    CreateDir,
    OpenDir,
    List,
    Contains,
    SyncDir,
    Create,
    Rewrite,
    Open,
    Rename,
    HardLink,
    Remove,
    Lock,
    Append,
    Truncate,
    Sync,
    Read,
}

impl Op {
    /// Whether the call can change what the disk holds, now or after a crash.
    pub fn writes(self) -> bool {
        !matches!(
            self,
            Self::OpenDir | Self::List | Self::Contains | Self::Open | Self::Read
        )
    }
}

/// One call to the disk.
#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    /// How many calls came before it.
    pub index: u64,
    /// Which call it is.
    pub op: Op,
    /// The file or directory that it acts on.
    pub path: &'a Path,
}

/// What goes wrong with a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The call does nothing, and fails.
    Refused(ErrorKind),
    /// The call fails after doing harm. An append writes half of its bytes. A file's sync forgets
    /// its dirty pages, as Linux does: they can still be read, but no later sync saves them. Any
    /// other call takes effect.
    Botched(ErrorKind),
    /// A sync does nothing, and succeeds. Other calls are unaffected.
    Ignored,
}

/// The message of every error that a [`Fault`] causes.
pub const FAULT_MESSAGE: &str = "simulated fault";

type Hook = Arc<dyn Fn(&SimDisk, Step<'_>) -> Option<Fault> + Send + Sync>;

/// A handle to a simulated disk. A new one holds only the directory `/`.
#[derive(Clone, Default)]
pub struct SimDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    image: Image,
    steps: u64,
    faults: u64,
    hook: Option<Hook>,
    /// For each lock that is held, its file and whether it is exclusive.
    locks: Vec<(PathBuf, bool)>,
    capacity: Option<u64>,
    bytes_written: u64,
    mapped_appends: u64,
}

impl State {
    fn free_bytes(&self) -> Option<u64> {
        Some(self.capacity?.saturating_sub(self.image.used_bytes()))
    }
}

/// The path that a store gives the disk for `dir`. On Windows it gains a drive.
fn as_opened(dir: impl AsRef<Path>) -> PathBuf {
    std::path::absolute(dir).unwrap()
}

impl SimDisk {
    /// A disk that durably holds `files`, given by name, in the directory `dir`.
    pub fn with_files<N: AsRef<Path>, B: Into<Vec<u8>>>(
        dir: impl AsRef<Path>,
        files: impl IntoIterator<Item = (N, B)>,
    ) -> Self {
        let dir = as_opened(dir);
        let files = files
            .into_iter()
            .map(|(name, bytes)| (dir.join(name), bytes.into()));
        Self::holding(Image::with_files(&dir, files))
    }

    fn holding(image: Image) -> Self {
        Self(Arc::new(Mutex::new(State {
            image,
            ..State::default()
        })))
    }

    /// Opens a store with no background threads, so that its steps are the same on every run.
    pub fn open_store(&self, options: &Options, path: impl AsRef<Path>) -> naydb::Result<Db> {
        open_with(options, Arc::new(self.clone()), path.as_ref(), false)
    }

    /// Opens a store with its background threads.
    pub fn open_threaded_store(
        &self,
        options: &Options,
        path: impl AsRef<Path>,
    ) -> naydb::Result<Db> {
        open_with(options, Arc::new(self.clone()), path.as_ref(), true)
    }

    /// The name and contents of each file in `dir`. This is not a step.
    pub fn files(&self, dir: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
        self.0.lock().image.contents(&as_opened(dir))
    }

    /// The names in `dir`, sorted, or none if it is missing. This is not a step.
    pub fn names(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let names = self.0.lock().image.list(&as_opened(dir));
        let names = names.unwrap_or_default().into_iter();
        names.map(|it| it.to_string_lossy().into()).collect()
    }

    /// Gives the disk a size, past which appends fail. It has none at first.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity = Some(bytes);
    }

    /// The size of all its files.
    pub fn used_bytes(&self) -> u64 {
        self.0.lock().image.used_bytes()
    }

    /// How much has been appended to all its files.
    pub fn bytes_written(&self) -> u64 {
        self.0.lock().bytes_written
    }

    /// How many appends were copies into a part of a file that was mapped ahead.
    pub fn mapped_appends(&self) -> u64 {
        self.0.lock().mapped_appends
    }

    /// How many calls the disk has had.
    pub fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    /// How many of them the hook has answered with a fault.
    pub fn faults(&self) -> u64 {
        self.0.lock().faults
    }

    /// Calls `hook` before every step from now on, on the thread that takes the step.
    pub fn set_hook(
        &self,
        hook: impl Fn(&Self, Step<'_>) -> Option<Fault> + Send + Sync + 'static,
    ) {
        self.0.lock().hook = Some(Arc::new(hook));
    }

    /// Takes the hook away.
    pub fn clear_hook(&self) {
        self.0.lock().hook = None;
    }

    /// Runs `calls` without the hook, and leaves their steps uncounted. It is for one thread.
    pub fn unobserved<T>(&self, calls: impl FnOnce() -> T) -> T {
        let before = {
            let mut state = self.0.lock();
            (state.hook.take(), state.steps, state.faults)
        };
        let result = calls();
        let state = &mut *self.0.lock();
        (state.hook, state.steps, state.faults) = before;
        result
    }

    /// Drops the last handle of a store without letting it touch the disk again.
    pub fn kill(&self, db: Db) {
        self.unobserved(|| {
            self.set_hook(|_, _| Some(Fault::Refused(ErrorKind::Interrupted)));
            drop(db);
        });
    }

    /// Turns this disk into [`after_power_loss`](Self::after_power_loss). No store may be open.
    pub fn lose_power(&self, seed: u64) {
        let image = &mut self.0.lock().image;
        *image = image.after_power_loss(&mut fastrand::Rng::with_seed(seed));
    }

    /// A copy of the disk as a killed process would leave it: all that was written is there, and
    /// what was not synced is still at risk. The copy has no hook and no locks.
    pub fn after_kill(&self) -> Self {
        Self::holding(self.0.lock().image.clone())
    }

    /// A copy of the disk as a power loss might leave it. Each unsynced name takes any value that
    /// it has had since its last sync. Each file ends anywhere past its synced length, and each
    /// unsynced block holds its data, zeros, noise or part of another file.
    pub fn after_power_loss(&self, seed: u64) -> Self {
        Self::holding(
            self.0
                .lock()
                .image
                .after_power_loss(&mut fastrand::Rng::with_seed(seed)),
        )
    }

    /// Takes a step: `action` runs unless the hook refuses it, and is told of any other fault.
    fn step<T>(
        &self,
        op: Op,
        path: &Path,
        action: impl FnOnce(&mut State, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let (index, hook) = {
            let mut state = self.0.lock();
            state.steps += 1;
            (state.steps - 1, state.hook.clone())
        };
        let fault = hook.and_then(|hook| hook(self, Step { index, op, path }));
        let mut state = self.0.lock();
        state.faults += u64::from(fault.is_some());
        if let Some(Fault::Refused(kind)) = fault {
            return Err(io::Error::new(kind, FAULT_MESSAGE));
        }
        let result = action(&mut state, fault);
        match fault {
            Some(Fault::Botched(kind)) => Err(io::Error::new(kind, FAULT_MESSAGE)),
            _ => result,
        }
    }
}
