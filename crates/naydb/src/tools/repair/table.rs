//! Copies the intact entries of one table, and works out which keys its damage may have touched.

use std::cmp::Reverse;
use std::sync::Arc;

use super::blocks::{Blocks, Piece};
use super::report::{Loss, RepairReport};
use super::source::Source;
use crate::base::encoding::{Format, Salt};
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::{Error, Malformed, Result};
use crate::base::limits::MAX_COUNTER;
use crate::base::options::{Options, ReadMode};
use crate::fs::{Directory, FileName};
use crate::table::block::frame;
use crate::table::codec::Codec;
use crate::table::footer::{Footer, Section};
use crate::table::tokens::Dictionary;
use crate::table::{FOREIGN, TableCache, TableMeta, TableReader, TableSettings};

/// What the manifest says of a table.
#[derive(Clone, Copy)]
pub(super) struct Listed<'a> {
    pub keyspace: &'a str,
    pub meta: &'a TableMeta,
}

pub(super) struct SourceTable<'a> {
    dir: &'a Directory,
    number: u64,
    source: Source,
    pub footer: Option<Footer>,
    /// From either of its copies.
    pub dictionary: Option<Arc<Dictionary>>,
}

impl<'a> SourceTable<'a> {
    pub fn read(dir: &'a Directory, number: u64) -> Result<Self> {
        let source = Source::read(dir, FileName::Table(number))?;
        let footer = Footer::decode(&source.bytes, number, source.bytes.len() as u64).ok();
        let second_copy = || {
            let Section { bytes, checksum } = footer.as_ref()?.dictionary.as_ref()?;
            let saved = source.bytes.get(bytes.start as usize..bytes.end as usize)?;
            (Salt::new(number, bytes.start).checksum(saved) == *checksum).then_some(saved)
        };
        let saved = frame::dictionary_in(&source.bytes, number).or_else(second_copy);
        Ok(Self {
            dictionary: saved.and_then(|it| Dictionary::load(it).ok()).map(Arc::new),
            dir,
            number,
            source,
            footer,
        })
    }

    /// `settings` with its own dictionary, which suits its values.
    pub fn settings(&self, settings: TableSettings) -> TableSettings {
        let codec = Codec {
            dictionary: self.dictionary.clone(),
            tries_lz4: true,
        };
        TableSettings { codec, ..settings }
    }

    pub fn copy(
        &self,
        listed: Option<Listed<'_>>,
        mut add: impl FnMut(Entry<'_>) -> Result<()>,
        report: &mut RepairReport,
    ) -> Result<()> {
        let bytes = &self.source.bytes;
        let footer = self.footer.as_ref();
        let data_end = footer.map_or(bytes.len(), |footer| footer.filter.bytes.start as usize);
        let mut salvage = Salvage {
            listed,
            last: None,
            entries: 0,
            gaps: Vec::new(),
        };
        let base_seq = listed.map(|listed| listed.meta.base_seq);
        let mut blocks = Blocks {
            number: self.number,
            format: footer.map_or(Format::CURRENT, |footer| footer.format),
            base_seq: base_seq
                .or(footer.map(|footer| footer.base_seq))
                .unwrap_or(0),
            bytes: &bytes[..data_end],
            start: self
                .dictionary
                .as_ref()
                .map_or(0, |it| frame::of_dictionary(&it.save(), self.number).len()),
            dictionary: self.dictionary.as_deref(),
        };
        if footer.is_none() && !blocks.has_entries()? {
            blocks.format = Format::V1;
        }
        blocks.walk(|offset, piece| {
            match piece {
                Piece::Entry(entry) if salvage.takes(entry) => {
                    // A compaction has already written the keys of a trimmed part elsewhere.
                    if listed.is_none_or(|listed| entry.key >= &listed.meta.smallest_key[..]) {
                        add(entry)?;
                    }
                }
                Piece::Entry(_) => salvage.open_gap(offset, Malformed("a key is out of place")),
                // The block is sound, so leaving it out would lose what another build can read.
                Piece::Gap(problem @ Malformed::NEEDS_ZSTD) => {
                    return Err(problem.at(&self.source.path, offset));
                }
                Piece::Gap(problem) => salvage.open_gap(offset, problem),
                Piece::Flaw(problem) => {
                    report
                        .damage
                        .push(self.source.damage(offset, problem.0, Loss::Nothing))
                }
            }
            Ok(())
        })?;
        report.entries += salvage.entries;

        let is_whole = salvage.finish(data_end as u64);
        // With no footer to say where the blocks end, the filter after them looks like a gap.
        if is_whole && self.footer.is_none() {
            salvage.gaps.pop_if(|gap| gap.before.is_none());
        }
        for gap in salvage.gaps {
            let (offset, problem) = (gap.offset, gap.problem.0);
            let loss = if is_whole {
                Loss::Nothing
            } else {
                gap.loss(listed)
            };
            report
                .damage
                .push(self.source.damage(offset, problem, loss));
        }
        if !bytes.is_empty() {
            self.check_ending(listed, report)?;
        }
        Ok(())
    }

    /// The filter, fences, footer and a spare dictionary are never copied, but damage to them is still reported.
    fn check_ending(&self, listed: Option<Listed<'_>>, report: &mut RepairReport) -> Result<()> {
        let options = Options::new().read_mode(ReadMode::Pread).cache_bytes(0);
        let cache = TableCache::new(self.dir, &options);
        let size = listed.map_or(self.source.bytes.len() as u64, |listed| listed.meta.bytes);
        let reader = TableReader::open(&cache, self.number, size, None);
        let damage = match reader.and_then(|it| it.verify_spare_dictionary().map(|()| it)) {
            Ok(reader) if listed.is_some_and(|listed| listed.meta.id != reader.footer.id) => {
                let all = Gap {
                    offset: reader.footer.offset,
                    problem: FOREIGN,
                    after: None,
                    before: None,
                };
                self.source
                    .damage(all.offset, all.problem.0, all.loss(listed))
            }
            Ok(_) => return Ok(()),
            Err(Error::Io { .. }) if self.source.unread.is_some() => {
                let offset = self
                    .footer
                    .as_ref()
                    .map_or(size.saturating_sub(1), |it| it.filter.bytes.start);
                self.source
                    .damage(offset, "the end of the table is unreadable", Loss::Nothing)
            }
            Err(error) => self.source.damage_from(error, Loss::Nothing)?,
        };
        report.damage.push(damage);
        Ok(())
    }
}

/// A place where entries may be missing, between two keys or an end of the table.
struct Gap {
    offset: u64,
    problem: Malformed,
    after: Option<Vec<u8>>,
    before: Option<Vec<u8>>,
}

impl Gap {
    /// The neighbours count as touched, since other versions of them may lie in the gap.
    fn loss(self, listed: Option<Listed<'_>>) -> Loss {
        listed.map_or(Loss::AnyKey, |Listed { keyspace, meta }| Loss::Keys {
            keyspace: keyspace.to_owned(),
            first: self.after.unwrap_or_else(|| meta.smallest_key.clone()),
            last: self.before.unwrap_or_else(|| meta.largest_key.clone()),
        })
    }
}

struct Salvage<'a> {
    listed: Option<Listed<'a>>,
    last: Option<(Vec<u8>, SeqNo)>,
    entries: u64,
    gaps: Vec<Gap>,
}

impl Salvage<'_> {
    /// Counts `entry` unless it cannot belong here, as when the file is another store's.
    fn takes(&mut self, entry: Entry<'_>) -> bool {
        let Entry {
            key, seq, value, ..
        } = entry;
        let in_order = self
            .last
            .as_ref()
            .is_none_or(|(last, last_seq)| (&last[..], Reverse(*last_seq)) < (key, Reverse(seq)));
        let is_listed = self.listed.is_none_or(|Listed { meta, .. }| {
            let first = if meta.is_trimmed() {
                &[]
            } else {
                &meta.smallest_key[..]
            };
            [first, key, &meta.largest_key].is_sorted() && seq <= meta.max_seq
        });
        if !in_order || !is_listed || seq >= MAX_COUNTER || !entry.kind.allows(key, value) {
            return false;
        }
        if let Some(gap) = self.gaps.last_mut() {
            gap.before.get_or_insert_with(|| key.to_vec());
        }
        let last = self.last.get_or_insert_default();
        key.clone_into(&mut last.0);
        last.1 = seq;
        self.entries += 1;
        true
    }

    /// Damage with no entry in between makes one gap.
    fn open_gap(&mut self, offset: u64, problem: Malformed) {
        if self.gaps.last().is_none_or(|gap| gap.before.is_some()) {
            let after = self.last.as_ref().map(|(key, _)| key.clone());
            self.gaps.push(Gap {
                offset,
                problem,
                after,
                before: None,
            });
        }
    }

    /// Adds the gaps that only the manifest shows, and says whether it proves that none is missing.
    fn finish(&mut self, data_end: u64) -> bool {
        let Some(Listed { meta, .. }) = self.listed else {
            return false;
        };
        if self
            .last
            .as_ref()
            .is_none_or(|(key, _)| *key != meta.largest_key)
        {
            self.open_gap(data_end, Malformed("the table was cut short"));
            return false;
        }
        if self.entries != meta.entries && self.gaps.is_empty() {
            let problem = Malformed("the table does not hold what the manifest says");
            self.gaps.push(Gap {
                offset: 0,
                problem,
                after: None,
                before: None,
            });
        }
        self.entries == meta.entries
    }
}
