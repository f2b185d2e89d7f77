//! Memory cgroups of the benchmark's own, in either version of the kernel's interface.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, process};

use crate::error::{Error, Result};

const PREFIX: &str = "naydb-bench-";
const HOW_TO_GET_ONE: &str = "Run as root, or under `systemd-run --user --scope -p Delegate=yes` \
    where cgroups are of version 2. A container needs a writable /sys/fs/cgroup";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Version {
    One,
    Two,
}

/// The place where this process may make memory cgroups.
pub struct Cgroups {
    parent: PathBuf,
    version: Version,
    /// The child of `parent` into which this process has moved itself, if it had to.
    leaf: Option<PathBuf>,
    made: AtomicU64,
}

impl Cgroups {
    /// Finds the place, and tries it.
    ///
    /// # Errors
    ///
    /// If there is none. The message says what is missing and how to get it.
    pub fn find() -> Result<Self> {
        if !cfg!(target_os = "linux") {
            return Err(Error::Confinement(
                "limiting a store's memory needs the cgroups of Linux".into(),
            ));
        }
        let read = |path| fs::read_to_string(path).map_err(Error::io("read", Path::new(path)));
        let found = read("/proc/self/cgroup").and_then(|membership| {
            let cgroups = Self::find_in(&membership, &read("/proc/self/mountinfo")?)?;
            cgroups.remove_abandoned();
            cgroups.make(super::LEAST_MEMORY_BYTES)?;
            Ok(cgroups)
        });
        found.map_err(|why| {
            Error::Confinement(format!(
                "limiting a store's memory needs a memory cgroup: {why}. {HOW_TO_GET_ONE}"
            ))
        })
    }

    fn find_in(membership: &str, mounts: &str) -> Result<Self> {
        let missing = |what: &str| Error::Confinement(what.into());
        let (version, mount, own) = own_cgroup(membership, mounts)
            .ok_or_else(|| missing("no hierarchy with this process's cgroup is mounted"))?;
        // Inside this process's own cgroup, whose limits then still hold.
        let mut cgroups = Self {
            parent: own.clone(),
            version,
            leaf: None,
            made: AtomicU64::new(0),
        };
        if version == Version::One || limits_children(&own) {
            return Ok(cgroups);
        }
        // In version 2, a cgroup cannot limit its children while it holds a process.
        if lists_memory(&own.join("cgroup.controllers")) && cgroups.move_to_leaf().is_ok() {
            return Ok(cgroups);
        }
        cgroups.leave_leaf();
        // It is shared, as a terminal's is. systemd delegates the slice above it to the user.
        let mut above = own.ancestors().take_while(|dir| dir.starts_with(&mount));
        cgroups.parent = above
            .find(|dir| limits_children(dir))
            .ok_or_else(|| missing("no cgroup of this process hands down the memory controller"))?
            .into();
        Ok(cgroups)
    }

    /// Fails if the cgroup is not this user's, or holds another process.
    fn move_to_leaf(&mut self) -> Result<()> {
        let leaf = self.make_dir()?;
        let leaf = self.leaf.insert(leaf);
        set(leaf, "cgroup.procs", process::id())?;
        set(&self.parent, "cgroup.subtree_control", "+memory")
    }

    fn leave_leaf(&mut self) {
        if let Some(leaf) = self.leaf.take() {
            let _ = set(&self.parent, "cgroup.subtree_control", "-memory");
            let _ = set(&self.parent, "cgroup.procs", process::id());
            let _ = fs::remove_dir(leaf);
        }
    }

    fn make_dir(&self) -> Result<PathBuf> {
        let number = self.made.fetch_add(1, Ordering::Relaxed);
        let name = format!("{PREFIX}{}-{number}", process::id());
        let dir = self.parent.join(name);
        fs::create_dir(&dir).map_err(Error::io("make", &dir))?;
        Ok(dir)
    }

    pub(super) fn make(&self, limit_bytes: u64) -> Result<Cgroup<'_>> {
        let cgroup = Cgroup {
            dir: self.make_dir()?,
            within: self,
        };
        // Version 1 limits memory and swap together, and version 2 swap alone.
        let (memory, swap, swap_bytes) = match self.version {
            Version::One => (
                "memory.limit_in_bytes",
                "memory.memsw.limit_in_bytes",
                limit_bytes,
            ),
            Version::Two => ("memory.max", "memory.swap.max", 0),
        };
        set(&cgroup.dir, memory, limit_bytes)?;
        if cgroup.dir.join(swap).exists() {
            set(&cgroup.dir, swap, swap_bytes)?;
        }
        Ok(cgroup)
    }

    /// A run that was killed leaves its cgroups behind, empty. One in use cannot be removed.
    fn remove_abandoned(&self) {
        for entry in fs::read_dir(&self.parent).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if let Some(rest) = name.to_string_lossy().strip_prefix(PREFIX)
                && let Some((maker, _)) = rest.split_once('-')
                && !Path::new("/proc").join(maker).exists()
            {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.leave_leaf();
    }
}

/// Removed when dropped, which works only once its processes have ended.
pub(super) struct Cgroup<'a> {
    dir: PathBuf,
    within: &'a Cgroups,
}

impl Cgroup<'_> {
    /// What the process allocates or reads from now on counts against the limit.
    pub(super) fn admit(&self, process_id: u32) -> Result<()> {
        set(&self.dir, "cgroup.procs", process_id)
    }

    pub(super) fn ran_out_of_memory(&self) -> bool {
        let file = match self.within.version {
            Version::One => "memory.oom_control",
            Version::Two => "memory.events",
        };
        let counts = fs::read_to_string(self.dir.join(file)).unwrap_or_default();
        let mut kills = counts.lines().filter_map(|it| it.strip_prefix("oom_kill "));
        kills.any(|count| count != "0")
    }
}

impl Drop for Cgroup<'_> {
    fn drop(&mut self) {
        // If this fails, the next run removes it.
        let _ = fs::remove_dir(&self.dir);
    }
}

/// The hierarchy that has the memory controller, where it is mounted, and this process's directory
/// in it. The arguments are the texts of `/proc/self/cgroup` and `/proc/self/mountinfo`.
fn own_cgroup(membership: &str, mounts: &str) -> Option<(Version, PathBuf, PathBuf)> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let mut paths = membership
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (version, path) = match paths.clone().find(|(names, _)| has_memory(names)) {
        Some((_, path)) => (Version::One, path),
        None => (Version::Two, paths.find(|(names, _)| names.is_empty())?.1),
    };
    mounts.lines().find_map(|line| {
        let (place, kind) = line.split_once(" - ")?;
        let is_wanted = match version {
            Version::One => kind.starts_with("cgroup ") && has_memory(kind.rsplit(' ').next()?),
            Version::Two => kind.starts_with("cgroup2 "),
        };
        // A container may have only its own part of the hierarchy mounted.
        let mut fields = place.split(' ').skip(3).map(Path::new);
        let (root, mount) = (fields.next()?, fields.next()?);
        let within = Path::new(path).strip_prefix(root).ok()?;
        is_wanted.then(|| (version, mount.into(), mount.join(within)))
    })
}

fn limits_children(dir: &Path) -> bool {
    lists_memory(&dir.join("cgroup.subtree_control"))
}

fn lists_memory(file: &Path) -> bool {
    fs::read_to_string(file).is_ok_and(|names| names.split_whitespace().any(|it| it == "memory"))
}

fn set(dir: &Path, file: &str, value: impl ToString) -> Result<()> {
    let path = dir.join(file);
    fs::write(&path, value.to_string()).map_err(Error::io("write", &path))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_own_cgroup_is_found_in_either_version_and_in_a_container() {
        let mounts = "1 0 0:1 / /cg/cpu rw - cgroup cgroup rw,cpu\n\
            2 0 0:2 /docker/a /cg/memory rw shared:9 - cgroup cgroup rw,memory\n\
            3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n";
        let own = |membership| own_cgroup(membership, mounts).map(|it| (it.0, it.2));
        let both = "5:cpu:/x\n4:memory:/docker/a/b\n0::/c\n";
        assert_eq!(own(both), Some((Version::One, "/cg/memory/b".into())));
        assert_eq!(own("0::/c\n"), Some((Version::Two, "/cg/unified/c".into())));
        assert_eq!(own("4:memory:/elsewhere\n"), None);
    }

    /// Plain files stand in for the kernel's.
    #[test]
    fn version_2_uses_the_own_cgroup_if_it_can_and_else_the_nearest_above() {
        let root = tempfile::tempdir().unwrap();
        let (slice, own) = (root.path().join("a"), root.path().join("a/b"));
        fs::create_dir_all(&own).unwrap();
        let mounts = format!("3 0 0:3 / {} rw - cgroup2 none rw", root.path().display());
        let find = || Cgroups::find_in("0::/a/b\n", &mounts);
        let read = |path: PathBuf| fs::read_to_string(path).unwrap();

        let refusal = find().err().unwrap().to_string();
        assert!(refusal.ends_with("the memory controller"), "{refusal}");

        set(&slice, "cgroup.subtree_control", "cpu memory").unwrap();
        assert_eq!(find().unwrap().parent, slice);

        set(&own, "cgroup.controllers", "cpu memory").unwrap();
        let cgroups = find().unwrap();
        let leaf = cgroups.leaf.as_ref().unwrap();
        assert_eq!(read(leaf.join("cgroup.procs")), process::id().to_string());
        assert_eq!(read(own.join("cgroup.subtree_control")), "+memory");
        let cgroup = cgroups.make(1 << 30).unwrap();
        assert_eq!(cgroup.dir.parent(), Some(&*own));
        assert_eq!(read(cgroup.dir.join("memory.max")), "1073741824");
    }
}
