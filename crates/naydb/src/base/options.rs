//! Settings of one open store. What each keyspace remembers is in [`keyspace`].

mod filter;
mod keyspace;

use std::fmt::Display;
use std::ops::RangeInclusive;

pub use self::filter::{FilterKind, FilterName, FilterPolicy};
pub use self::keyspace::{Compression, FilterBits, KeyspaceOptions};
use crate::base::clock::ManualClock;
use crate::base::error::{Error, Result};

/// How table files are read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadMode {
    /// Through memory maps, which is fastest. On Linux with ext4 or tmpfs the log is written through
    /// one too. A device error, or another program truncating a file, kills the process with a
    /// signal. A full disk never does.
    ///
    /// A table that cannot be mapped is read as in `Pread`. So is any past 32,000 maps in the process
    /// or a sixteenth of `ulimit -v`, and so are all on a 32-bit system.
    #[default]
    Mmap,
    /// By system call into a bounded cache, and nothing is mapped. Device errors are [`Error::Io`].
    Pread,
}

/// What a write survives once it has returned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// A killed process; a power loss only after [`sync`](crate::Keyspace::sync).
    #[default]
    Buffered,
    /// A power loss too. Concurrent writers share one sync.
    Synced,
}

/// How to open a store. Values are checked by [`open`](Options::open).
///
/// They apply to that open alone, except those that set the default keyspace's
/// [`KeyspaceOptions`], which the store remembers.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use naydb::{Compression, Options};
///
/// let db = Options::new().memtable_bytes(8 << 20).compression(Compression::Lz4).open(&dir)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Options {
    pub(crate) memtable_bytes: usize,
    pub(crate) table_bytes: usize,
    pub(crate) cache_bytes: usize,
    pub(crate) max_open_files: usize,
    pub(crate) read_mode: ReadMode,
    pub(crate) durability: Durability,
    pub(crate) auto_compaction: bool,
    read_only: bool,
    pub(crate) follow: bool,
    pub(crate) create_if_missing: bool,
    pub(crate) manual_clock: Option<ManualClock>,
    default_keyspace: Option<KeyspaceOptions>,
    pub(crate) policies: Vec<&'static dyn FilterPolicy>,
    filter: Option<FilterKind>,
    filter_bits: Option<FilterBits>,
    compression: Option<Compression>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memtable_bytes: 64 << 20,
            table_bytes: 64 << 20,
            cache_bytes: 64 << 20,
            max_open_files: 64,
            read_mode: ReadMode::default(),
            durability: Durability::default(),
            auto_compaction: true,
            read_only: false,
            follow: false,
            create_if_missing: true,
            manual_clock: None,
            default_keyspace: None,
            policies: Vec::new(),
            filter: None,
            filter_bits: None,
            compression: None,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How much all keyspaces together buffer before a flush: 1 KiB to 2 GiB, 64 MiB by default.
    /// An entry counts as its key, its value and 72 bytes. Up to two more such buffers may be
    /// waiting for their flush.
    pub fn memtable_bytes(mut self, bytes: usize) -> Self {
        self.memtable_bytes = bytes;
        self
    }

    /// The size at which a table file is ended: 1 KiB to 2 GiB, 64 MiB by default. Tables are
    /// made smaller on a disk that has room for fewer than 32 of them.
    pub fn table_bytes(mut self, bytes: usize) -> Self {
        self.table_bytes = bytes;
        self
    }

    /// The size of the cache, 64 MiB by default; 0 turns it off. It holds the records that lookups find
    /// and the blocks that scans read, but only with [`ReadMode::Pread`], [`Compression::Lz4`] or
    /// [`Compression::Zstd`]. Once full, it takes an item only at its second recent miss.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// How many table files [`ReadMode::Pread`] keeps open: 1 to 1,048,576, 64 by default.
    /// Mapped tables hold no descriptor.
    pub fn max_open_files(mut self, files: usize) -> Self {
        self.max_open_files = files;
        self
    }

    /// How tables are read, [`ReadMode::Mmap`] by default.
    pub fn read_mode(mut self, mode: ReadMode) -> Self {
        self.read_mode = mode;
        self
    }

    /// What writes survive, [`Durability::Buffered`] by default.
    /// [`Batch::commit_with`](crate::Batch::commit_with) overrides it for one write.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// With `false`, flushed runs pile up in level 0 until [`compact`](crate::Db::compact) is
    /// called, or there are 256. That suits a bulk load, or a study of a tree that holds still.
    pub fn auto_compaction(mut self, enabled: bool) -> Self {
        self.auto_compaction = enabled;
        self
    }

    /// With `true`, nothing on disk is created or changed. Any number of read-only opens may
    /// share a store, but not with a writing one.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// With `true`, the store is opened for reading beside its writer, which may be in another
    /// process. A follower takes no lock and changes nothing. It sees one point in time, with every
    /// write that had returned before the open, until [`refresh`](crate::Db::refresh) moves it on.
    ///
    /// It keeps every table and log of that moment open, so their disk space comes back only after
    /// it has refreshed or closed. Each table that is not mapped takes a descriptor, and a store
    /// with more of those than [`max_open_files`](Self::max_open_files) is refused.
    ///
    /// Opening replays the logs, and takes a descriptor for each. `refresh` reads only what is new
    /// in them, unless the writer has flushed or changed a keyspace since.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let writer = naydb::Db::open(&dir)?;
    /// writer.put("k", "v")?;
    /// let follower = naydb::Options::new().follow(true).open(&dir)?;
    /// assert_eq!(follower.get("k")?.unwrap(), "v");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn follow(mut self, follow: bool) -> Self {
        self.follow = follow;
        self
    }

    /// With `false`, a missing store is [`Error::NoStore`] instead of being created.
    pub fn create_if_missing(mut self, create: bool) -> Self {
        self.create_if_missing = create;
        self
    }

    /// Replaces all remembered settings of the default keyspace, from which
    /// [`Db::keyspace`](crate::Db::keyspace) also starts new ones.
    pub fn default_keyspace(mut self, options: KeyspaceOptions) -> Self {
        self.default_keyspace = Some(options);
        self
    }

    /// Sets [`KeyspaceOptions::filter()`] of the default keyspace, keeping its other settings.
    pub fn filter(mut self, kind: FilterKind) -> Self {
        self.filter = Some(kind);
        self
    }

    /// Lets the store read and write the filters of `policy`, in place of any policy of the same
    /// name. A keyspace chooses it with [`KeyspaceOptions::custom_filter()`].
    pub fn register_filter(mut self, policy: &'static dyn FilterPolicy) -> Self {
        self.policies.retain(|other| other.name() != policy.name());
        self.policies.push(policy);
        self
    }

    /// [Registers](Self::register_filter) `policy` and makes it the filter of the default keyspace,
    /// keeping its other settings. [`FilterPolicy`] has an example.
    pub fn custom_filter(self, policy: &'static dyn FilterPolicy) -> Self {
        self.filter(FilterKind::custom(policy.name()))
            .register_filter(policy)
    }

    /// Sets [`KeyspaceOptions::filter_bits()`] of the default keyspace, keeping its other settings.
    pub fn filter_bits(mut self, bits: FilterBits) -> Self {
        self.filter_bits = Some(bits);
        self
    }

    /// Sets [`KeyspaceOptions::compression()`] of the default keyspace, keeping its other settings.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = Some(compression);
        self
    }

    /// The default keyspace's settings: what was `remembered`, changed by what was asked for.
    pub(crate) fn applied_to(&self, remembered: &KeyspaceOptions) -> KeyspaceOptions {
        let base = self.default_keyspace.as_ref().unwrap_or(remembered);
        let mut options = base.clone();
        if let Some(kind) = self.filter {
            options = options.filter(kind);
        }
        if let Some(bits) = &self.filter_bits {
            options.filter_bits = bits.clone();
        }
        options.compression(self.compression.unwrap_or(base.compression))
    }

    pub(crate) fn lacks_filter(&self, kind: FilterKind) -> bool {
        matches!(kind, FilterKind::Custom(_))
            && self.policies.iter().all(|it| it.name() != kind.name())
    }

    /// A keyspace may choose a custom filter that is registered, or one that the store remembers.
    pub(crate) fn check_filter_of<'a>(
        &self,
        chosen: &KeyspaceOptions,
        mut remembered: impl Iterator<Item = &'a KeyspaceOptions>,
    ) -> Result<()> {
        let kind = chosen.filter;
        if !self.lacks_filter(kind) || remembered.any(|options| options.filter == kind) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the filter \"{kind}\" is unknown: open the store with Options::register_filter"
        )))
    }

    #[inline]
    pub(crate) fn is_read_only(&self) -> bool {
        self.read_only || self.follow
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_range("memtable_bytes", self.memtable_bytes, 1 << 10..=2 << 30)?;
        check_range("table_bytes", self.table_bytes, 1 << 10..=2 << 30)?;
        check_range("max_open_files", self.max_open_files, 1..=1 << 20)?;
        for policy in &self.policies {
            FilterName::new(policy.name())?;
        }
        self.applied_to(&KeyspaceOptions::new()).validate()
    }
}

fn check_range<T: PartialOrd + Display>(
    name: &str,
    value: T,
    allowed: RangeInclusive<T>,
) -> Result<()> {
    if allowed.contains(&value) {
        return Ok(());
    }
    let (low, high) = allowed.into_inner();
    Err(Error::invalid(format!(
        "{name} must be from {low} to {high}, not {value}"
    )))
}
