//! The names of a store's files, and those on a shelf of backups.

use std::ffi::OsString;
use std::fmt;

/// What file systems and file managers put in a directory that a person would call empty. Any
/// name that starts with a dot counts too.
const CLUTTER: [&str; 7] = [
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
    "$RECYCLE.BIN",
    "System Volume Information",
    "@eaDir",
    "Icon\r",
];

/// Logs and tables share one sequence of numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FileName {
    Lock,
    Manifest,
    /// The next manifest, until it is renamed into place.
    Draft,
    /// Holds room for a manifest, in case the disk fills.
    Reserve,
    Log(u64),
    Table(u64),
}

impl FileName {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let number = name.split('.').next()?.parse().unwrap_or(0);
        [
            Self::Table(number),
            Self::Log(number),
            Self::Lock,
            Self::Manifest,
            Self::Draft,
            Self::Reserve,
        ]
        .into_iter()
        .find(|candidate| candidate.to_string() == name)
    }

    pub fn number(self) -> Option<u64> {
        match self {
            Self::Log(number) | Self::Table(number) => Some(number),
            Self::Lock | Self::Manifest | Self::Draft | Self::Reserve => None,
        }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock => f.write_str("naydb.lock"),
            Self::Manifest => f.write_str("naydb.manifest"),
            Self::Draft => f.write_str("naydb.manifest.tmp"),
            Self::Reserve => f.write_str("naydb.reserve"),
            Self::Log(number) => write!(f, "{number:06}.wal"),
            Self::Table(number) => write!(f, "{number:06}.table"),
        }
    }
}

/// On a shelf, only whole backups have names that are not hidden.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ShelfName {
    Lock,
    Backup(u64),
    /// A backup that is being made or removed.
    Partial(u64),
}

impl ShelfName {
    fn parse(name: &str) -> Option<Self> {
        let digits = name.trim_matches(|it: char| !it.is_ascii_digit());
        let number = digits.parse().unwrap_or(0);
        [Self::Backup(number), Self::Partial(number), Self::Lock]
            .into_iter()
            .find(|candidate| candidate.to_string() == name)
    }

    pub fn number(self) -> Option<u64> {
        match self {
            Self::Backup(number) | Self::Partial(number) => Some(number),
            Self::Lock => None,
        }
    }
}

impl fmt::Display for ShelfName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock => f.write_str(".naydb-shelf.lock"),
            Self::Backup(number) => write!(f, "backup-{number:06}"),
            Self::Partial(number) => write!(f, ".backup-{number:06}.tmp"),
        }
    }
}

/// What a directory holds.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// Sorted.
    pub files: Vec<FileName>,
    pub has_foreign_files: bool,
    /// What it holds as a shelf, sorted. To a store, these names are like any others.
    pub shelved: Vec<ShelfName>,
}

impl Listing {
    pub fn new(names: &[OsString]) -> Self {
        let mut listing = Self::default();
        for name in names.iter().map(|name| name.to_string_lossy()) {
            let is_this = |clutter: &&str| clutter.eq_ignore_ascii_case(&name);
            listing.shelved.extend(ShelfName::parse(&name));
            match FileName::parse(&name) {
                Some(file) => listing.files.push(file),
                None if name.starts_with('.') || CLUTTER.iter().any(is_this) => {}
                None => listing.has_foreign_files = true,
            }
        }
        listing.files.sort_unstable();
        listing.shelved.sort_unstable();
        listing
    }

    pub fn contains(&self, name: FileName) -> bool {
        self.files.binary_search(&name).is_ok()
    }
}
