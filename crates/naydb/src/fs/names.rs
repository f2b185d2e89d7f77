//! The names of a store's files.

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

/// What a directory holds.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// Sorted.
    pub files: Vec<FileName>,
    pub has_foreign_files: bool,
}

impl Listing {
    pub fn new(names: &[OsString]) -> Self {
        let mut listing = Self::default();
        for name in names.iter().map(|name| name.to_string_lossy()) {
            let is_this = |clutter: &&str| clutter.eq_ignore_ascii_case(&name);
            match FileName::parse(&name) {
                Some(file) => listing.files.push(file),
                None if name.starts_with('.') || CLUTTER.iter().any(is_this) => {}
                None => listing.has_foreign_files = true,
            }
        }
        listing.files.sort_unstable();
        listing
    }

    pub fn contains(&self, name: FileName) -> bool {
        self.files.binary_search(&name).is_ok()
    }
}
