//! The names and files on a disk. A copy shares the files until one of them changes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use super::file::File;

/// An index into [`Image::files`].
pub(super) type FileId = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    Missing,
    Directory,
    File(FileId),
}

#[derive(Clone, Default)]
pub(super) struct Image {
    /// For each path, its durable entry and then all it has had since. The last is the live one.
    names: BTreeMap<OsString, Vec<Entry>>,
    /// Removed files stay, as they do on a device.
    pub files: Vec<Arc<File>>,
    /// The old and the new path of each directory whose rename is not durable yet.
    renamed: Vec<(PathBuf, PathBuf)>,
}

impl Image {
    pub fn with_files(dir: &Path, files: impl Iterator<Item = (PathBuf, Vec<u8>)>) -> Self {
        let mut image = Self::default();
        for dir in dir.ancestors().filter(|dir| dir.parent().is_some()) {
            image.names.insert(dir.into(), vec![Entry::Directory]);
        }
        for (path, bytes) in files {
            image
                .names
                .insert(path.into(), vec![Entry::File(image.files.len())]);
            image.files.push(Arc::new(File::durable(bytes)));
        }
        image
    }

    pub fn entry(&self, path: &Path) -> Entry {
        match self.names.get(path.as_os_str()) {
            Some(history) => history[history.len() - 1],
            None if path.parent().is_none() => Entry::Directory,
            None => Entry::Missing,
        }
    }

    pub fn file_at(&self, path: &Path) -> io::Result<FileId> {
        match self.entry(path) {
            Entry::File(id) => Ok(id),
            Entry::Directory => Err(ErrorKind::IsADirectory.into()),
            Entry::Missing => Err(ErrorKind::NotFound.into()),
        }
    }

    pub fn require_directory(&self, path: &Path) -> io::Result<()> {
        match self.entry(path) {
            Entry::Directory => Ok(()),
            Entry::File(_) => Err(ErrorKind::NotADirectory.into()),
            Entry::Missing => Err(ErrorKind::NotFound.into()),
        }
    }

    /// Points a name at `entry`, whatever it held.
    pub fn set(&mut self, path: &Path, entry: Entry) -> io::Result<()> {
        self.require_directory(path.parent().ok_or(ErrorKind::InvalidInput)?)?;
        self.names
            .entry(path.into())
            .or_insert_with(|| vec![Entry::Missing])
            .push(entry);
        // A directory that gets its old name back has lost whatever was removed under the new one.
        let moved = self
            .renamed
            .iter()
            .find(|(_, to)| path.parent() == Some(to));
        if let Some(((from, _), name)) = moved.zip(path.file_name()) {
            let history = self.names.entry(from.join(name).into());
            history.or_insert_with(|| vec![Entry::Missing]).push(entry);
        }
        Ok(())
    }

    /// Points a name that must be free at `entry`.
    pub fn add(&mut self, path: &Path, entry: Entry) -> io::Result<()> {
        match self.entry(path) {
            Entry::Missing => self.set(path, entry),
            _ => Err(ErrorKind::AlreadyExists.into()),
        }
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        self.add(path, Entry::Directory)?;
        self.forget_contents(path);
        Ok(())
    }

    /// The contents also stay under the old name, for a power loss that undoes the rename. They go once
    /// the parent has been synced.
    pub fn rename_dir(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.create_dir(to)?;
        let moved = self.names.iter().filter_map(|(path, history)| {
            let name = Path::new(path).strip_prefix(from).ok()?;
            (path != from).then(|| (to.join(name).into(), history.clone()))
        });
        self.names.extend(moved.collect::<Vec<_>>());
        self.renamed.push((from.into(), to.into()));
        self.set(from, Entry::Missing)
    }

    fn forget_contents(&mut self, dir: &Path) {
        let is_inside = |path: &OsString| path != dir && Path::new(path).starts_with(dir);
        self.names.retain(|path, _| !is_inside(path));
        self.renamed.retain(|(from, _)| from != dir);
    }

    pub fn create(&mut self, path: &Path) -> io::Result<FileId> {
        let id = self.files.len();
        self.add(path, Entry::File(id))?;
        self.files.push(Arc::default());
        Ok(id)
    }

    pub fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.require_directory(dir)?;
        let live = self
            .names
            .iter()
            .filter(|(_, history)| history.last() != Some(&Entry::Missing));
        let inside = live
            .map(|(path, _)| Path::new(path))
            .filter(|path| path.parent() == Some(dir));
        Ok(inside
            .filter_map(Path::file_name)
            .map(OsString::from)
            .collect())
    }

    pub fn contents(&self, dir: &Path) -> BTreeMap<String, Vec<u8>> {
        let read = |name: OsString| {
            let id = self.file_at(&dir.join(&name)).ok()?;
            Some((
                name.to_string_lossy().into_owned(),
                self.files[id].bytes.clone(),
            ))
        };
        self.list(dir)
            .unwrap_or_default()
            .into_iter()
            .filter_map(read)
            .collect()
    }

    /// The size of the files that have a name.
    pub fn used_bytes(&self) -> u64 {
        let size = |history: &Vec<Entry>| match history[history.len() - 1] {
            Entry::File(id) => self.files[id].bytes.len() as u64,
            Entry::Missing | Entry::Directory => 0,
        };
        self.names.values().map(size).sum()
    }

    pub fn sync_dir(&mut self, dir: &Path) -> io::Result<()> {
        self.require_directory(dir)?;
        for (from, _) in self.renamed.clone() {
            if from.parent() == Some(dir) {
                self.forget_contents(&from);
            }
        }
        self.names.retain(|path, history| {
            if history.len() > 1 && Path::new(path).parent() == Some(dir) {
                history.drain(..history.len() - 1);
            }
            history[..] != [Entry::Missing]
        });
        Ok(())
    }

    pub fn after_power_loss(&self, rng: &mut Rng) -> Self {
        let mut after = Self {
            files: self.files.clone(),
            ..Self::default()
        };
        // A directory sorts before its contents, which are lost with it.
        for (path, history) in &self.names {
            let entry = history[rng.usize(..history.len())];
            let parent = Path::new(path).parent().map(|parent| after.entry(parent));
            if entry == Entry::Missing || parent != Some(Entry::Directory) {
                continue;
            }
            if let Entry::File(id) = entry
                && !after.files[id].is_durable()
            {
                after.files[id] = Arc::new(self.files[id].after_power_loss(&self.files, rng));
            }
            after.names.insert(path.clone(), vec![entry]);
        }
        after
    }
}
