//! The one way in which the manifest's file changes, and how readers come to see the change.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::reserve::Reserve;
use crate::base::error::Result;
use crate::engine::state::State;
use crate::engine::tuning::MAX_IMMUTABLE_BUFFERS;
use crate::fs::FileName;
use crate::table::{Table, TableFile};
use crate::tree::manifest::Manifest;
use crate::wal::Log;

#[derive(Default)]
pub(super) struct Committer {
    reserve: Reserve,
    /// The new tables of a commit that halted the store. The manifest on disk may list them, so they are
    /// kept until another commit has succeeded.
    in_doubt: Vec<Arc<TableFile>>,
}

impl Store {
    /// Edits a copy of the manifest, writes it, shows it to readers, and only then lets go of the tables
    /// that it no longer lists. An error leaves the manifest as it was, and halts the store only if the
    /// disk may have taken the new one.
    ///
    /// The bytes of `new_tables` must be durable. Any that the edit leaves out are deleted, as all are if
    /// the commit fails.
    pub(in crate::engine) fn commit_manifest(
        &self,
        new_tables: &[Arc<Table>],
        edit: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        let mut committer = self.committer.lock();
        let old = self.state().manifest.clone();
        let committed = self.write_manifest(&mut committer, !new_tables.is_empty(), edit);

        let current = self.state().manifest.clone();
        let listed: HashSet<_> = current.tables().map(|table| table.meta.number).collect();
        let known = old.tables().chain(new_tables);
        let unlisted = known.filter(|table| !listed.contains(&table.meta.number));
        let unlisted = unlisted.map(|table| table.file.clone());
        if committed.is_ok() {
            self.obsolete
                .lock()
                .extend(unlisted.chain(committer.in_doubt.drain(..)));
        } else if self.health.is_halted() {
            committer.in_doubt.extend(unlisted);
        } else {
            self.obsolete.lock().extend(unlisted);
        }
        committed
    }

    /// Makes sure that the state has a spare log. If it has to create one, it commits `edit` along with it.
    pub(in crate::engine) fn commit_spare_log(
        &self,
        edit: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        let mut committer = self.committer.lock();
        if self.state().spare_log.is_some() {
            return Ok(());
        }
        self.health.check_writable()?;
        let number = self.files.take_number();
        let create = || Log::create(&self.dir, number, &self.options);
        let log = committer.reserve.spend_on(&self.dir, create)?;
        let committed = self.write_manifest(&mut committer, true, |manifest| {
            edit(manifest);
            manifest.logs.push(log.meta);
        });
        if let Err(error) = committed {
            drop(log);
            // After a halt, the manifest on disk may list it.
            if !self.health.is_halted() {
                self.dir.discard(FileName::Log(number));
            }
            return Err(error);
        }
        self.update_state(|state| {
            state.spare_log = Some(log.into());
            Ok(())
        })
    }

    fn write_manifest(
        &self,
        committer: &mut Committer,
        has_new_files: bool,
        edit: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        self.health.guard(|| {
            let mut manifest = Manifest::clone(&self.state().manifest);
            edit(&mut manifest);
            self.bring_up_to_date(&mut manifest);
            if has_new_files {
                self.health.halt_on_error(self.dir.sync())?;
            }
            let write_draft = || manifest.write_draft(&self.dir);
            let bytes = committer.reserve.spend_on(&self.dir, write_draft)?;
            let installed = Manifest::install_draft(&self.dir)
                .and_then(|()| self.update_state(|state| state.take_on(manifest, &self.options)));
            self.health.halt_on_error(installed)?;
            self.manifest_bytes.store(bytes, Relaxed);
            committer
                .reserve
                .keep(&self.dir, &self.disk_budget(&self.state()));
            Ok(())
        })
    }

    /// Fills in the fields that change between commits.
    pub fn bring_up_to_date(&self, manifest: &mut Manifest) {
        manifest.store.get_or_insert(self.files.store_id);
        manifest.next_file = self.files.next_number();
        manifest.stall_micros = self.health.stall_micros();
        manifest.clock = Some(self.clock.record());
    }

    /// Changes estimates in the manifest, which can wait for the next commit to reach the disk.
    pub(in crate::engine) fn annotate(&self, edit: impl FnOnce(&mut Manifest)) -> Result<()> {
        let _committer = self.committer.lock();
        let mut manifest = Manifest::clone(&self.state().manifest);
        edit(&mut manifest);
        self.update_state(|state| state.take_on(manifest, &self.options))
    }

    /// Lets jobs run again, and says whether the store was halted. It waits for a commit in progress,
    /// which must still see the halt in order to keep its files.
    pub(in crate::engine) fn leave_halt(&self) -> bool {
        let _committer = self.committer.lock();
        self.health.leave_halt()
    }

    /// Edits a copy of the state, and shows that to readers.
    pub(in crate::engine) fn update_state(
        &self,
        edit: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<()> {
        let mut current = self.state.lock();
        let mut new = State::clone(&current);
        edit(&mut new)?;
        let views = new.views(&self.timeline.views(), &self.clock);
        self.timeline.publish_views(views);
        let is_behind = new.immutable.len() >= MAX_IMMUTABLE_BUFFERS;
        self.flush_is_behind.store(is_behind, Relaxed);
        let old = mem::replace(&mut *current, new.into());
        // Freeing a flushed memtable takes milliseconds, which other threads should not wait for.
        drop(current);
        drop(old);
        self.timeline.free_retired();
        self.wake_workers();
        Ok(())
    }

    /// Deletes the obsolete tables that no reader holds any more. A reader never does this
    /// itself, since unmapping and removing a file takes milliseconds.
    pub(in crate::engine) fn delete_obsolete(&self) {
        self.timeline.free_retired();
        // An error here means a halted store, which deletes nothing.
        let _ = self.health.guard(|| {
            let mut obsolete = self.obsolete.lock();
            for file in mem::take(&mut *obsolete) {
                match Arc::try_unwrap(file) {
                    Ok(file) => file.delete(),
                    Err(held) => obsolete.push(held),
                }
            }
            Ok(())
        });
    }
}
